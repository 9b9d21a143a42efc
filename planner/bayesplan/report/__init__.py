"""Views of plans and results."""

from .console import audit

__all__ = ["audit"]
