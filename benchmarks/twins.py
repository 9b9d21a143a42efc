"""The workloads written again in PyMC, for nutpie: same density, parameterisation and names."""

from collections.abc import Callable

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from benchmarks import datasets

TWINS: dict[str, Callable[[], None]] = {}


def twin(declare: Callable[[], None]) -> Callable[[], None]:
    TWINS[declare.__name__] = declare
    return declare


def build(name: str) -> tuple[pm.Model, list[str]]:
    """The model and its latents' names. A free `x_raw` stands for the deterministic `x`."""
    with pm.Model() as model:
        TWINS[name]()
    return model, [variable.name.removesuffix("_raw") for variable in model.free_RVs]


def group_effects(groups: dict[str, datasets.Group]) -> pt.TensorVariable:
    """The sum of non-centred varying effects, each with its own unknown scale."""
    return sum(
        (pm.HalfNormal(f"sd_{name}", 1.0) * pm.Normal(f"z_{name}", shape=size))[index]
        for name, (index, size) in groups.items()
    )


@twin
def eight_schools() -> None:
    effect, error = datasets.eight_schools()
    mu, tau = pm.Normal("mu", 0.0, 5.0), pm.HalfCauchy("tau", 5.0)
    pm.Normal("y", mu + tau * pm.Normal("z", shape=8), error, observed=effect)


@twin
def sleepstudy() -> None:
    days, (subject, subjects), reaction = datasets.sleepstudy()
    beta = pm.Normal("beta", np.array([250.0, 0.0]), 50.0)
    sd = pm.HalfNormal("sd", 30.0, shape=2)
    # In two dimensions, LKJ(c) is a Beta(c, c) correlation stretched over (-1, 1).
    rho = 2.0 * pm.Beta("corr_raw", 2.0, 2.0) - 1.0
    corr = pm.Deterministic("corr", pt.stacklists([[1.0, 0.0], [rho, pt.sqrt(1.0 - rho**2)]]))
    sigma = pm.HalfNormal("sigma", 50.0)
    b = pm.MvNormal("b", beta, chol=sd[:, None] * corr, shape=(subjects, 2))
    pm.Normal("y", b[subject, 0] + b[subject, 1] * days, sigma, observed=reaction)


@twin
def diamonds() -> None:
    design, log_price = datasets.diamonds()
    intercept, beta = pm.Normal("intercept", 8.0, 10.0), pm.Normal("beta", shape=design.shape[1])
    mean = intercept + pt.dot(design, beta)
    pm.Normal("y", mean, pm.HalfNormal("sigma", 1.0), observed=log_price)


@twin
def chem97() -> None:
    design, groups, score = datasets.chem97()
    mean = pt.dot(design, pm.Normal("beta", 0.0, 10.0, shape=3)) + group_effects(groups)
    pm.Normal("y", mean, pm.HalfNormal("sigma", 5.0), observed=score)


@twin
def insteval() -> None:
    service, groups, rating = datasets.insteval()
    mean = pm.Normal("intercept", 3.0, 2.0) + pm.Normal("beta") * service + group_effects(groups)
    pm.Normal("y", mean, pm.HalfNormal("sigma", 2.0), observed=rating)


@twin
def treering() -> None:
    width = datasets.treering()
    start, step = pm.Normal("start", 1.0, 1.0), pm.HalfNormal("step", 0.5)
    # NumPyro's walk takes its first step from zero.
    first = pm.Normal.dist(0.0, step)
    level = pm.GaussianRandomWalk("level", sigma=step, init_dist=first, steps=len(width) - 1)
    pm.Normal("y", start + level, pm.HalfNormal("sigma", 0.5), observed=width)


@twin
def mcycle_gp() -> None:
    squared, accel = datasets.mcycle()
    amplitude, length = pm.HalfNormal("amplitude", 2.0), pm.LogNormal("length", -1.0, 0.5)
    kernel = amplitude**2 * pt.exp(-0.5 * squared / length**2) + 1e-6 * np.eye(len(accel))
    f = pt.linalg.cholesky(kernel) @ pm.Normal("z", shape=len(accel))
    pm.Normal("y", f, pm.HalfNormal("sigma", 1.0), observed=accel)


@twin
def calibration() -> None:
    detector, source, reading = datasets.calibration()
    gain, flux = pm.Normal("gain", 1.0, 0.05, shape=40), pm.Normal("flux", 5.0, 2.0, shape=500)
    pm.Normal("y", gain[detector] * flux[source], pm.HalfNormal("sigma", 1.0), observed=reading)


@twin
def grouseticks() -> None:
    design, groups, ticks = datasets.grouseticks()
    log_rate = pt.dot(design, pm.Normal("beta", 0.0, 2.0, shape=4)) + group_effects(groups)
    pm.Poisson("y", pt.exp(log_rate), observed=ticks)


@twin
def verbagg() -> None:
    design, groups, answer = datasets.verbagg()
    logits = pt.dot(design, pm.Normal("beta", 0.0, 2.0, shape=6)) + group_effects(groups)
    pm.Bernoulli("y", logit_p=logits, observed=answer)


@twin
def conversion_rates() -> None:
    trials, successes = datasets.conversion_rates()
    mean, size = pm.Beta("mean", 1.0, 1.0), pm.LogNormal("size", 3.0, 2.0)
    rate = pm.Beta("rate", mean * size, (1 - mean) * size, shape=len(trials))
    pm.Binomial("y", trials, rate, observed=successes)
