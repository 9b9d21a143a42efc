"""Models whose latents are all jointly Gaussian, except the scales `s` and `t`."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import sample
from numpyro.contrib.control_flow import scan
from numpyro.distributions import constraints, transforms
from numpyro.infer.reparam import LocScaleReparam
from scipy import sparse

from bayesplan.distributions import ComplexNormal

RNG = np.random.default_rng(0)
N = 30
Y, X, GROUP = RNG.normal(size=N), RNG.normal(size=(N, 3)), RNG.integers(5, size=N)
TIMES, SEEN = np.sort(RNG.uniform(0, 5, N)), RNG.random(N) < 0.7
COVARIANCE = np.array([[2.0, 0.6, 0.1], [0.6, 1.0, -0.3], [0.1, -0.3, 1.5]])
RING = np.roll(np.eye(N), 1, 0) + np.roll(np.eye(N), -1, 0)
MODELS = {}


def model(body):
    def whole():
        body(sample("s", dist.HalfNormal(1.0)), sample("t", dist.HalfCauchy(1.0)))

    MODELS[body.__name__] = whole
    return whole


def white(name, *shape):
    return sample(name, dist.Normal().expand(shape).to_event(len(shape)))


def flat(name, *shape):
    return sample(name, dist.ImproperUniform(constraints.real, (), shape))


def see(mean, scale):
    sample("y", dist.Normal(mean, scale), obs=Y)


def through(name, function, *shape):
    MODELS[name] = lambda: see(
        function(white("x", *shape), sample("s", dist.HalfNormal(1.0))),
        sample("t", dist.HalfCauchy(1.0)),
    )


for name, function, *shape in [
    ("matmul", lambda x, s: X @ (s * x), 3),
    ("matmul_on_the_left", lambda x, s: s * x @ X.T / 2, 3),
    ("einsum", lambda x, s: jnp.einsum("ni,ni->n", X, x[GROUP]) * s, 5, 3),
    ("einsum_of_three", lambda x, s: jnp.einsum("ni,ij,nj->n", X, x, X + s), 3, 3),
    ("one_hot", lambda x, s: np.eye(5)[GROUP] @ x * s, 5),
    ("take", lambda x, s: jnp.take(x * s, GROUP), 5),
    ("two_indices", lambda x, s: x[GROUP, GROUP % 2] + s, 5, 2),
    ("reshape", lambda x, s: (x.T * s).reshape(-1)[::-1], 5, 6),
    ("stack", lambda x, s: jnp.stack([x, s * x, x + 1]).ravel(), 10),
    ("concatenate", lambda x, s: jnp.concatenate([x, jnp.full(10, s), jnp.tile(x[:5], 2)]), 10),
    ("pad_and_roll", lambda x, s: jnp.roll(jnp.pad(x * s, (4, 6)), 3), 20),
    ("split", lambda x, s: jnp.split(x, 2)[0] - s * jnp.unstack(x.reshape(2, N))[1], 2 * N),
    ("reductions", lambda x, s: x.sum(axis=1) * s + x.mean(), N, 2),
    ("segment_sum", lambda x, s: jax.ops.segment_sum(x, GROUP, 5)[GROUP] * s, N),
    ("set_and_add", lambda x, s: jnp.ones(N).at[3:8].set(x).at[GROUP].add(s * x[0]), 5),
    ("differences", lambda x, s: jnp.diff(x * s, 2), N + 2),
    ("cumsum", lambda x, s: jnp.cumsum(s * x), N),
    ("cumsum_twice", lambda x, s: jnp.cumsum(jnp.cumsum(s * x)) / N, N),
    ("cumsum_from_zero", lambda x, s: jnp.cumsum(jnp.r_[0.0, s * x]), N - 1),
    ("cumsum_in_rows", lambda x, s: jax.lax.cumsum(s * x, 1, reverse=True).ravel(), 3, 10),
    ("cumsum_of_shared", lambda x, s: jnp.cumsum(s * x[GROUP]), 5),
    ("fft", lambda x, s: jnp.fft.irfft(jnp.fft.rfft(x) / (s + np.arange(16))), N),
    ("complex_fft", lambda x, s: s * jnp.fft.fft(x).imag, N),
    ("convolution", lambda x, s: jnp.convolve(x, jnp.array([0.2, s, -0.4]), mode="same"), N),
    ("kernel_unknown", lambda x, s: jnp.convolve(TIMES * s, x, mode="same"), 4),
    ("solve", lambda x, s: X @ jnp.linalg.solve(COVARIANCE + s * np.eye(3), x), 3),
    ("fixed_solve", lambda x, s: s * jnp.linalg.solve(RING + 3 * np.eye(N), x), N),
    (
        "cho_solve",
        lambda x, s: X @ jax.scipy.linalg.cho_solve((s * np.tril(COVARIANCE), True), x),
        3,
    ),
    ("where_on_data", lambda x, s: jnp.where(SEEN, x[0], s * x[GROUP]), 5),
    ("where_on_a_scale", lambda x, s: jnp.where(s > TIMES, x[0], x[GROUP]), 5),
    ("cond", lambda x, s: jax.lax.cond(s > 1, lambda: X @ x, lambda: x[GROUP % 3]), 3),
    ("nested_jit", lambda x, s: jax.jit(lambda v: jax.jit(jnp.dot)(X, v) * s)(x), 3),
    ("vmap", lambda x, s: jax.vmap(lambda row, g: row @ x[g] * s)(X, GROUP), 5, 3),
    ("scale_by_group", lambda x, s: jnp.exp(s * np.arange(5))[GROUP] * x[GROUP], 5),
    ("wide", lambda x, s: np.cos(np.outer(TIMES, np.arange(150))) @ (s * x), 150),
]:
    through(name, function, *shape)


@model
def hierarchy(s, t):
    mu = sample("mu", dist.Normal(1.0, 3.0))
    with numpyro.plate("group", 5):
        a = sample("a", dist.Normal(mu, s))
    see(a[GROUP] + X @ flat("beta", 3), t)


@model
def reparameterised(s, t):
    with numpyro.handlers.reparam(config={"a": LocScaleReparam(0.3)}), numpyro.plate("group", 5):
        a = sample("a", dist.Normal(1.0, s))
    see(a[GROUP], t)


@model
def noise_by_row(s, t):
    see(X @ white("x", 3), jnp.sqrt(t**2 + TIMES * s))


@model
def noise_by_group(s, t):
    see(X @ white("x", 3), (1 + TIMES) * jnp.stack([s, t])[GROUP % 2])


@model
def masked_and_scaled(s, t):
    x = sample("x", dist.Normal(0.0, s).expand([5]))
    with numpyro.handlers.mask(mask=SEEN), numpyro.handlers.scale(scale=1 + TIMES):
        sample("y", dist.Normal(x[GROUP], t), obs=np.where(SEEN, Y, np.nan))


@model
def by_covariance(s, t):
    b = sample("b", dist.MultivariateNormal(white("mu", 3), s * COVARIANCE).expand([5]))
    see((X * b[GROUP]).sum(axis=1), t)


@model
def by_precision(s, t):
    see(sample("x", dist.MultivariateNormal(1.0, precision_matrix=(2 + s) * np.eye(N) - RING)), t)


@model
def by_scaled_precision(s, t):
    see(sample("x", dist.MultivariateNormal(1.0, precision_matrix=s * (3 * np.eye(N) - RING))), t)


@model
def correlated_noise(s, t):
    noise = dist.MultivariateNormal(
        white("x", 3), scale_tril=np.tril(COVARIANCE) * t + s * np.eye(3)
    )
    sample("y", noise, obs=X)


@model
def low_rank(s, t):
    see(sample("x", dist.LowRankMultivariateNormal(np.zeros(N), s * X, np.ones(N))), t)


@model
def matrix_normal(s, t):
    law = dist.MatrixNormal(np.zeros((10, 3)), np.tri(10), s * np.linalg.cholesky(COVARIANCE))
    see(sample("x", law).ravel(), t)


@model
def car(s, t):
    see(sample("x", dist.CAR(white("mu", 1), s / (1 + s), t, RING)), 0.5)


@model
def sparse_car(s, t):
    see(sample("x", dist.CAR(0.0, s / (1 + s), t, sparse.csr_matrix(RING), is_sparse=True)), 0.5)


@model
def circulant(s, t):
    row = s * np.exp(-np.minimum(np.arange(N), N - np.arange(N)) / 2)
    see(sample("x", dist.CirculantNormal(jnp.zeros(N), covariance_row=row)), t)


@model
def zero_sum(s, t):
    table = sample("table", dist.ZeroSumNormal(s, (5, 3)))
    see(flat("mu") + sample("a", dist.ZeroSumNormal(s, (5,)))[GROUP] + table[GROUP, GROUP % 3], t)


@model
def affine_transform(s, t):
    law = dist.TransformedDistribution(dist.Normal(np.zeros(5)), transforms.AffineTransform(2.0, s))
    see(sample("x", law)[GROUP], t)


@model
def intrinsic_field(s, t):
    x = flat("x", N)
    numpyro.factor("smooth", -0.5 * s * jnp.sum((x[1:] - x[:-1]) ** 2))
    see(x, t)


@model
def quadratic_factor(s, t):
    x = flat("x", 3)
    numpyro.factor(
        "prior", -0.5 * s * x @ COVARIANCE @ x + x.sum() - 0.1 * x[0] * x[1] - x[2] ** 2.0
    )
    see(X @ x, t)


@model
def random_walk(s, t):
    see(white("start") + sample("x", dist.GaussianRandomWalk(s, N)), t)


@model
def state_space(s, t):
    move = jnp.array([[0.9, 0.1, 0.0], [0.0, 0.5, s / 9], [0.2, 0.0, 0.3]])
    x = sample("x", dist.GaussianStateSpace(N, move, covariance_matrix=s * COVARIANCE))
    sample("y", dist.Normal(x @ COVARIANCE[:, :2], t), obs=X[:, :2])


@model
def autoregression_in_scan(s, t):
    def step(carry, y):
        x = sample("x", dist.Normal(0.6 * carry[0] - 0.2 * carry[1], s))
        sample("y", dist.Normal(x, t), obs=y)
        return (x, carry[0]), None

    scan(step, (white("start"), 0.0), Y)


@model
def register_in_scan(s, t):
    def step(lags, _):
        x = sample("x", dist.Normal(lags @ jnp.array([0.5, 0.2, -s / 9]), s))
        return jnp.concatenate([x[None], lags[:-1]]), x

    see(scan(step, jnp.zeros(3), None, length=N)[1], t)


@model
def trend_from_innovations(s, t):
    def step(state, shock):
        level, slope = state
        return (level + slope + s * shock[0], 0.9 * slope + 0.1 * shock[1]), level

    see(jax.lax.scan(step, (white("level"), white("slope")), white("shocks", N, 2))[1], t)


@model
def seasonal_from_innovations(s, t):
    def step(last, shock):
        new = -last.sum() + s * shock
        return jnp.concatenate([new[None], last[:-1]]), new

    see(jax.lax.scan(step, white("first", 3), white("shocks", N))[1], t)


@model
def correlated_innovations(s, t):
    def step(state, shock):
        state = 0.3 * COVARIANCE @ state + s * np.tril(COVARIANCE) @ shock
        return state, state

    see(jax.lax.scan(step, jnp.ones(3), white("shocks", N, 3))[1].sum(axis=1), t)


def kernel(s, jitter):
    return jnp.exp(-0.5 * ((TIMES[:, None] - TIMES) / s) ** 2) + jitter * np.eye(N)


@model
def centred_process(s, t):
    see(sample("f", dist.MultivariateNormal(white("mu") * np.ones(N), kernel(s, 1e-3))), t)


@model
def process_by_cholesky(s, t):
    see(jnp.linalg.cholesky(kernel(s, 1e-6)) @ white("z", N) + white("a", 5)[GROUP], t)


@model
def process_as_noise(s, t):
    sample("y", dist.MultivariateNormal(X @ white("beta", 3), kernel(s, t)), obs=Y)


@model
def log_space(s, t):
    gain = sample("gain", dist.LogNormal(white("mu"), s).expand([5]))
    level = sample("level", dist.LogNormal(1.0, 2.0))
    mean = 2 * gain[GROUP] * level**TIMES / jnp.sqrt(level) * jnp.exp(X @ white("beta", 3)) * s
    sample("y", dist.LogNormal(jnp.log(mean), t), obs=np.exp(Y))


@model
def complex_gains(s, t):
    gain = sample("gain", ComplexNormal(1.0 + 0.5j, s).expand([5]))
    sample("y", ComplexNormal(gain[GROUP] * np.exp(1j * TIMES), t), obs=Y + 1j * X[:, 0])


@model
def scalars_in_a_loop(s, t):
    effects = [sample(f"a{k}", dist.Normal(k, s)) for k in range(12)]
    see(
        sum(effect * TIMES ** (k / 12) for k, effect in enumerate(effects))
        + jnp.stack(effects)[GROUP],
        t,
    )
