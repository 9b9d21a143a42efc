"""Answers worked out without bayesplan's own machinery, and ways to compare with them."""

import jax
import numpy as np
from arviz_stats.base import array_stats
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer import init_to_feasible
from numpyro.infer.util import log_density

import bayesplan as bp
from bayesplan.planning import make_schedule


def parts_of(model, strategy="collapse"):
    return make_schedule(bp.from_numpyro(model), strategy, "auto")[1]


def dense_gaussian(model, block, rest):
    """Log marginal, mean and covariance of a block's unconstrained values, by NumPyro's density."""
    started = handlers.substitute(handlers.seed(model, 0), substitute_fn=init_to_feasible)
    sites = handlers.trace(started).get_trace()
    transforms = {name: biject_to(sites[name]["fn"].support) for name in block}
    zero, unravel = ravel_pytree({k: 0.0 * t.inv(sites[k]["value"]) for k, t in transforms.items()})

    def density(flat):
        free = unravel(flat)
        values = {name: transforms[name](free[name]) for name in block}
        volume = sum(
            transforms[k].log_abs_det_jacobian(free[k], values[k]).sum().real for k in block
        )
        return log_density(model, (), {}, rest | values)[0] + volume

    expansion = jax.jit(lambda x: (*jax.value_and_grad(density)(x), jax.hessian(density)(x)))
    height, slope, curvature = map(np.asarray, expansion(zero))
    covariance = np.linalg.inv(-curvature)
    mean = covariance @ slope
    log_marginal = height + (slope @ mean + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2

    def flattened(draws):
        free = [np.asarray(transforms[name].inv(draws[name])) for name in sorted(block)]
        return np.hstack([each.reshape(len(each), -1) for each in free])

    return log_marginal, mean, covariance, flattened


def assert_mean(draws, expected, errors=4.5):
    """The mean of (chain, draw, ...) draws is within some Monte Carlo errors of `expected`."""
    draws = np.asarray(draws, float)
    error = array_stats.mcse(draws, chain_axis=0, draw_axis=1, method="mean")
    gap = np.abs(draws.mean(axis=(0, 1)) - expected)
    assert np.all(gap <= errors * error + 1e-12), f"off by {np.max(gap / error):.1f} errors"


def assert_moments(draws, mean, sd):
    assert_mean(draws, mean)
    assert_mean(((draws - mean) / sd) ** 2, 1.0)


def assert_quadrature(draws, grid, log_density):
    """The draws have the mean and sd of a density given on a fine grid."""
    weights = np.exp(log_density - np.max(log_density)) * np.gradient(grid)
    mean = np.average(grid, weights=weights)
    assert_moments(draws, mean, np.sqrt(np.average((grid - mean) ** 2, weights=weights)))


def assert_agree(first, second, errors=4.5):
    """Two sets of draws have the same mean and spread."""
    centre = first.mean(axis=(0, 1))
    for power in (1, 2):
        a, b = (np.abs(each - centre) if power == 2 else each for each in (first, second))
        error = np.hypot(*(array_stats.mcse(x, chain_axis=0, draw_axis=1) for x in (a, b)))
        assert np.all(np.abs(a.mean(axis=(0, 1)) - b.mean(axis=(0, 1))) <= errors * error)


def fitted(model, *args, seed=0, strategy="auto", **task):
    graph = bp.from_numpyro(model, *args)
    return bp.compile(graph, bp.PosteriorTask(**task), strategy=strategy).run(seed=seed)


def answered(task, model, *args, seed=0, strategy="auto"):
    graph = model if isinstance(model, bp.Graph) else bp.from_numpyro(model, *args)
    return bp.compile(graph, task, strategy=strategy).run(seed=seed)
