"""Three small models through the native tracer: what is solved exactly, and what is not."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

import bayesplan as bp

A = np.array([[1.0, 0.5], [0.3, -1.0], [-0.7, 0.2], [0.4, 0.9]])
DATA = np.array([1.3, 0.9, 0.1, 0.6])


def hierarchical(data):
    """x is Gaussian given theta and sigma."""
    theta = bp.sample("theta", dist.Normal(0.0, 1.0))
    x = bp.sample("x", lambda t: dist.Normal(jnp.zeros(2), jnp.exp(t)).to_event(1), theta)
    sigma = bp.sample("sigma", dist.LogNormal(-0.5, 0.5))
    mean = bp.det("mean", lambda a, v: a @ v, bp.const("A", A), x, linear_in=["x"])
    bp.observe("d", dist.Normal, mean, sigma, obs=data)


def bilinear(data):
    """Nothing is declared: linearity in x is proved from the program."""
    nu = bp.sample("nu", dist.Normal(0.0, 1.0))
    x = bp.sample("x", dist.Normal(jnp.zeros(2), 1.0).to_event(1))
    mean = bp.det("mean", lambda v, n: A @ v * jnp.exp(n / 10), x, nu)
    bp.observe("d", lambda m: dist.Normal(m, 0.5), mean, obs=data)


def false_claim(data):
    """The declaration is wrong, so it is rejected and x is sampled."""
    x = bp.sample("x", dist.Normal(jnp.zeros(2), 1.0).to_event(1))
    mean = bp.det("mean", lambda v: jnp.exp(A @ v), x, linear_in=["x"])
    bp.observe("d", lambda m: dist.Normal(m, 0.5), mean, obs=data)
