"""Views of plans and results."""

from .audit import audit

__all__ = ["audit"]
