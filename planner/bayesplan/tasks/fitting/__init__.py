"""Carrying out one part of a plan, to converged draws of all its latents."""

from .fit import Fit, fit, salvaged, sampled
from .session import Session

__all__ = ["Fit", "Session", "fit", "salvaged", "sampled"]
