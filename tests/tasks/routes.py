"""A small model for each route and sampler, with the task and the strategy that reach it."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import sample

import bayesplan as bp
from tests.models import every_route

Y, COUNTS = np.array([0.3, -1.2, 0.8, 2.0]), np.array([0, 3, 1, 9, 2, 4, 0, 5, 1, 2])


def exact(y=Y):
    sample("y", dist.Normal(sample("x", dist.Normal().expand([len(y)])), 1.0), obs=y)


def hierarchy(y=Y):
    x = sample("x", dist.Normal(0.0, sample("scale", dist.LogNormal(0.0, 0.2))).expand([len(y)]))
    sample("y", dist.Normal(x, y.std()), obs=y)


def counts(y=COUNTS):
    x = sample(
        "x", dist.Normal(0.0, sample("scale", dist.LogNormal(0.0, 0.9 / y.std()))).expand([len(y)])
    )
    sample("y", dist.Poisson(jnp.exp(x)), obs=y)


def unbounded():
    n = sample("n", dist.Poisson(3.0))
    sample("y", dist.Normal(sample("x", dist.Normal(n, 1.0)), 1.0), obs=2.0)


ROUTES = {
    "exact draws": (exact, "auto", "auto"),
    "three routes and the independence sampler": (every_route.simulated(0)[0], "auto", "auto"),
    "NUTS on latent Gaussian coordinates": (counts, "nuts", "auto"),
    "a Gibbs step": (hierarchy, "auto", "gibbs"),
    "Metropolis steps": (unbounded, "auto", "auto"),
}


def planned(route, **task):
    model, sampler, strategy = ROUTES[route]
    task = bp.PosteriorTask(sampler=sampler, **task)
    return bp.compile(bp.from_numpyro(model), task, strategy=strategy)


def assert_same(first, second):
    np.testing.assert_equal(dict(first.draws), dict(second.draws))
