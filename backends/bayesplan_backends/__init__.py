"""Numerical machinery on arrays and callables. Nothing here knows what a model is."""

import jax

# Scoping float64 per call would corrupt arrays that users share with their own jitted code.
jax.config.update("jax_enable_x64", True)
