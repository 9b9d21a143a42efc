import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro import sample
from numpyro.contrib.control_flow import scan
from numpyro.infer.util import log_density
from scipy import special, stats

from tests.oracles import assert_mean, fitted, parts_of

Y = np.array([0.3, -1.2, 2.1, 0.8, 1.7])
COUNTS = np.array([0, 3, 0, 1, 0])
MOVE = jnp.array([[0.7, 0.2, 0.1], [0.0, 0.6, 0.4], [0.3, 0.3, 0.4]])
SEEN = np.array([[0, 1, 0], [0, 0, 0], [1, 0, 1]])


def assert_equals_brute_force(body, states):
    """`states` gives each discrete latent's shape and values; `p` is the one continuous latent."""

    def model():
        body(sample("p", dist.Beta(2.0, 2.0)))

    axes = [values for shape, values in states.values() for _ in range(int(np.prod(shape)))]
    grid = np.array(list(itertools.product(*axes)))

    def joint(p, flat):
        ends = np.cumsum([int(np.prod(shape)) for shape, _ in states.values()])
        split = zip(states.items(), jnp.split(flat, ends[:-1]))
        values = {name: part.reshape(shape) for (name, (shape, _)), part in split}
        return log_density(model, (), {}, values | {"p": p})[0]

    heights = np.asarray(jax.jit(jax.vmap(joint, (None, 0)))(0.4, grid))
    parts = parts_of(model, "nuts")
    rest, total, drawn, count = {"p": np.array([0.4])}, 0.0, {}, 20_000
    for part in parts:
        total += part.rest(rest, 1)
        for block in part.given(rest, 1):
            total += block.log_marginal
            drawn |= block.draw(np.random.default_rng(len(drawn)), count)[0]
    assert total == pytest.approx(special.logsumexp(heights), abs=1e-9)
    flat = np.hstack([drawn[name].reshape(count, -1) for name in states]) - grid[0]
    cells = np.ravel_multi_index(flat.T, [len(axis) for axis in axes])
    observed, probability = np.bincount(cells, minlength=len(grid)), special.softmax(heights)
    assert stats.binom.sf(observed - 1, count, probability).min() > 1e-4 / len(grid)
    assert stats.binom.cdf(observed, count, probability).min() > 1e-4 / len(grid)
    return parts


def mixture(p):
    with numpyro.plate("row", 5):
        z = sample("z", dist.Categorical(jnp.array([p / 2, p / 2, 1 - p])))
        sample("y", dist.Normal(jnp.array([-1.0, p, 2.0])[z], 1.0), obs=Y)


def zero_inflation(p):
    sample("y", dist.Poisson(sample("z", dist.Bernoulli(p).expand([5])) * 4 * p), obs=COUNTS)


def occupancy(p):
    z = sample("z", dist.Bernoulli(0.6).expand([3]))
    sample("y", dist.Bernoulli(z[:, None] * p * np.ones(3)).to_event(1), obs=SEEN)


def capture_recapture(p):
    def occasion(alive, seen):
        alive = sample("z", dist.Bernoulli(alive * p), infer={"enumerate": "parallel"})
        sample("y", dist.Bernoulli(0.5 * alive), obs=seen)
        return alive, None

    scan(occasion, jnp.ones(3, int), SEEN)


def change_point(p):
    z = sample("z", dist.DiscreteUniform(1, 4))
    sample("y", dist.Normal(jnp.where(np.arange(5) < z, -p, 1.0), 1.0), obs=Y)


def hidden_chain(p):
    def step(last, y):
        z = sample("z", dist.Categorical(MOVE[last]))
        sample("y", dist.Normal(p * z, 1.0), obs=y)
        return z, None

    scan(step, 0, Y)


def second_order_chain(p):
    def step(last, y):
        z = sample("z", dist.Bernoulli(logits=last[0] - 2 * p * last[1]))
        sample("y", dist.Normal(z + last[0], 1.0), obs=y)
        return (z, last[0]), None

    scan(step, (0, 1), np.r_[Y, -Y[:3]])


def chain_in_a_loop(p):
    z = 0
    for k in range(4):
        z = sample(f"z{k}", dist.Categorical(MOVE[z]))
        sample(f"y{k}", dist.Normal(p * z, 1.0), obs=Y[k])


def shared_and_local(p):
    shared = sample("shared", dist.Binomial(2, p))
    z = sample("z", dist.Bernoulli(logits=shared - 1.0).expand([3]))
    sample("y", dist.Normal(z[COUNTS % 3] + z[::-1][COUNTS % 2] * shared, 1.0), obs=Y)


def selection(p):
    z = sample("z", dist.Bernoulli(p).expand([3]))
    sample("y", dist.Normal(MOVE @ z, 1.0), obs=Y[:3])


def unknown_total(p):
    sample("y", dist.Binomial(sample("z", dist.DiscreteUniform(0, 9)), p), obs=jnp.asarray(COUNTS))


def indexed(pick):
    def body(p):
        a, b = sample("a", dist.Bernoulli(p)), sample("b", dist.Categorical(MOVE[0]))
        sample("y", dist.Normal(pick(MOVE, a, b), 0.1), obs=0.3)

    return body, {"a": ((), range(2)), "b": ((), range(3))}


CASES = [
    (mixture, {"z": ((5,), range(3))}),
    (zero_inflation, {"z": ((5,), range(2))}),
    (occupancy, {"z": ((3,), range(2))}),
    (capture_recapture, {"z": ((3, 3), range(2))}),
    (change_point, {"z": ((), range(1, 5))}),
    (hidden_chain, {"z": ((5,), range(3))}),
    (second_order_chain, {"z": ((8,), range(2))}),
    (chain_in_a_loop, {f"z{k}": ((), range(3)) for k in range(4)}),
    (shared_and_local, {"shared": ((), range(3)), "z": ((3,), range(2))}),
    (selection, {"z": ((3,), range(2))}),
    (unknown_total, {"z": ((), range(10))}),
    indexed(lambda table, a, b: table[a][b]),
    indexed(lambda table, a, b: table[a, b]),
]


@pytest.mark.parametrize(("body", "states"), CASES)
def test_marginal_joint_draws_and_gradient_equal_brute_force(body, states):
    (part,) = assert_equals_brute_force(body, states)
    density, point = part.target.log_density, np.array([[0.3]])
    slope = jax.jit(jax.grad(lambda x: density(x)[0]))(point)
    assert slope[0] == pytest.approx((density(point + 1e-5) - density(point - 1e-5)) / 2e-5, 1e-5)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_random_small_networks_equal_brute_force(data):
    sizes = data.draw(st.lists(st.integers(2, 3), min_size=1, max_size=6))
    rng = np.random.default_rng(data.draw(st.integers(0, 1000)))
    # One list of parents for each latent, and one for the observation.
    parents = [
        sorted(data.draw(st.sets(st.integers(0, k - 1), max_size=3))) if k else []
        for k in range(len(sizes) + 1)
    ]
    tables = [
        jnp.asarray(rng.normal(size=(*(sizes[j] for j in own), size)))
        for own, size in zip(parents, [*sizes, 2])
    ]

    def body(p):
        z = []
        for k, (own, table) in enumerate(zip(parents, tables)):
            law = dist.Categorical(logits=3 * p * table[tuple(z[j] for j in own)])
            z.append(sample(f"z{k}", law, obs=1 if k == len(sizes) else None))

    assert_equals_brute_force(body, {f"z{k}": ((), range(size)) for k, size in enumerate(sizes)})


def test_a_fit_gives_integer_draws_with_the_right_probabilities():
    result = fitted(lambda: zero_inflation(sample("p", dist.Beta(2.0, 2.0))))
    p = np.linspace(0, 1, 2001)[1:-1]
    absent, present = 1 - p, p * np.exp(-4 * p)
    density = p * (1 - p) * (absent + present) ** 3 * present**2 * p**4
    assert result.draws["z"].dtype == np.int64
    assert_mean(
        result.draws["z"][..., 0], np.average(present / (absent + present), weights=density)
    )
    assert result.draws["z"][..., 1].all()


@pytest.mark.parametrize("body", [mixture, hidden_chain])
def test_the_work_is_linear_in_the_rows(body, monkeypatch):
    costs = []
    for size in (1000, 10_000):
        monkeypatch.setitem(globals(), "Y", np.sin(np.arange(size)))
        monkeypatch.setattr(
            numpyro, "plate", lambda name, _, n=size: numpyro.primitives.plate(name, n)
        )
        costs.append(parts_of(lambda: body(sample("p", dist.Beta(2.0, 2.0))))[0].target.seconds)
    assert costs[1] < 11 * costs[0]


@pytest.mark.parametrize(
    ("latent", "grounds"),
    [(dist.Bernoulli(0.5).expand([50]), "1.13e15 states"), (dist.Poisson(3.0), "infinitely many")],
)
def test_too_many_states_get_metropolis_steps_or_a_refusal_with_their_number(latent, grounds):
    def model():
        sample(
            "y", dist.Normal(sample("z", latent).sum() * sample("b", dist.Normal()), 9.0), obs=Y + 4
        )

    totals = np.arange(51)
    prior = (
        stats.poisson.pmf(totals, 3)
        if latent.batch_shape == ()
        else stats.binom.pmf(totals, 50, 0.5)
    )
    weights = prior * [
        stats.multivariate_normal.pdf(Y + 4, cov=k**2 + 81 * np.eye(5)) for k in totals
    ]
    result = fitted(model)
    assert result.plan.sampled == ("z",)
    assert grounds in " ".join(str(result.plan).split())
    assert_mean(result.draws["z"].reshape(4, 1000, -1).sum(-1), np.average(totals, weights=weights))
    refusal = fitted(model, sampler="laplace")
    assert refusal.premise == "too_many_states"
    assert grounds in str(refusal)


def test_a_spike_and_slab_prior_has_the_right_inclusion_probabilities():
    def model():
        slab = sample("slab", dist.LogNormal(1.0, 0.3))
        with numpyro.plate("effect", 5):
            z = sample("z", dist.Bernoulli(0.5))
            sample("y", dist.Normal(sample("x", dist.Normal(0.0, jnp.where(z, slab, 1e-3)))), obs=Y)

    slab = np.linspace(0.3, 12, 2000)[:, None]
    wide, narrow = stats.norm.pdf(Y, 0, np.hypot(1, slab)), stats.norm.pdf(Y)
    weights = stats.lognorm.pdf(slab[:, 0], 0.3, scale=np.e) * (wide + narrow).prod(axis=1)
    assert_mean(fitted(model).draws["z"], np.average(wide / (wide + narrow), 0, weights))


@pytest.mark.parametrize("count", [2, 3])
def test_label_switching_is_named_with_its_cure(count):
    data = np.repeat(6.0 * np.arange(count), 30) + np.random.default_rng(0).normal(size=30 * count)

    def model():
        weights = sample("weights", dist.Dirichlet(jnp.ones(count)))
        centres = sample("centres", dist.Normal(0.0, 10.0).expand([count]))
        z = sample("z", dist.Categorical(weights).expand(data.shape))
        sample("y", dist.Normal(centres[z], 1.0), obs=data)

    result = fitted(model)
    assert "Label switching" in result.warnings[0]
    assert "OrderedTransform" in result.warnings[0]
    assert_mean(result.draws["centres"], result.draws["centres"].mean())
