"""A Gaussian block, a conjugate pair, discrete latents and a sampled remainder in one plan.

Sites have a trait, a count of visits and a presence that is detected imperfectly. The data are
simulated from the model.
"""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers, sample

SITES, VISITS = 12, 3


def model():
    quality = sample("quality", dist.LogNormal(0.0, 0.5))
    detection = sample("detection", dist.Beta(4.0, 3.0))
    mean = sample("mean", dist.Normal(0.0, 2.0))
    with numpyro.plate("site", SITES):
        trait = sample("trait", dist.Normal(mean, quality))
        rate = sample("rate", dist.Gamma(3.0, 2.0 / quality))
        present = sample("present", dist.Bernoulli(quality / (1 + quality)))
        sample("count", dist.Poisson(4.0 * rate))
        with numpyro.plate("visit", VISITS):
            sample("measured", dist.Normal(trait, 1.0))
            sample("seen", dist.Bernoulli(jnp.where(present == 1, detection, 0.0)))


def simulated(seed):
    """The model conditioned on data drawn from its prior, and the latents behind those data."""
    sites = handlers.trace(handlers.seed(model, seed)).get_trace()
    values = {k: np.asarray(site["value"]) for k, site in sites.items() if site["type"] == "sample"}
    data = {name: values.pop(name) for name in ("count", "measured", "seen")}
    return handlers.condition(model, data), values
