"""Proofs about a model's program, and the probes that confirm them."""

from .certificate import Certificate
from .degree import Degrees
from .quadratic import Product, Quadratic, Side

__all__ = ["Certificate", "Degrees", "Product", "Quadratic", "Side"]
