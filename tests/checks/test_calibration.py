"""Simulation-based calibration of every route and composition, and proof that it can fail."""

import itertools

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample
from numpyro.contrib.control_flow import scan

import bayesplan as bp
from bayesplan.graph import Coordinates
from bayesplan.planning import choosing
from bayesplan.routes.gaussian.elimination import Solution
from bayesplan.structure import Certificate
from bayesplan.tasks.fitting import recheck
from tests.models import every_route

X = np.random.default_rng(0).normal(size=(8, 2))


def observe(name, law):
    sample(name, law, obs=np.ones(law.shape(), int))


def gaussian():
    scale = sample("scale", dist.HalfNormal())
    observe("y", dist.Normal(sample("x", dist.Normal(0.0, scale).expand([8])), 0.5))


def common_scale():
    sd = jnp.sqrt(sample("variance", dist.InverseGamma(3.0, 2.0)))
    observe("y", dist.Normal(X @ sample("beta", dist.Normal(0.0, sd).expand([2])), sd))


def log_space():
    x = sample("x", dist.LogNormal(0.0, sample("scale", dist.HalfNormal(0.5))).expand([3]))
    observe("y", dist.LogNormal(jnp.log(x), 0.5))


def states():
    steps = sample("steps", dist.Normal().expand([30])) * sample("scale", dist.HalfNormal(0.5))
    observe("y", dist.Normal(jnp.cumsum(steps), 1.0))


def conjugate():
    size = sample("size", dist.LogNormal(1.0, 0.5))
    observe("k", dist.Binomial(9, sample("p", dist.Beta(size, 2.0).expand([4]))))
    observe("n", dist.Poisson(sample("rate", dist.Gamma(size, 1.0).expand([4]))))


def discrete():
    def step(state, y):
        state = sample("state", dist.Bernoulli(0.2 + 0.6 * state))
        sample("y", dist.Normal(gap * state, 1.0), obs=y)
        return state, None

    gap = sample("gap", dist.LogNormal(0.5, 0.3))
    scan(step, 0, jnp.zeros(6))


def latent_gaussian():
    x = sample("x", dist.Normal(1.0, sample("scale", dist.LogNormal(-0.5, 0.3))).expand([10]))
    observe("y", dist.Poisson(jnp.exp(x)))


def stepped():
    x = sample("x", dist.Normal(sample("n", dist.Poisson(3.0)), 1.0))
    observe("y", dist.Normal(x, 1.0))


def together(*models):
    def model():
        shared = sample("shared", dist.LogNormal(0.0, 0.3))
        for each in models:
            each(shared)

    model.__name__ = "+".join(each.__name__ for each in models)
    return model


def normals(shared):
    observe("y", dist.Normal(sample("x", dist.Normal(0.0, shared).expand([3])), 1.0))


def gammas(shared):
    observe("n", dist.Poisson(sample("rate", dist.Gamma(3.0, shared).expand([3]))))


def switches(shared):
    observe("w", dist.Normal(shared * sample("z", dist.Bernoulli(0.4).expand([3])), 0.5))


def logits(shared):
    observe("b", dist.Binomial(5, logits=sample("u", dist.Normal(0.0, shared).expand([10]))))


PAIRS = [together(*each) for each in itertools.combinations((normals, gammas, switches, logits), 2)]
SLOW = [
    *((each, "auto") for each in (common_scale, log_space, states, conjugate, discrete)),
    *((each, "auto") for each in (latent_gaussian, stepped, every_route.simulated(0)[0], *PAIRS)),
    (gaussian, "gibbs"),
    (latent_gaussian, "nuts"),
]


@pytest.mark.parametrize(
    ("model", "strategy"),
    [(gaussian, "auto"), *(pytest.param(*each, marks=pytest.mark.long) for each in SLOW)],
)
def test_every_route_and_composition_is_calibrated(model, strategy):
    found = bp.calibrate(bp.from_numpyro(model), replicates=60, strategy=strategy)
    assert found, found
    assert len(found.ranks["log likelihood"]) >= 57


@pytest.fixture
def unguarded(monkeypatch):
    """The plan's own check would catch a planted fault first, and drop the route."""
    holds = Certificate(claim="", variables=(), nodes=(), holds=True, proof="")
    for module in (choosing, recheck):
        monkeypatch.setattr(module, "self_check", lambda *args, **options: holds)


def dropped_log_determinant(patch):
    patch.setattr(Solution, "log_width", property(lambda self: np.zeros(self.pull.shape[1])))


def variance_as_scale(patch):
    def at(self, white):
        return self.in_block(self.mean + self.factor.draw(self.factor.whiten(white)))

    patch.setattr(Solution, "at", at)


def missing_jacobian(patch):
    constrain = Coordinates.constrain
    patch.setattr(
        Coordinates, "constrain", lambda self, x: (constrain(self, x)[0], np.zeros(len(x)))
    )


def weakly_informed():
    scale = sample("scale", dist.LogNormal())
    observe("y", dist.Normal(sample("x", dist.Normal(0.0, scale).expand([2])), 4.0))


@pytest.mark.parametrize(
    "plant",
    [dropped_log_determinant, variance_as_scale, missing_jacobian],
)
def test_a_planted_fault_is_caught(plant, unguarded, monkeypatch):
    plant(monkeypatch)
    found = bp.calibrate(bp.from_numpyro(weakly_informed), replicates=60)
    assert found.miscalibrated
    assert str(found).startswith("FAILED")


def test_a_model_that_cannot_be_simulated_is_refused():
    def flat():
        observe("y", dist.Normal(sample("x", dist.ImproperUniform(dist.constraints.real, (), ()))))

    assert bp.calibrate(bp.from_numpyro(flat)).premise == "cannot_simulate"


def test_replicates_replace_an_observed_argument_wherever_the_model_reads_it():
    def mediated(level, outcome):
        sample("m", dist.Normal(np.zeros(4), 2.0), obs=level)
        sample("y", dist.Normal(sample("slope", dist.Normal()) * level, 0.3), obs=outcome)

    assert bp.calibrate(bp.from_numpyro(mediated, X[:4, 0], X[4:, 1]), replicates=20)
