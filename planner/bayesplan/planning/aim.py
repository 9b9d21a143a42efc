"""What a task needs of a plan, beyond draws of every latent."""

from collections.abc import Callable
from dataclasses import dataclass

from .parts import Part


@dataclass(frozen=True)
class Aim:
    marginal: bool = False
    """Blocks must be integrated out: a Gibbs step gives no density of the rest."""
    held: frozenset[str] = frozenset()
    """Latents that no route may take."""
    adapted: Callable[[Part], Part] = lambda part: part
    described: Callable[[Part, str], str] = lambda part, usual: usual
    """How a part runs, from the usual sentence for drawing from it."""
