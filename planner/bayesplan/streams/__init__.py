"""Data too large to hold, compressed batch by batch into terms that add up."""

from .batching import compress
from .information import Information

__all__ = ["Information", "compress"]
