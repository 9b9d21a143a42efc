"""Drawing a model's nodes forwards, each given its parents."""

from .forward import forward
from .steps import Step

__all__ = ["Step", "forward"]
