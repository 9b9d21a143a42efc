import io

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample
from rich.console import Console

import bayesplan as bp
from bayesplan.routes.gaussian import elimination
from tests.models.linear_models import DATA, false_claim, hierarchical
from tests.oracles import assert_moments, fitted


@pytest.mark.parametrize("model", [hierarchical, false_claim])
@pytest.mark.parametrize("strategy", ["auto", "gibbs"])
def test_a_plan_round_trips_through_json(model, strategy):
    plan = bp.compile(bp.trace(model, DATA), bp.PosteriorTask(draws=7), strategy=strategy)
    restored = bp.Plan.model_validate_json(plan.model_dump_json())
    assert restored == plan
    assert str(restored) == str(plan)
    assert restored != bp.compile(bp.trace(model, DATA), strategy=strategy)


def test_a_plan_shows_one_aligned_row_a_block_then_the_execution():
    plan = bp.compile(bp.trace(hierarchical, DATA))
    header, first, second, _, execution, *_ = str(plan).splitlines()
    assert header.index("route") == first.index("gaussian") == second.index("sampled")
    assert execution.startswith("execution")
    console = Console(file=io.StringIO(), width=100)
    console.print(plan)
    assert console.file.getvalue().split() == str(plan).split()


def test_a_route_that_fails_its_own_check_is_dropped(monkeypatch):
    at = elimination.Solution.at
    monkeypatch.setattr(elimination.Solution, "at", lambda self, white: at(self, 1.01 * white))
    plan = bp.compile(bp.trace(hierarchical, DATA))
    assert "x" in plan.sampled
    assert "failed the check against the model" in str(plan)


def test_a_forced_strategy_that_cannot_be_met_is_refused():
    plan = bp.compile(bp.trace(false_claim, DATA), strategy="collapse")
    refusal = plan.run()
    assert refusal is plan.refusal
    assert not refusal
    assert refusal.premise == "strategy_unavailable"
    with pytest.raises(AttributeError, match=r"strategy_unavailable.*`exp`"):
        _ = refusal.draws


def test_draws_that_would_not_fit_in_memory_are_refused():
    graph = bp.from_numpyro(lambda: sample("x", dist.Normal().expand([10**6])))
    assert bp.compile(graph).refusal.premise == "too_many_draws"


def test_a_fit_far_beyond_its_budget_is_refused_until_the_budget_is_raised():
    def model():
        x = sample("x", dist.Laplace().expand([30]))
        series = jnp.tanh(x[:, None] * np.linspace(0, 1, 100_000))
        sample("y", dist.Normal(series.mean(1), 1.0), obs=np.zeros(30))

    graph = bp.from_numpyro(model)
    refusal = bp.compile(graph, bp.PosteriorTask(max_seconds=25)).run()
    assert refusal.premise == "too_slow"
    assert bp.compile(graph, bp.PosteriorTask(max_seconds=3600)).refusal is None


def test_a_model_without_latents_is_refused():
    graph = bp.from_numpyro(lambda: sample("y", dist.Normal(), obs=1.0))
    assert bp.compile(graph).run().premise == "no_latents"


def test_independent_parts_are_planned_apart():
    def model():
        sample("y", dist.Normal(sample("mu", dist.Normal()), 1.0), obs=2.0)
        sample("count", dist.Poisson(jnp.exp(sample("rate", dist.Normal()))), obs=3)

    result = fitted(model)
    assert [each.style for each in result.plan.executions] == ["exact", "sample"]
    assert_moments(result.draws["mu"], 1.0, np.sqrt(0.5))


def test_an_exact_route_far_slower_than_nuts_is_declined(monkeypatch):
    monkeypatch.setattr(elimination, "PASS", 1e-2)
    monkeypatch.setattr("bayesplan.routes.gaussian._SLOW", np.inf)
    plan = bp.compile(bp.trace(hierarchical, DATA))
    assert "x" in plan.sampled
    assert "and NUTS about" in plan.declined[-1].reason


def test_five_hundred_scalar_latents_make_one_block():
    def model():
        scale = sample("scale", dist.HalfNormal())
        for k in range(500):
            sample(f"y{k}", dist.Normal(sample(f"a{k}", dist.Normal(0.0, scale))), obs=k % 5 - 2.0)

    plan = bp.compile(bp.from_numpyro(model))
    assert plan.sampled == ("scale",)
    assert len(str(plan).splitlines()) < 10
