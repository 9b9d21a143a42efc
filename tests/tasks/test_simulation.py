import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import sample
from numpyro.contrib.control_flow import scan
from scipy import stats

import bayesplan as bp
from bayesplan.tasks.simulating.families import FAMILIES
from tests.oracles import answered, assert_mean, assert_moments, fitted

P, COVARIANCE = np.array([0.2, 0.5, 0.3]), np.array([[1.0, 0.6], [0.6, 2.0]])
LAWS = [
    (dist.Normal(1, 2), stats.norm(1, 2)),
    (dist.Cauchy(1, 2), stats.cauchy(1, 2)),
    (dist.Laplace(1, 2), stats.laplace(1, 2)),
    (dist.Logistic(1, 2), stats.logistic(1, 2)),
    (dist.Gumbel(1, 2), stats.gumbel_r(1, 2)),
    (dist.StudentT(3, 1, 2), stats.t(3, 1, 2)),
    (dist.LogNormal(1, 2), stats.lognorm(2, scale=np.e)),
    (dist.HalfNormal(2), stats.halfnorm(0, 2)),
    (dist.HalfCauchy(2), stats.halfcauchy(0, 2)),
    (dist.Uniform(1, 4), stats.uniform(1, 3)),
    (dist.Exponential(2), stats.expon(0, 0.5)),
    (dist.Weibull(2, 3), stats.weibull_min(3, 0, 2)),
    (dist.Gamma(3, 2), stats.gamma(3, 0, 0.5)),
    (dist.Chi2(3), stats.chi2(3)),
    (dist.InverseGamma(3, 2), stats.invgamma(3, 0, 2)),
    (dist.Beta(2, 5), stats.beta(2, 5)),
    (dist.Poisson(3.0), stats.poisson(3)),
    (dist.Bernoulli(0.3), stats.bernoulli(0.3)),
    (dist.Bernoulli(logits=np.log(3)), stats.bernoulli(0.75)),
    (dist.Categorical(P), stats.rv_discrete(values=(range(3), P))),
    (dist.Categorical(logits=np.log(2 * P)), stats.rv_discrete(values=(range(3), P))),
    (dist.Binomial(9, 0.3), stats.binom(9, 0.3)),
    (dist.Binomial(9, logits=np.log(3)), stats.binom(9, 0.75)),
    (dist.GammaPoisson(3.0, 0.5), stats.nbinom(3, 1 / 3)),
    (dist.NegativeBinomial2(6.0, 3.0), stats.nbinom(3, 1 / 3)),
    (dist.NegativeBinomialProbs(3, 2 / 3), stats.nbinom(3, 1 / 3)),
    (dist.NegativeBinomialLogits(3, np.log(2)), stats.nbinom(3, 1 / 3)),
    (dist.MultivariateNormal(1.0, COVARIANCE), stats.norm(2, np.sqrt(4.2))),
    (
        dist.LowRankMultivariateNormal(np.ones(2), np.ones((2, 1)), np.ones(2)),
        stats.norm(2, 6**0.5),
    ),
    (dist.GaussianRandomWalk(2.0, 2), stats.norm(0, np.sqrt(20))),
    (dist.Pareto(2.0, 3.0), stats.pareto(3, 0, 2)),  # by NumPyro's own sampler
]


def simulated(model, *args, seed=0, **task):
    return answered(bp.SimulationTask(**task), model, *args, seed=seed)


def test_every_family_draws_from_its_law():
    assert {type(law) for law, _ in LAWS} > set(FAMILIES)
    draws = simulated(lambda: [sample(str(k), law) for k, (law, _) in enumerate(LAWS)]).draws
    for k, (law, reference) in enumerate(LAWS):
        x = draws[str(k)].reshape(4000, -1).sum(axis=1)
        below = reference.cdf(x - 1 if law.support.is_discrete else x)
        ranks = below + np.random.default_rng(k).random(4000) * (reference.cdf(x) - below)
        assert stats.kstest(ranks, "uniform").pvalue > 1e-4, law


def causal(dose=np.ones(3)):  # noqa: B008
    effect = sample("effect", dist.Normal(2.0, 1.0))
    level = sample("level", dist.Normal(effect * dose, 1.0), obs=np.array([1.0, 2.0, 4.0]))
    mean = numpyro.deterministic("mean", 3 * level)
    sample("y", dist.Normal(mean, 0.5), obs=np.array([3.5, 5.0, 12.0]))


def test_prior_draws_flow_through_observed_nodes_and_values_are_held():
    draws = simulated(causal).draws
    assert_moments(draws["y"], 6.0, np.sqrt(18.25))
    np.testing.assert_allclose(draws["mean"], 3 * draws["level"])
    assert_moments(simulated(causal, values={"effect": 5}).draws["level"], 5.0, 1.0)


@pytest.mark.parametrize(
    ("do", "mean", "sd"),
    [({"level": 10}, 30, 0.5), ({"mean": -1}, -1, 0.5), ({"dose": [0] * 3}, 0, 9.25**0.5)],
)
def test_an_intervention_moves_what_follows_and_nothing_before(do, mean, sd):
    fit = fitted(causal)
    draws = simulated(fit.graph, posterior=fit, do=do).draws
    assert_moments(draws["y"], mean, sd)
    assert np.array_equal(draws["effect"], fit.draws["effect"])


def test_latents_after_an_intervention_respond_to_it():
    def model(shift):
        first = sample("first", dist.Normal())
        sample("y", dist.Normal(sample("second", dist.Normal(first + shift, 1.0)), 0.1), obs=5.0)

    fit = fitted(model, 0.0)
    assert_moments(simulated(fit.graph, posterior=fit, do={"first": -3}).draws["second"], -3, 1)
    second = simulated(fit.graph, posterior=fit, do={"shift": 7.0}).draws["second"]
    assert_moments(second - fit.draws["first"], 7, 1)


def test_setting_a_det_whose_result_the_model_ignores_is_an_error():
    def model():
        mean = 2 * sample("x", dist.Normal())
        numpyro.deterministic("mean", mean)
        sample("y", dist.Normal(mean, 1.0), obs=0.0)

    with pytest.raises(bp.ModelError, match="does not use"):
        simulated(model, do={"mean": 1.0})


def test_a_counterfactual_keeps_each_observations_noise():
    fit = fitted(causal)
    draws = simulated(fit.graph, posterior=fit, do={"dose": [2.0, 1, 0]}, counterfactual=True).draws
    level = np.array([1, 2, 4]) + fit.draws["effect"][..., None] * [1, 0, -1]
    np.testing.assert_allclose(draws["level"], level)
    np.testing.assert_allclose(draws["y"], 3 * level + [0.5, -1, 0])


def outcomes():
    x = sample("x", dist.Uniform(0.0, 1.0))
    sample("uniform", dist.Uniform(0.0, 10 * x), obs=1.0)
    sample("exponential", dist.Exponential(x), obs=3.0)
    sample("bernoulli", dist.Bernoulli(x), obs=np.array([0, 1]))
    sample("categorical", dist.Categorical(jnp.array([x, 0.1, 0.9 - x])), obs=np.arange(3))
    sample("untouched", dist.Poisson(2.0), obs=4)


def test_counterfactuals_of_other_families_equal_brute_force():
    draws = simulated(outcomes, values={"x": 0.2}, do={"x": 0.6}, counterfactual=True).draws
    np.testing.assert_allclose(draws["uniform"], 3.0)
    np.testing.assert_allclose(draws["exponential"], 1.0)
    assert_mean(draws["bernoulli"], [0.5, 1.0])
    assert (draws["untouched"] == 4).all()
    noise = np.random.default_rng(0).gumbel(size=(2_000_000, 3))
    fact, other = ((noise + np.log([x, 0.1, 0.9 - x])).argmax(1) for x in (0.2, 0.6))
    for k in range(3):
        expected = np.bincount(other[fact == k], minlength=3) / (fact == k).sum()
        assert_mean(draws["categorical"][..., k, None] == np.arange(3), expected)


def series(push=0.0):
    def step(last, y):
        return sample("y", dist.Normal(phi * last + push, 1.0), obs=y), None

    phi = sample("phi", dist.Normal())
    scan(step, 0.0, jnp.array([1.0, -1.0, 2.0]))


def test_a_scan_is_simulated_step_by_step_also_counterfactually():
    y = simulated(series, values={"phi": 0.5}).draws["y"]
    assert_moments(y[..., 1:] - 0.5 * y[..., :-1], 0.0, 1.0)
    y = simulated(series, values={"phi": 0.5}, do={"push": 1.0}, counterfactual=True).draws["y"]
    np.testing.assert_allclose(y[0, 0], [2.0, 0.5, 3.75])


def test_an_unrelated_node_or_more_chains_leave_a_nodes_draws_as_they_were():
    def larger():
        sample("other", dist.Gamma(2.0).expand([5000]))
        causal()

    assert np.array_equal(simulated(larger, chains=2).draws["y"], simulated(causal).draws["y"][:2])


def test_what_cannot_be_simulated_is_refused():
    def model(prior, factor=False):
        x = sample("x", prior)
        sample("y", dist.Poisson(x), obs=2)
        if factor:
            numpyro.factor("pull", -x)

    flat = dist.ImproperUniform(dist.constraints.positive, (), ())
    for arguments in [(flat,), (dist.Gamma(2.0), True), (dist.Normal(1.0, 1.0),)]:
        assert simulated(model, *arguments).premise == "cannot_simulate"
    assert_mean(simulated(model, flat, values={"x": 4.0}).draws["y"], 4.0)
    task = {"values": {"x": 1.0}, "do": {"x": 2.0}, "counterfactual": True}
    assert simulated(model, flat, **task).premise == "no_counterfactual"


def mediated(dose, level, y):
    sample("mediator", dist.Normal(2 * dose, 1.0), obs=level)
    sample("y", dist.Normal(sample("slope", dist.Normal()) * level, 1.0), obs=y)


def test_an_observed_argument_flows_on_although_the_model_ignores_what_sample_returns():
    graph = bp.from_numpyro(mediated, np.zeros(3), np.array([0.1, -0.4, 0.9]), np.arange(3.0))
    fixed = {"values": {"slope": 3.0}}
    moved = simulated(graph, do={"dose": np.ones(3)}, counterfactual=True, **fixed).draws["y"]
    np.testing.assert_allclose(moved[0, 0], np.arange(3) + 6)
    for name in ("mediator", "level"):
        assert_moments(simulated(graph, do={name: np.ones(3)}, **fixed).draws["y"], 3.0, 1.0)


def test_a_model_that_computes_with_its_own_observations_is_refused():
    def lagged(y):
        sample("y", dist.Normal(sample("phi", dist.Normal()) * y[:-1], 1.0), obs=y[1:])

    def centred(dose, level, y):
        sample("mediator", dist.Normal(dose, 1.0), obs=level)
        sample("y", dist.Normal(level - level.mean(), 1.0), obs=y)

    y = np.array([0.3, 1.0, -2.0])
    for arguments in [(lagged, y), (centred, y + 1, y + 2, y + 3)]:
        assert "worked out from the observed" in simulated(*arguments).grounds[0]
    with pytest.raises(bp.ModelError, match="outside the support of Uniform"):
        simulated(outcomes, values={"x": 5.0})
