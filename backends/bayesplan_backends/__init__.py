"""Numerical machinery on arrays and callables. Nothing here knows what a model is."""

from importlib import import_module

import jax
import numpyro.distributions

# Scoping float64 per call would corrupt arrays that users share with their own jitted code.
jax.config.update("jax_enable_x64", True)

# If ArviZ 1.3 was imported first, its lazy import leaves NumPyro's `factor` without this attribute.
numpyro.distributions.distribution = import_module("numpyro.distributions.distribution")
