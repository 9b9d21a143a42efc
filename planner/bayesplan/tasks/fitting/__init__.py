"""Carrying out one part of a plan, to converged draws of all its latents."""

from .fit import Fit, fit
from .session import Session

__all__ = ["Fit", "Session", "fit"]
