import tracemalloc

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import sample
from scipy import stats

import bayesplan as bp
from tests.oracles import answered


def batch(seed, rows=40, offset=0.0):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(rows), offset + rng.normal(size=(rows, 2))])
    return {"x": x, "y": x @ [1.0, 2.0, -1.0] + rng.normal(size=rows)}


def priors(scaled):
    sd = jnp.sqrt(variance := sample("variance", dist.InverseGamma(3.0, 2.0))) if scaled else 1.0
    beta = sample("beta", dist.Normal(0.0, 5 * sd).expand([3]))
    return {"beta": beta} | ({"variance": variance} if scaled else {}), sd


def epoch(x, y, scaled=False, centred=True):
    """Every ten rows share an offset of their own."""
    kept, sd = priors(scaled)
    offset = sample("offset", dist.Normal(0.0, 0.5 * sd if centred else 1.0).expand([len(y) // 10]))
    offset = offset if centred else 0.5 * sd * offset
    sample("y", dist.Normal(x @ kept["beta"] + jnp.repeat(offset, 10), sd), obs=y)


@pytest.mark.parametrize(("scaled", "centred"), [(False, True), (True, True), (True, False)])
def test_streaming_equals_the_one_shot_posterior_and_evidence(scaled, centred):
    batches, keep = [batch(seed) for seed in range(4)], ["beta", "variance"][: 1 + scaled]
    graph = bp.from_numpyro(epoch, **batches[0], scaled=scaled, centred=centred)
    term = bp.compress(graph, keep, iter(batches))

    def later():
        numpyro.factor("past", term.log_density(**priors(scaled)[0]))

    x, y = (np.concatenate([each[name] for each in batches]) for name in "xy")
    noise = np.eye(160) + 0.25 * np.kron(np.eye(16), np.ones((10, 10)))
    total = noise + 25 * x @ x.T
    law = (
        stats.multivariate_t(None, total * 2 / 3, 6)
        if scaled
        else stats.multivariate_normal(cov=total)
    )
    evidence = answered(bp.EvidenceTask(likelihoods="past"), later).log_evidence
    assert evidence == pytest.approx(law.logpdf(y), abs=1e-8)
    streamed, at_once = (
        answered(bp.PointEstimateTask(), *each) for each in [(later,), (epoch, x, y, scaled)]
    )
    for name in keep:
        np.testing.assert_allclose(streamed.values[name], at_once.values[name], rtol=1e-8)
        np.testing.assert_allclose(
            streamed.standard_errors[name], at_once.standard_errors[name], rtol=1e-8
        )


def test_terms_add_in_any_order_survive_saving_and_keep_their_digits(tmp_path):
    def regression(x, y):
        beta, sigma = (
            bp.sample("beta", dist.Normal().expand([3])),
            bp.sample("sigma", dist.HalfNormal()),
        )
        bp.observe("y", lambda b, s: dist.Normal(x @ b, s), beta, sigma, obs=y)

    batches = [batch(seed, offset=1e6) for seed in range(3)]
    a, b, c = (bp.compress(bp.trace(regression, **each), ["sigma", "beta"]) for each in batches)
    sum([c, a, b]).save(tmp_path / "term")
    beta = np.array([1.0, 2.0, -1.0])
    expected = sum(stats.norm.logpdf(each["y"], each["x"] @ beta, 0.8).sum() for each in batches)
    for term in (a + (b + c), bp.Information.load(tmp_path / "term")):
        assert term.log_density(0.8, beta) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(bp.ModelError, match="different latents"):
        a + bp.compress(bp.from_numpyro(epoch, **batches[0]), "beta")


def test_memory_does_not_grow_with_the_number_of_batches():
    graph, peaks = bp.from_numpyro(epoch, **batch(0)), []
    for count in (3, 3, 12):
        tracemalloc.start()
        bp.compress(graph, "beta", (batch(seed, 20_000) for seed in range(count)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize(
    ("likelihood", "ground"),
    [
        (lambda b, s: dist.StudentT(3.0, b, s), "not Gaussian"),
        (lambda b, s: dist.Normal(b + sample("u", dist.Normal()), s), "every variance"),
        (lambda b, s: dist.Normal(b, s * sample("own", dist.Beta(2.0, 2.0))), "own"),
    ],
)
def test_a_batch_that_no_term_can_stand_for_is_refused(likelihood, ground):
    def model():
        law = likelihood(sample("b", dist.Normal()), sample("s", dist.HalfNormal()))
        sample("y", law, obs=np.arange(3.0))

    refusal = bp.compress(bp.from_numpyro(model), ["b", "s"])
    assert refusal.premise == "not_compressible"
    assert ground in " ".join(refusal.grounds)


def grouped(group, x, y):
    level, slope = (
        sample("level", dist.Normal().expand([3])),
        sample("slope", dist.Normal().expand([2])),
    )
    sample("y", dist.Normal(level[group] + x @ slope, 1.0), obs=y)


def chunk(labels, columns="uv"):
    x = pd.DataFrame({"u": np.ones(len(labels)), "v": np.arange(len(labels))})
    return {
        "group": pd.Categorical(list(labels)),
        "x": x[list(columns)],
        "y": np.zeros(len(labels)),
    }


def test_batches_are_matched_by_their_categories_and_columns():
    graph, keep = bp.from_numpyro(grouped, **chunk("abc")), ["level", "slope"]
    term = bp.compress(graph, keep, [chunk("bc", "vu")])
    expected = stats.norm.logpdf([2 + 10, 3 + 10 + 20]).sum()
    assert term.log_density(np.array([1.0, 2, 3]), np.array([10.0, 20])) == pytest.approx(expected)
    with pytest.raises(bp.ModelError, match="`group` holds 3"):
        bp.compress(graph, keep, [chunk("abc"), chunk("abd")])
    with pytest.raises(bp.ModelError, match=r"'level'.*other categories"):
        term + bp.compress(bp.from_numpyro(grouped, **chunk("abd")), keep)
    refit = bp.compile(graph).run(data=chunk("ac"))
    assert refit.summary()["level[b]"]["sd"] == pytest.approx(1, abs=0.05)


def test_what_every_batch_would_count_again_is_refused():
    def model(y, pull):
        b = sample("b", dist.Normal())
        sample("y", dist.Normal(b, 1.0), obs=y)
        numpyro.factor("pull", -(b**2)) if pull else sample("once", dist.Normal(b, 0.2), obs=0.0)

    for pull, ground in [(True, "may be a prior"), (False, "'once' is the same")]:
        graph = bp.from_numpyro(model, np.zeros(2), pull)
        assert ground in bp.compress(graph, "b", [{"y": [1.0]}, {"y": [2.0]}]).grounds[0]
