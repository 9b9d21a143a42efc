"""NumPyro's laws, from other parameters."""

from typing import Any

import numpy as np
import numpyro.distributions as dist

from .supports import known, parameter


def gamma_mean_sd(mean: Any, sd: Any) -> dist.Gamma:
    """The gamma law with this mean and standard deviation."""
    mean, sd = parameter(mean), parameter(sd)
    for name, value in (("mean", mean), ("sd", sd)):
        if (given := known(value)) is not None and (bad := (given <= 0) | np.isinf(given)).any():
            raise ValueError(
                f"`{name}` of gamma_mean_sd must be a finite number above 0, but is"
                f" {given[bad][0]}. Correct the value."
            )
    # The signs survive, so that a traced argument below zero gives a parameter below zero.
    return dist.Gamma((mean / sd) * (abs(mean) / sd), mean / sd / abs(sd))
