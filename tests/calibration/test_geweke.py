"""Geweke's test: a step on the latents and then fresh data must leave their joint law as it was.

Many short chains start from exact draws of that law, so they are independent and the errors are
known. The data `y` is a latent that no route is offered, which lets one compiled step serve them.
"""

from functools import partial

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

LAWS = {
    "normal": (dist.Normal, stats.norm),
    "log-normal": (partial(dist.LogNormal, 0.0), stats.lognorm),
    "gamma": (dist.Gamma, lambda a, rate: stats.gamma(a, scale=1 / rate)),
    "inverse gamma": (dist.InverseGamma, lambda a, rate: stats.invgamma(a, scale=rate)),
    "beta": (dist.Beta, stats.beta),
    "binomial": (dist.Binomial, stats.binom),
    "Poisson": (dist.Poisson, stats.poisson),
}
"""For the graph, and for the test's own simulation, whose values have an axis for the chain."""


def hierarchy(draw, xp):
    t, level = draw("t", 1, "log-normal", 0.5), draw("level", 1, "normal", 1.0, 2.0)
    walk = xp.cumsum(t * draw("steps", 4, "normal", 0.0, 1.0), -1)
    draw("y", 5, "normal", level + walk[..., np.array([0, 1, 1, 3, 3])], 0.7)


def field(seen, size):
    def model(draw, xp):
        t, x = draw("t", 1, "log-normal", 0.5), draw("x", 6, "normal", 0.0, 1.0)
        blurred = xp.fft.irfft(t * np.array([2.0, 1.5j, 0.8, 0.4]) * xp.fft.rfft(x))
        draw("y", size, "normal", blurred[..., seen], 0.7)

    return model


def common_scale(draw, xp):
    t, noise = draw("t", 1, "log-normal", 0.5), xp.sqrt(draw("v", None, "inverse gamma", 3.0, 2.0))
    slopes = draw("slopes", 2, "normal", 1.0, t * noise)
    draw("y", 3, "normal", slopes @ np.array([[1, 1, 1], [0, 1, 2]]), noise)


def conjugate_pairs(draw, xp):
    t = draw("t", 1, "log-normal", 0.5)
    chance, rate = draw("chance", 1, "beta", 0.5 + t, 1.5), draw("rate", 2, "gamma", 2.0, t)
    draw("y heads", 2, "binomial", 3, xp.concatenate([chance, 1 - chance], -1))
    draw("y counts", 2, "Poisson", rate * np.array([0.5, 3.0]))


def switches(draw, xp):
    t = draw("t", 1, "log-normal", 0.5)
    wet = draw("wet", 1, "binomial", 1, t / (1 + t))
    kinds = draw("kinds", 2, "binomial", 2, 0.3 + 0.4 * wet)
    draw("y", 2, "normal", kinds + kinds[..., :1] * wet, t)


def whole_numbers(draw, xp):
    count, kind = draw("count", 1, "Poisson", 3.0), draw("kind", 1, "binomial", 4, 0.3)
    draw("y", 1, "normal", count + kind * draw("on", 1, "binomial", 1, 0.3), 2.0)


def graph_of(model):
    def draw(name, size, law, *parameters):
        return sample(name, LAWS[law][0](*parameters).expand([size] if size else []))

    return bp.from_numpyro(lambda: model(draw, jnp))


def simulated(model, kept, rng=None):
    """The values, with those not kept drawn afresh, and each one's log density."""
    values, densities = dict(kept), {}

    def draw(name, size, law, *parameters):
        law = LAWS[law][1](*parameters)
        if name not in values:
            values[name] = law.rvs((CHAINS, size) if size else CHAINS, rng)
        x = values[name].reshape(CHAINS, -1)
        densities[name] = (law.logpmf if hasattr(law, "logpmf") else law.logpdf)(x).sum(1)
        return x

    model(draw, np)
    return values, densities


def over_chains(function):
    """Compiled at the first call."""
    programs = []

    def call(*arguments):
        if not programs:
            programs.append(compiled(jax.vmap(function), *arguments))
        return jax.tree.map(np.asarray, programs[0](*arguments))

    return call


def gibbs_transition(model, route, method):
    """The route's draw, and then Metropolis on `t` with the step's state fixed, as NUTS has it."""
    graph = graph_of(model)
    block = tuple(name for name in graph.latents if name != "t" and not name.startswith("y"))
    terms = tuple(model_terms(graph))
    points = sound_points(graph, terms)
    offer = route.match(Problem(graph, block, terms, points)).offers[0]
    assert offer.variables == block
    assert method in offer.method
    step = offer.elimination.step(first_point(points))
    draw = over_chains(lambda rest, seed: step.draw(rest, KeyNoise(jax.random.key(seed))))
    place = over_chains(step.values)

    def transition(values, rng):
        rest = {name: x[:, None] for name, x in values.items() if name not in block}
        state = draw(rest, rng.integers(2**62, size=CHAINS))

        def at(t):
            found, log_jacobian = place(rest | {"t": t[:, None]}, state)
            found = values | {"t": t} | {name: x[:, 0] for name, x in found.items()}
            height = sum(simulated(model, found)[1].values()) + np.log(t[:, 0])
            return found, height + log_jacobian.ravel()

        old, low = at(values["t"])
        new, high = at(values["t"] * rng.lognormal(0, 0.6, (CHAINS, 1)))
        moves = np.log(rng.random(CHAINS)) < high - low
        return {name: np.where(moves, new[name].T, old[name].T).T for name in values}

    return transition


def largest_error(model, transition):
    """How far the ranks of any value or density moved from first to last, in standard errors."""
    rng = np.random.default_rng(0)
    start = end = simulated(model, {}, rng)
    for _ in range(ROUNDS):
        moved = transition(end[0], rng)
        end = simulated(model, {k: x for k, x in moved.items() if not k.startswith("y")}, rng)
    for name, values in start[0].items():
        assert np.mean(values != end[0][name]) > 0.2, f"{name} hardly moves"
    table = np.vstack([np.column_stack(jax.tree.leaves(each)) for each in (start, end)])
    ranks = stats.rankdata(table, axis=0) / CHAINS - 1
    changes = np.subtract(*np.split(np.hstack([ranks, ranks**2]), 2))
    return np.max(np.abs(changes.mean(0)) / changes.std(0)) * np.sqrt(CHAINS)


SOME = np.array([0, 1, 3, 4])
STEPS = {
    "direct": (hierarchy, gaussian, "in states, dense Cholesky"),
    "Fourier": (field(slice(None), 6), gaussian, "Fourier"),
    "circulant gradients": (field(SOME, 4), gaussian, "conjugate gradients, circulant"),
    "diagonal gradients": (field(SOME, 4), gaussian, "conjugate gradients, diagonal"),
    "common scale": (common_scale, gaussian, "normal-inverse gamma"),
    "conjugate": (conjugate_pairs, conjugate, "beta-binomial"),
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
    graph, names = graph_of(whole_numbers), ("count", "kind", "on")

    @over_chains
    def swept(values, seed):
        def named(z):
            return values | dict(zip(names, z.astype(int)[:, None]))

        z = jnp.concatenate([values[name] for name in names]).astype(float)
        low, high = np.zeros(3), np.array([np.inf, 4, 1])
        return named(
            sweep(lambda z: bp.log_joint(graph, named(z)), jax.random.key(seed), z, low, high)
        )

    def transition(values, rng):
        return swept(values, rng.integers(2**62, size=CHAINS))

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
