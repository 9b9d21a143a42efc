"""The laws that NumPyro lacks."""

from .complex_normal import ComplexNormal

__all__ = ["ComplexNormal"]
