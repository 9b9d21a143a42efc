"""Geweke's test: a step on the latents and then fresh data must leave their joint law as it was.

Many short chains start from exact draws of that law, so they are independent and the errors are
known. The data `y` is a latent that no route is offered, which lets one compiled step serve them.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample
from scipy import stats

import bayesplan as bp
from bayesplan.graph.density import model_terms
from bayesplan.planning.points import sound_points
from bayesplan.routes import Problem, conjugate, discrete, gaussian
from bayesplan.routes.contract import first_point
from bayesplan.routes.gaussian import elimination, filters
from bayesplan.routes.gaussian.layout import Layout
from bayesplan.routes.gaussian.standardised import Standardised
from bayesplan.tasks.fitting.gibbs_block import KeyNoise
from bayesplan_backends.compiling import compiled
from bayesplan_backends.samplers.sweep import sweep

CHAINS, ROUNDS = 4000, 6
ERRORS = 4.5


def hierarchy(draw):
    t = draw("t", dist.LogNormal(0.0, 0.5))
    level = draw("level", dist.Normal(1.0, 2.0))
    steps = draw("steps", dist.Normal(np.zeros(4), 1.0))
    draw("y", dist.Normal(level + jnp.cumsum(t * steps)[np.array([0, 1, 1, 3, 3])], 0.7))


def field(seen):
    def model(draw):
        t, x = draw("t", dist.LogNormal(0.0, 0.5)), draw("x", dist.Normal(np.zeros(6), 1.0))
        blurred = jnp.fft.irfft(t * np.array([2.0, 1.5j, 0.8, 0.4]) * jnp.fft.rfft(x))
        draw("y", dist.Normal(blurred[seen], 0.7))

    return model


def common_scale(draw):
    t, variance = draw("t", dist.LogNormal(0.0, 0.5)), draw("variance", dist.InverseGamma(3.0, 2.0))
    slopes = draw("slopes", dist.Normal(np.ones(2), t * jnp.sqrt(variance)))
    draw("y", dist.Normal(slopes[0] + slopes[1] * np.arange(3), jnp.sqrt(variance)))


def counts(draw):
    t = draw("t", dist.LogNormal(0.0, 0.5))
    chance, rate = draw("chance", dist.Beta(t, 1.5)), draw("rate", dist.Gamma(2.0, t))
    draw("y heads", dist.Bernoulli(jnp.array([chance, chance, 1 - chance])))
    draw("y waits", dist.Exponential(rate * np.array([0.5, 3.0])))


def switches(draw):
    t = draw("t", dist.LogNormal(0.0, 0.5))
    wet = draw("wet", dist.Bernoulli(t / (1 + t)))
    kinds = draw("kinds", dist.Categorical(logits=(wet - 0.3) * np.tile(np.arange(3), (2, 1))))
    draw("y", dist.Normal(kinds + kinds[0] * wet, t))


def whole_numbers(draw):
    count = draw("count", dist.Poisson(3.0))
    kind = draw("kind", dist.Categorical(np.array([0.1, 0.4, 0.05, 0.25, 0.2])))
    draw("y", dist.Normal(count + kind * draw("on", dist.Bernoulli(0.3)), 2.0))


def visited(model, kept, key=None):
    """The values, with those not kept drawn afresh, and each one's log density."""
    values, densities = dict(kept), {}

    def draw(name, law):
        if name not in values:
            values[name] = law.sample(jax.random.fold_in(key, len(densities)))
        densities[name] = law.log_prob(values[name]).sum()
        return values[name]

    model(draw)
    return values, densities


def gibbs_transition(model, route, method):
    """The route's draw, and then Metropolis on `t` with the step's state fixed, as NUTS has it."""
    graph = bp.from_numpyro(lambda: model(sample))
    block = tuple(name for name in graph.latents if name != "t" and not name.startswith("y"))
    terms = tuple(model_terms(graph))
    points = sound_points(graph, terms)
    offer = route.match(Problem(graph, block, terms, points)).offers[0]
    assert offer.variables == block
    assert method in offer.method
    step = offer.elimination.step(first_point(points))

    def transition(key, values):
        keys = jax.random.split(key, 3)
        rest = {name: x for name, x in values.items() if name not in block}
        state = step.draw(jax.tree.map(lambda x: x[None], rest), KeyNoise(keys[0]))

        def at(t):
            found, log_jacobian = step.values(
                {k: x[None] for k, x in (rest | {"t": t}).items()}, state
            )
            found = rest | {"t": t} | {name: x[0] for name, x in found.items()}
            return found, sum(visited(model, found)[1].values()) + jnp.sum(log_jacobian) + jnp.log(
                t
            )

        trials = rest["t"] * jnp.exp(np.array([0, 0.6]) * jax.random.normal(keys[1]))
        both, heights = jax.vmap(at)(trials)
        moves = jnp.log(jax.random.uniform(keys[2])) < heights[1] - heights[0]
        return jax.tree.map(lambda x: jnp.where(moves, x[1], x[0]), both)

    return transition


def largest_error(model, transition):
    """How far the ranks of any statistic moved from first to last, in standard errors."""

    def chain(key):
        def advance(values, key):
            first, second = jax.random.split(key)
            kept = {k: x for k, x in transition(first, values).items() if not k.startswith("y")}
            return visited(model, kept, second)[0], None

        start = visited(model, {}, jax.random.fold_in(key, ROUNDS))[0]
        end = jax.lax.scan(advance, start, jax.random.split(key, ROUNDS))[0]
        return [visited(model, each) for each in (start, end)]

    keys = jax.random.split(jax.random.key(0), CHAINS)
    start, end = compiled(jax.vmap(chain), keys)(keys)
    for name, values in start[0].items():
        assert np.isfinite(end[0][name]).all()
        assert np.mean(values != end[0][name]) > 0.2, f"{name} hardly moves"
    tables = [
        np.hstack([np.reshape(x, (CHAINS, -1)) for x in jax.tree.leaves(each)])
        for each in (start, end)
    ]
    ranks = stats.rankdata(np.round(np.vstack(tables), 9), axis=0) / CHAINS - 1
    changes = np.subtract(*np.split(np.hstack([ranks, ranks**2]), 2))
    return np.max(np.abs(changes.mean(0)) / (changes.std(0) + 1e-12)) * np.sqrt(CHAINS)


SOME = np.array([0, 1, 3, 4])
STEPS = {
    "direct": (hierarchy, gaussian, "in states, dense Cholesky"),
    "Fourier": (field(slice(None)), gaussian, "Fourier"),
    "circulant gradients": (field(SOME), gaussian, "conjugate gradients, circulant"),
    "diagonal gradients": (field(SOME), gaussian, "conjugate gradients, diagonal"),
    "common scale": (common_scale, gaussian, "normal-inverse gamma"),
    "conjugate": (counts, conjugate, "beta-Bernoulli"),
    "discrete": (switches, discrete, "summed out"),
}


@pytest.fixture
def error_of(monkeypatch):
    """These models are far too small to get the methods for large ones unaided."""

    def error(name):
        monkeypatch.setattr(filters, "MIN_SIZE", np.inf if name == "diagonal gradients" else 1)
        if "gradients" in name:
            monkeypatch.setattr(elimination, "MAX_DENSE_ELEMENTS", 0)
        return largest_error(STEPS[name][0], gibbs_transition(*STEPS[name]))

    return error


@pytest.mark.parametrize("name", STEPS)
def test_a_gibbs_step_keeps_the_joint_law(name, error_of):
    assert error_of(name) < ERRORS


def test_the_metropolis_sweep_keeps_the_joint_law():
    names, low, high = ("count", "kind", "on"), np.zeros(3), np.array([np.inf, 4, 1])

    def transition(key, values):
        def named(z):
            return values | {k: x.astype(values[k].dtype) for k, x in zip(names, z)}

        def log_density(z):
            return sum(visited(whole_numbers, named(z))[1].values())

        return named(
            sweep(log_density, key, jnp.array([values[k] for k in names], float), low, high)
        )

    assert largest_error(whole_numbers, transition) < ERRORS


def test_a_variance_used_as_a_scale_is_caught(error_of, monkeypatch):
    def planted(self, white):
        return self.mean + self.factor.draw(self.factor.whiten(white))

    monkeypatch.setattr(elimination.Solution, "at", planted)
    assert error_of("Fourier") > 2 * ERRORS


def test_a_missing_jacobian_is_caught(error_of, monkeypatch):
    natural = Layout.natural
    monkeypatch.setattr(Layout, "natural", lambda *args: (natural(*args)[0], 0.0))
    assert error_of("direct") > 2 * ERRORS


def test_a_dropped_log_determinant_is_caught(error_of, monkeypatch):
    values = Standardised.values
    monkeypatch.setattr(Standardised, "values", lambda *args: (values(*args)[0], 0.0))
    assert error_of("Fourier") > 2 * ERRORS
