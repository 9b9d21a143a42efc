"""Everything that has no closed form: reparameterisations, constraints and other kernels."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jax.experimental.ode import odeint
from numpyro import sample
from numpyro.distributions import constraints
from numpyro.infer import MCMC, NUTS
from scipy import special, stats

import bayesplan as bp
from bayesplan.graph.charts import Coordinates
from bayesplan.tasks.fitting import Session, by_kernel, starts
from bayesplan_backends.samplers import kernels
from bayesplan_backends.threads import Workers
from tests.oracles import (
    assert_agree,
    assert_mean,
    assert_moments,
    assert_quadrature,
    fitted,
    parts_of,
)

RNG = np.random.default_rng(0)
GROUP, X = np.arange(160) % 20, RNG.normal(size=160)
TRUTH = 0.3 + 0.5 * X + 0.7 * RNG.normal(size=20)[GROUP]
NOISY, COUNTS = TRUTH + RNG.logistic(size=160), RNG.poisson(np.exp(TRUTH))

LIKELIHOODS = {
    "poisson": lambda eta: sample("y", dist.Poisson(jnp.exp(eta)), obs=COUNTS),
    "binomial": lambda eta: sample("y", dist.Binomial(3, jax.nn.sigmoid(eta)), obs=COUNTS % 4),
    "negative binomial": lambda eta: sample(
        "y", dist.NegativeBinomial2(jnp.exp(eta), jnp.exp(sample("k", dist.Normal()))), obs=COUNTS
    ),
    "ordinal": lambda eta: sample(
        "y", dist.OrderedLogistic(eta, jnp.array([-1.0, 1.0])), obs=np.digitize(NOISY, [-1, 1])
    ),
    "softmax": lambda eta: sample(
        "y", dist.Categorical(logits=eta[:, None] * np.arange(3)), obs=np.digitize(NOISY, [-1, 1])
    ),
    "student": lambda eta: sample(
        "y", dist.StudentT(3.0, eta, sample("k", dist.HalfNormal(2))), obs=NOISY
    ),
    "volatility": lambda eta: sample("y", dist.Normal(0.0, jnp.exp(eta / 2)), obs=NOISY),
    "moving noise": lambda eta: sample("y", dist.Normal(eta + 9, 0.2 * (eta + 9)), obs=NOISY + 9),
    "censored": lambda eta: sample(
        "y",
        dist.RightCensoredDistribution(dist.Normal(eta, 1.5), NOISY > 1),
        obs=np.minimum(NOISY, 1),
    ),
    "by hand": lambda eta: numpyro.factor("y", jnp.sum((NOISY > 0) * eta - jax.nn.softplus(eta))),
}


def mixed_model(name):
    def model():
        beta, scale = sample("beta", dist.Normal().expand([2])), sample("s", dist.HalfNormal())
        LIKELIHOODS[name](
            beta[1] * X + sample("u", dist.Normal(beta[0], scale).expand([20]))[GROUP]
        )

    return model


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_gaussian_latents_are_reparameterised_with_the_right_jacobian(name):

    (part,) = parts_of(mixed_model(name), "auto")
    assert part.reshaping.variables == ("beta", "u")
    with np.errstate(all="ignore"):
        part, found = starts.survey(part, Session(0, 4, 1000, 60, Workers()))
    mode, plain = found.modes[0], part.unsolved()

    rigid = part.reshaping.geometry.rigid(part.locate(mode.point[None])[0])
    steps, point = 1e-5 * np.eye(part.dimension), mode.point[None] + 0.1
    for form in (part, replace(part, rigid=rigid)):

        def in_plain(points, form=form):
            return plain.coordinates.unconstrain(form.locate(points)[0], len(points))

        volume = np.linalg.slogdet((in_plain(point + steps) - in_plain(point - steps)) / 2e-5)[1]
        expected = plain.target.log_density(in_plain(point)) + volume
        assert form.target.log_density(point) == pytest.approx(expected, abs=1e-5)
    assert np.abs(np.log(np.linalg.norm(mode.root, axis=1)[-22:])).max() < 0.5  # nearly white


@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_a_poisson_mixed_model_agrees_with_numpyro(sampler):
    result = fitted(mixed_model("poisson"), sampler=sampler)
    assert "reparameterisation" in str(result.plan)
    assert "samples the true posterior" in " ".join(str(result.plan).split())
    assert set(result.plan.sampled) == {"beta", "s", "u"}
    mcmc = MCMC(NUTS(mixed_model("poisson")), num_warmup=500, num_samples=4000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    for name, draws in mcmc.get_samples(group_by_chain=True).items():
        assert_agree(result.draws[name], np.asarray(draws))


@pytest.mark.parametrize(
    ("family", "strategy"), [(dist.Normal, "auto"), (dist.Normal, "nuts"), (dist.Laplace, "auto")]
)
def test_neals_funnel_written_centred_recovers_its_marginal(family, strategy):
    def model():
        sample("x", family(0.0, jnp.exp(sample("v", dist.Normal(0.0, 3.0)) / 2)).expand([9]))

    result = fitted(model, strategy=strategy)
    assert_moments(result.draws["v"], 0.0, 3.0)
    assert_mean(result.draws["v"] < -5, stats.norm.cdf(-5 / 3))
    if not result.plan.blocks[0].exact:
        assert "non-centred" in result.record.events[-1]


CONSTRAINED = {
    "positive": (dist.Weibull(2.0, 1.5), lambda x: x, 2 * special.gamma(1 + 1 / 1.5)),
    "above": (dist.Pareto(2.0, 6.0), lambda x: x, 2.4),
    "below": (dist.TruncatedNormal(high=0.0), lambda x: x, -np.sqrt(2 / np.pi)),
    "interval": (dist.TruncatedNormal(low=0.0, high=3.0), lambda x: x, stats.truncnorm.mean(0, 3)),
    "simplex": (dist.Dirichlet(np.array([2.0, 3, 7])), lambda x: x[..., 0], 1 / 6),
    "ordered": (
        dist.TransformedDistribution(dist.Normal().expand([3]), dist.transforms.OrderedTransform()),
        lambda x: np.log(x[..., 2] - x[..., 1]),
        0.0,
    ),
    "correlation factor": (dist.LKJCholesky(3, 3.0), lambda x: x[..., 2, 0] ** 2, 1 / 8),
    "correlation": (dist.LKJ(2, 3.0), lambda x: x[..., 0, 1] ** 2, 1 / 7),
    "cholesky": (dist.WishartCholesky(7.0, scale_tril=np.eye(2)), lambda x: x[..., 0, 0] ** 2, 7.0),
    "covariance": (dist.Wishart(7.0, np.eye(2)), lambda x: x[..., 1, 1], 7.0),
}


@pytest.mark.parametrize("name", CONSTRAINED)
def test_each_constraint_recovers_a_known_mean_and_needs_its_jacobian(name, monkeypatch):
    law, statistic, mean = CONSTRAINED[name]

    def draws():
        return statistic(fitted(lambda: sample("x", law), strategy="auto", chains=8).draws["x"])

    monkeypatch.setattr("bayesplan.planning.choosing.ROUTES", ())
    assert_mean(draws(), mean)
    constrain = Coordinates.constrain
    monkeypatch.setattr(
        Coordinates, "constrain", lambda self, x: (constrain(self, x)[0], 0 * x[:, 0])
    )
    monkeypatch.setattr("bayesplan.tasks.fitting.by_kernel.MAX_ESCALATIONS", 0)
    with pytest.raises((AssertionError, bp.ConvergenceError, bp.ModelError)):
        assert_mean(draws(), mean)


def bare(log_density):
    def model():
        x = bp.sample("x", dist.ImproperUniform(constraints.real, (), (2,)))
        bp.joint_prior("density", log_density, x)

    return bp.trace(model)


@pytest.mark.parametrize(
    ("task", "backend"),
    [
        ({"sampler": "hmc"}, "HMC"),
        ({"sampler": "random_walk"}, "random-walk Metropolis"),
        ({"start": "fullrank"}, "NUTS"),
    ],
)
def test_other_kernels_and_starts_sample_a_bare_density(task, backend):
    graph = bare(lambda x: dist.Logistic(np.array([5.0, -1]), np.array([0.1, 3])).log_prob(x))
    result = bp.compile(graph, bp.PosteriorTask(**task)).run()
    assert result.record.backend == backend
    assert_moments(result.draws["x"], np.array([5.0, -1]), np.array([0.1, 3]) * np.pi / np.sqrt(3))


def test_a_density_with_no_gradient_takes_the_random_walk_and_says_so_otherwise():
    def outside(x):
        shape = jax.ShapeDtypeStruct((), float)
        return jax.pure_callback(lambda v: np.asarray(-np.abs(np.asarray(v)).sum()), shape, x)

    result = bp.compile(bare(outside), bp.PosteriorTask(sampler="random_walk", chains=2)).run()
    assert_moments(result.draws["x"], 0.0, np.sqrt(2))
    with pytest.raises(bp.ModelError, match=r"'density'.*random_walk"):
        bp.compile(bare(outside), strategy="nuts").run()


def test_warm_up_restarts_a_stranded_chain_and_records_it(monkeypatch):

    def astray(*args):
        launch = by_kernel.launch_from(*args)
        launch.points[2] = 80.0
        return launch

    monkeypatch.setitem(bp.tasks.fitting.fit.__globals__, "launch_from", astray)
    graph = bare(lambda x: jnp.logaddexp(-x @ x / 2, -300 - (x - 80) @ (x - 80) / 2))
    result = bp.compile(graph, strategy="nuts").run()
    assert result.record.convergence[0].restarts == 1
    assert_moments(result.draws["x"], 0.0, 1.0)


def test_a_flat_prior_that_the_data_do_not_bound_is_an_error():
    def model():
        slope = sample("slope", dist.ImproperUniform(constraints.real, (), ()))
        sample("y", dist.Bernoulli(logits=slope * X), obs=X > 0)

    with pytest.raises(bp.ModelError, match=r"'slope'.*improper.*rises"):
        fitted(model)


@pytest.mark.parametrize("seed", range(4))
def test_a_far_mode_of_a_flat_latent_is_found(seed):
    def model():
        x = sample("x", dist.ImproperUniform(constraints.real, (), ()))
        near, far = dist.Normal().log_prob(x), dist.Normal(12.0, 0.5).log_prob(x)
        numpyro.factor("density", jnp.logaddexp(np.log(0.3) + near, np.log(0.7) + far))

    assert_mean(fitted(model, seed=seed).draws["x"] > 6, 0.7)


def test_every_combination_of_the_modes_of_several_groups_is_found():
    def model():
        x = sample("x", dist.Normal(sample("mu", dist.StudentT(30.0, 3.0, 0.01)), 5.0).expand([4]))
        sample("y", dist.StudentT(2.0, x[:, None], 0.3), obs=np.tile([0.0, 0.1, 9.0, 9.1], (4, 1)))

    grid = np.linspace(-5, 15, 8001)
    fits = stats.t.pdf([0.0, 0.1, 9.0, 9.1], 2, grid[:, None], 0.3).prod(axis=1)
    expected = np.average(grid > 5, weights=stats.norm.pdf(grid, 3, 5) * fits)
    assert_mean(fitted(model).draws["x"] > 5, expected)


def test_nuts_differentiates_through_an_ode_with_fixed_times():
    times = np.linspace(0, 2, 5)

    def model():
        rate = sample("rate", dist.LogNormal(0.0, 0.3))
        sample(
            "y", dist.Normal(odeint(lambda y, _: -rate * y, 1.0, times), 0.1), obs=np.exp(-times)
        )

    grid = np.linspace(0.2, 3, 2000)
    fits = stats.norm.logpdf(np.exp(-times), np.exp(-grid[:, None] * times), 0.1).sum(axis=1)
    draws = fitted(model, strategy="nuts").draws["rate"]
    assert_quadrature(draws, grid, fits + stats.lognorm.logpdf(grid, 0.3))


def test_a_miscompiled_density_is_caught(monkeypatch):
    honest = kernels.hamiltonian
    monkeypatch.setattr(kernels, "hamiltonian", lambda f, *rest: honest(lambda x: 2 * f(x), *rest))
    with pytest.raises(RuntimeError, match="compiled log density is off"):
        fitted(lambda: sample("x", dist.Logistic()), strategy="nuts")
