"""Questions put to a model, and their answers."""

from .plan import Plan, compile
from .posterior import PosteriorTask
from .result import Result

__all__ = ["Plan", "PosteriorTask", "Result", "compile"]
