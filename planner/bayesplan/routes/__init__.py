"""Ways to solve a block of latents exactly. The planner asks each in turn."""

from . import conjugate, discrete, gaussian, latent
from .contract import Conditional, Decline, Elimination, Offer, Problem, Route

__all__ = ["ROUTES", "Conditional", "Decline", "Elimination", "Offer", "Problem", "Route"]

ROUTES: tuple[Route, ...] = (discrete.match, gaussian.match, conjugate.match, latent.match)
