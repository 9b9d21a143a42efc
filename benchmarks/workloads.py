"""The benchmark workloads, each a plain NumPyro model with its data.

`WORKLOADS[name]()` returns a model that takes no arguments. Enable float64 before use.
Models are written the way a competent NumPyro user would write them for NUTS.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import sample
from numpyro.contrib.control_flow import scan

from benchmarks import datasets

Model = Callable[[], None]
WORKLOADS: dict[str, Callable[[], Model]] = {}


def workload(build: Callable[[], Model]) -> Callable[[], Model]:
    WORKLOADS[build.__name__] = build
    return build


def group_effect(name: str, size: int) -> jax.Array:
    """A non-centred varying effect with its own unknown scale."""
    scale = sample(f"sd_{name}", dist.HalfNormal(1.0))
    return scale * sample(f"z_{name}", dist.Normal().expand([size]).to_event(1))


# ---- Gaussian given a few hyperparameters


@workload
def eight_schools() -> Model:
    effect, error = datasets.eight_schools()

    def model() -> None:
        mu = sample("mu", dist.Normal(0.0, 5.0))
        tau = sample("tau", dist.HalfCauchy(5.0))
        with numpyro.plate("school", 8):
            z = sample("z", dist.Normal())
            sample("y", dist.Normal(mu + tau * z, error), obs=effect)

    return model


@workload
def sleepstudy() -> Model:
    """Correlated varying intercepts and slopes."""
    days, (subject, subjects), reaction = datasets.sleepstudy()

    def model() -> None:
        beta = sample("beta", dist.Normal(jnp.array([250.0, 0.0]), 50.0).to_event(1))
        sd = sample("sd", dist.HalfNormal(30.0).expand([2]).to_event(1))
        corr = sample("corr", dist.LKJCholesky(2, 2.0))
        sigma = sample("sigma", dist.HalfNormal(50.0))
        with numpyro.plate("subject", subjects):
            b = sample("b", dist.MultivariateNormal(beta, scale_tril=sd[:, None] * corr))
        sample("y", dist.Normal(b[subject, 0] + b[subject, 1] * days, sigma), obs=reaction)

    return model


@workload
def diamonds() -> Model:
    """Regression on 53,940 rows with correlated predictors."""
    design, log_price = datasets.diamonds()

    def model() -> None:
        intercept = sample("intercept", dist.Normal(8.0, 10.0))
        beta = sample("beta", dist.Normal().expand([design.shape[1]]).to_event(1))
        sigma = sample("sigma", dist.HalfNormal(1.0))
        sample("y", dist.Normal(intercept + design @ beta, sigma), obs=log_price)

    return model


@workload
def chem97() -> Model:
    """31,022 pupils in 2,410 schools nested in 131 authorities."""
    return nested_model(*datasets.chem97())


def nested_model(design: np.ndarray, groups: dict[str, datasets.Group], score: np.ndarray) -> Model:
    (school, schools), (area, areas) = groups["school"], groups["area"]

    def model() -> None:
        beta = sample("beta", dist.Normal(0.0, 10.0).expand([3]).to_event(1))
        mean = design @ beta
        mean += group_effect("school", schools)[school] + group_effect("area", areas)[area]
        sample("y", dist.Normal(mean, sample("sigma", dist.HalfNormal(5.0))), obs=score)

    return model


@workload
def insteval() -> Model:
    """73,421 ratings with crossed effects: 2,972 students, 1,128 lecturers, 14 departments."""
    service, groups, rating = datasets.insteval()

    def model() -> None:
        mean = sample("intercept", dist.Normal(3.0, 2.0)) + sample("beta", dist.Normal()) * service
        for name, (index, size) in groups.items():
            mean += group_effect(name, size)[index]
        sample("y", dist.Normal(mean, sample("sigma", dist.HalfNormal(2.0))), obs=rating)

    return model


@workload
def treering() -> Model:
    """A local level over 7,980 years."""
    return local_level_model(datasets.treering())


def local_level_model(width: np.ndarray) -> Model:
    def model() -> None:
        start = sample("start", dist.Normal(1.0, 1.0))
        step = sample("step", dist.HalfNormal(0.5))
        sigma = sample("sigma", dist.HalfNormal(0.5))
        level = sample("level", dist.GaussianRandomWalk(step, num_steps=len(width)))
        sample("y", dist.Normal(start + level, sigma), obs=width)

    return model


@workload
def mcycle_gp() -> Model:
    """A latent Gaussian process with unknown amplitude and length scale."""
    squared, accel = datasets.mcycle()

    def model() -> None:
        amplitude = sample("amplitude", dist.HalfNormal(2.0))
        length = sample("length", dist.LogNormal(-1.0, 0.5))
        sigma = sample("sigma", dist.HalfNormal(1.0))
        kernel = amplitude**2 * jnp.exp(-0.5 * squared / length**2) + 1e-6 * jnp.eye(len(accel))
        z = sample("z", dist.Normal().expand([len(accel)]).to_event(1))
        f = numpyro.deterministic("f", jnp.linalg.cholesky(kernel) @ z)
        sample("y", dist.Normal(f, sigma), obs=accel)

    return model


# ---- Gaussian blocks that cannot be factorised or integrated out together


@workload
def sky_map() -> Model:
    """A 128 x 128 field with unknown amplitude, seen through a mask with uneven noise."""
    side = 128
    shape, seen, noise, pixels = datasets.sky_map(side)

    def model() -> None:
        amplitude = sample("amplitude", dist.LogNormal(0.0, 1.0))
        white = sample("white", dist.Normal().expand([side, side]).to_event(2))
        field = amplitude * jnp.fft.irfft2(shape * jnp.fft.rfft2(white), s=(side, side))
        sample("y", dist.Normal(field.ravel()[seen], noise), obs=pixels)

    return model


@workload
def calibration() -> Model:
    """Bilinear: 40 detector gains times 500 source fluxes, 20,000 readings."""
    detector, source, reading = datasets.calibration()

    def model() -> None:
        gain = sample("gain", dist.Normal(1.0, 0.05).expand([40]).to_event(1))
        flux = sample("flux", dist.Normal(5.0, 2.0).expand([500]).to_event(1))
        sigma = sample("sigma", dist.HalfNormal(1.0))
        sample("y", dist.Normal(gain[detector] * flux[source], sigma), obs=reading)

    return model


# ---- Gaussian latents under a likelihood that is not Gaussian


@workload
def grouseticks() -> Model:
    """Poisson counts with brood, location and chick effects."""
    design, groups, ticks = datasets.grouseticks()

    def model() -> None:
        log_rate = design @ sample("beta", dist.Normal(0.0, 2.0).expand([4]).to_event(1))
        for name, (index, size) in groups.items():
            log_rate += group_effect(name, size)[index]
        sample("y", dist.Poisson(jnp.exp(log_rate)), obs=ticks)

    return model


@workload
def verbagg() -> Model:
    """7,584 binary answers with crossed person and item effects."""
    design, groups, answer = datasets.verbagg()
    (person, persons), (item, items) = groups["person"], groups["item"]

    def model() -> None:
        logits = design @ sample("beta", dist.Normal(0.0, 2.0).expand([6]).to_event(1))
        logits += group_effect("person", persons)[person] + group_effect("item", items)[item]
        sample("y", dist.Bernoulli(logits=logits), obs=answer)

    return model


# ---- Conjugate pairs and discrete latents


@workload
def conversion_rates() -> Model:
    """2,000 binomial rates under one beta population."""
    trials, successes = datasets.conversion_rates()

    def model() -> None:
        mean = sample("mean", dist.Beta(1.0, 1.0))
        size = sample("size", dist.LogNormal(3.0, 2.0))
        with numpyro.plate("page", len(trials)):
            rate = sample("rate", dist.Beta(mean * size, (1 - mean) * size))
            sample("y", dist.Binomial(trials, rate), obs=successes)

    return model


@workload
def faithful_mixture() -> Model:
    """Two normal components with an explicit assignment for each eruption."""
    return mixture_model(datasets.faithful())


def mixture_model(waiting: np.ndarray) -> Model:
    def model() -> None:
        weight = sample("weight", dist.Dirichlet(jnp.full(2, 2.0)))
        ordered = dist.transforms.OrderedTransform()
        centre = sample("centre", dist.TransformedDistribution(dist.Normal().expand([2]), ordered))
        spread = sample("spread", dist.LogNormal(-1.0, 0.5).expand([2]).to_event(1))
        with numpyro.plate("eruption", len(waiting)):
            z = sample("z", dist.Categorical(weight), infer={"enumerate": "parallel"})
            sample("y", dist.Normal(centre[z], spread[z]), obs=waiting)

    return model


@workload
def sp500_regimes() -> Model:
    """A two-state hidden Markov model over 2,780 daily returns."""
    return regimes_model(datasets.sp500())


def regimes_model(returns: np.ndarray) -> Model:
    def model() -> None:
        move = sample("move", dist.Dirichlet(1.0 + 9.0 * jnp.eye(2)).to_event(1))
        calm = sample("calm", dist.LogNormal(-0.5, 0.5))
        volatility = calm * jnp.array([1.0, 1.0 + sample("excess", dist.LogNormal(0.0, 0.5))])

        def day(previous: jax.Array, value: jax.Array) -> tuple[jax.Array, None]:
            state = sample(
                "state", dist.Categorical(move[previous]), infer={"enumerate": "parallel"}
            )
            sample("y", dist.Normal(0.0, volatility[state]), obs=value)
            return state, None

        scan(day, 0, jnp.asarray(returns))

    return model


# ---- Nothing to exploit


@workload
def sp500_garch() -> Model:
    """GARCH(1, 1): every latent goes to NUTS."""
    returns = datasets.sp500()

    def model() -> None:
        mean = sample("mean", dist.Normal())
        floor = sample("floor", dist.HalfNormal(0.5))
        share = sample("share", dist.Dirichlet(jnp.ones(3)))

        def day(variance: jax.Array, value: jax.Array) -> tuple[jax.Array, jax.Array]:
            return floor + share[0] * (value - mean) ** 2 + share[1] * variance, variance

        _, variance = jax.lax.scan(day, returns.var(), returns)
        sample("y", dist.Normal(mean, jnp.sqrt(variance)), obs=returns)

    return model
