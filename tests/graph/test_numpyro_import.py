import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers, sample
from numpyro.contrib.control_flow import scan
from numpyro.distributions import constraints, transforms
from numpyro.infer import init_to_uniform
from numpyro.infer.reparam import LocScaleReparam, TransformReparam
from numpyro.infer.util import log_density

import bayesplan as bp

Y = np.array([0.3, -1.2, 0.8, 2.0, -0.4])


def plates():
    with numpyro.plate("column", 5):
        a = sample("a", dist.StudentT(4.0, 0.0, 1.0))
        with numpyro.plate("row", 2):
            b = sample("b", dist.Gamma(2.0, jnp.exp(a)))
        sample("y", dist.Laplace(numpyro.deterministic("total", b.sum(0)), 1.0), obs=Y)


def factors_masks_and_scales():
    a = sample("a", dist.Normal(), sample_shape=(5,))
    numpyro.factor("penalty", -jnp.abs(a))
    with handlers.scale(scale=0.5), handlers.mask(mask=Y > 0):
        sample("y", dist.Cauchy(a, numpyro.param("width", 2.0)), obs=Y)


def coupled_scan():
    def step(last, y):
        with numpyro.plate("pair", 2):
            a = sample("a", dist.Normal(jnp.tanh(last), 1.0))
        b = sample("b", dist.LogNormal(a.sum(), 1.0))
        sample("y", dist.Normal(b, 1.0), obs=y)
        return 0.5 * last + b, None

    scan(step, 0.0, Y, reverse=True)


@handlers.reparam(config={"a": LocScaleReparam(0), "b": TransformReparam()})
def reparameterised():
    a = sample("a", dist.Normal(1.0, sample("s", dist.HalfNormal())))
    b = sample("b", dist.TransformedDistribution(dist.Normal(a, 1.0), transforms.ExpTransform()))
    sample("y", dist.Normal(a, b), obs=Y)


def constrained():
    cuts = sample("cuts", dist.ImproperUniform(constraints.ordered_vector, (), (2,)))
    weights = sample("weights", dist.Dirichlet(jnp.ones(2)))
    lower = sample("lower", dist.LKJCholesky(3, 2.0))
    sample("rank", dist.OrderedLogistic(lower[2, 1], cuts), obs=np.array([0, 2, 1]))
    sample("y", dist.MixtureSameFamily(dist.Categorical(weights), dist.Normal(cuts, 1.0)), obs=Y)


def moving_bounds():
    a = sample("a", dist.Gamma(3.0, 1.0))
    b = sample("b", dist.Uniform(0.0, a).expand([2]).to_event(1))
    sample("y", dist.TruncatedNormal(b[0], 1.0, low=-2 - b[1]), obs=Y)


def imputed():
    with numpyro.plate("row", 5):
        sample("y", dist.Normal(sample("a", dist.Normal()), 1.0), obs=Y, obs_mask=Y > 0)


class Undeclared(dist.Distribution):
    """Holds a parameter that NumPyro's pytree support knows nothing of."""

    support = constraints.real

    def __init__(self, centre):
        self.centre = centre
        super().__init__(jnp.shape(centre))

    def log_prob(self, value):
        return -jnp.log(jnp.pi * jnp.cosh(value - self.centre))


def own_distribution():
    sample("y", Undeclared(sample("a", dist.Normal())), obs=Y)


MODELS = [
    plates,
    factors_masks_and_scales,
    coupled_scan,
    reparameterised,
    constrained,
    moving_bounds,
    imputed,
    own_distribution,
]


@pytest.mark.parametrize("model", MODELS)
def test_the_density_is_numpyros_on_the_way_in_and_out(model):
    graph = bp.from_numpyro(model)
    started = handlers.substitute(handlers.seed(model, 0), substitute_fn=init_to_uniform)
    sites = handlers.trace(started).get_trace()
    values = {name: sites[name]["value"] for name in graph.latents}
    expected = pytest.approx(float(log_density(model, (), {}, values)[0]), rel=1e-12)
    assert bp.log_joint(graph, jax.tree.map(np.asarray, values)) == expected
    assert jax.jit(lambda each: bp.log_joint(graph, each))(values) == expected
    assert log_density(bp.to_numpyro(graph), (), {}, values)[0] == expected


@pytest.mark.parametrize("narrow_again", [False, True])
def test_a_scan_may_carry_32_bit_values(narrow_again):
    def model(whole, real):
        def step(carry, y):
            state = sample("state", dist.Bernoulli(0.2 + 0.5 * carry[0]))
            level = sample("level", dist.Normal(carry[1] + state, 1.0))
            sample("y", dist.Normal(level, 1.0), obs=y)
            return (state.astype(whole) if narrow_again else state, level), None

        scan(step, (jnp.ones((), whole), jnp.zeros((), real)), Y)

    values = {"state": np.array([0, 1, 1, 0, 1]), "level": Y / 3}
    expected = float(log_density(model, (int, float), {}, jax.device_put(values))[0])
    graph = bp.from_numpyro(model, jnp.int32, jnp.float32)
    assert bp.log_joint(graph, values) == pytest.approx(expected, rel=1e-12)


def test_parents_are_those_that_a_site_truly_reads():
    def model(x, data, unused):
        a, b = sample("a", dist.Normal()), sample("b", dist.HalfNormal())
        sample("idle", dist.Normal(0 * 1.0, 1.0))
        mean = numpyro.deterministic("mean", a * x)
        sample("y", dist.Normal(mean, b), obs=data["y"])

    graph = bp.from_numpyro(model, Y + 1, {"y": Y}, unused=Y + 2)
    assert isinstance(graph.network, nx.DiGraph)
    assert set(graph.network.edges) == {
        ("a", "mean"),
        ("x", "mean"),
        ("mean", "y"),
        ("b", "y"),
        ("data['y']", "y"),
    }
    assert graph["unused"].kind == "const"


def test_the_graph_keeps_its_own_copy_of_the_data():
    x, y = Y.copy(), Y.copy()

    def model(x):
        sample("y", dist.Normal(sample("a", dist.Normal()) * x, y**2), obs=y)

    graph, untouched = bp.from_numpyro(model, x), bp.from_numpyro(model, x)
    expected = bp.log_joint(untouched, {"a": 0.5})
    x[:], y[:] = 7, 9
    assert bp.log_joint(graph, {"a": 0.5}) == expected


@pytest.mark.parametrize("prior", [dist.Bernoulli(0.5), dist.Poisson(2.0)])
def test_bounds_that_a_discrete_latent_moves_are_an_error_whose_cure_works(prior):
    def model(is_cured):
        high = 1.0 + 2 * sample("z", prior)
        x = high * sample("u", dist.Uniform()) if is_cured else sample("x", dist.Uniform(0, high))
        sample("y", dist.Normal(x, 1.0), obs=Y)

    with pytest.raises(bp.ModelError, match=r"'x'.*bounds depend on the discrete latent 'z'"):
        bp.compile(bp.from_numpyro(model, False))
    assert "u" in bp.compile(bp.from_numpyro(model, True)).sampled


def test_the_density_is_zero_outside_a_support():
    graph = bp.from_numpyro(moving_bounds)
    assert np.isfinite(bp.log_joint(graph, {"a": 1.0, "b": [0.5, 0.5]}))
    assert bp.log_joint(graph, {"a": 1.0, "b": [0.5, 1.5]}) == -np.inf
    assert bp.log_joint(graph, {"a": -1.0, "b": [0.5, 0.5]}) == -np.inf
