"""Simulated models of each family, none of them a workload, written once for both front ends."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayesplan.distributions import censored

NUMPYRO = SimpleNamespace(
    sample=lambda name, law, *parents: numpyro.sample(name, law(*parents) if parents else law),
    observe=lambda name, law, *parents, obs: numpyro.sample(name, law(*parents), obs=obs),
)
"""The native tracer's two calls, carried out by NumPyro."""
Model = Callable[[Any, int, np.random.Generator], None]


def regression(api: Any, size: int, rng: np.random.Generator) -> None:
    x = rng.normal(size=(size, 12))
    beta, sd = api.sample("beta", dist.Normal().expand([12])), api.sample("sd", dist.Exponential())
    y = rng.normal(x.sum(1), 2)
    api.observe("y", lambda b, s: dist.Normal(jnp.einsum("ij,j", x, b), s), beta, sd, obs=y)


def many_scales(api: Any, size: int, rng: np.random.Generator) -> None:
    """A noise scale for each laboratory: `size` hyperparameters."""
    lab, item = np.divmod(np.arange(40 * size), 40)
    y = rng.normal(rng.normal(size=40)[item], rng.lognormal(0, 0.3, size)[lab])
    scales = api.sample("scales", dist.HalfNormal(2.0).expand([size]))
    truth = api.sample("truth", dist.Normal().expand([40]))
    api.observe("y", lambda t, s: dist.Normal(t[item], s[lab]), truth, scales, obs=y)


def python_loop(api: Any, size: int, rng: np.random.Generator) -> None:
    """A chain of `size` nodes."""
    step, level = api.sample("step", dist.HalfNormal()), api.sample("level", dist.Normal())
    for k, y in enumerate(rng.normal(rng.normal(0, 0.3, size // 2).cumsum())):
        level = api.sample(f"level {k}", dist.Normal, level, step)
        api.observe(f"y {k}", lambda mean: dist.Normal(mean, 1.0), level, obs=y)


def trend(api: Any, size: int, rng: np.random.Generator) -> None:
    y = rng.normal(rng.normal(0, 0.1, size).cumsum(), 0.5)
    scales = api.sample("scales", dist.HalfNormal().expand([2]))
    z = api.sample("z", dist.Normal().expand([size]))
    api.observe("y", lambda s, z: dist.Normal(s[0] * jnp.cumsum(z), s[1]), scales, z, obs=y)


def process(api: Any, size: int, rng: np.random.Generator) -> None:
    x = np.sort(rng.uniform(0, 10, size))
    gaps, scales = np.abs(x[:, None] - x), api.sample("scales", dist.LogNormal().expand([3]))
    f = api.sample("f", lambda s: dist.MultivariateNormal(0, s[0] * jnp.exp(-gaps / s[1])), scales)
    api.observe("y", lambda f, s: dist.Normal(f, s[2]), f, scales, obs=rng.normal(np.sin(x), 0.3))


def rates(api: Any, size: int, rng: np.random.Generator) -> None:
    hours = rng.uniform(1, 9, size)
    shape = api.sample("shape", dist.LogNormal().expand([2]))
    rate = api.sample("rate", lambda s: dist.Gamma(s[0], s[1]).expand([size]), shape)
    y = rng.poisson(hours * rng.gamma(3, 0.5, size))
    api.observe("y", lambda r: dist.Poisson(hours * r), rate, obs=y)


def outliers(api: Any, size: int, rng: np.random.Generator) -> None:
    y = rng.normal(1.0, np.where(rng.random(size) < 0.1, 5.0, 1.0))
    share, mean = api.sample("share", dist.Beta(1.0, 5.0)), api.sample("mean", dist.Normal())
    wild = api.sample("wild", lambda p: dist.Bernoulli(p).expand([size]), share)
    api.observe("y", lambda m, w: dist.Normal(m, 1.0 + 4 * w), mean, wild, obs=y)


def logistic(api: Any, size: int, rng: np.random.Generator) -> None:
    group, scale = np.arange(10 * size) % size, api.sample("scale", dist.HalfNormal())
    y = rng.logistic(rng.normal(size=size)[group]) > 0
    effect = api.sample("effect", lambda s: dist.Normal(0.0, s).expand([size]), scale)
    api.observe("y", lambda u: dist.Bernoulli(logits=u[group]), effect, obs=y)


def survival(api: Any, size: int, rng: np.random.Generator) -> None:
    x = rng.normal(size=(size, 3))
    y = np.minimum(np.exp(x.sum(1) / 3) * rng.weibull(1.5, size), 2.0)
    beta, k = api.sample("beta", dist.Normal().expand([3])), api.sample("k", dist.LogNormal())

    def law(beta: Any, k: Any) -> dist.Distribution:
        return censored(dist.Weibull(jnp.exp(x @ beta), k), high=2.0)

    api.observe("y", law, beta, k, obs=y)


FAMILIES: dict[str, tuple[Model, int, int]] = {
    model.__name__: (model, small, large)
    for model, small, large in (
        (regression, 50, 20_000),
        (many_scales, 3, 30),
        (python_loop, 20, 500),
        (trend, 50, 3000),
        (process, 20, 150),
        (rates, 20, 2000),
        (outliers, 50, 3000),
        (logistic, 6, 300),
        (survival, 50, 3000),
    )
}
