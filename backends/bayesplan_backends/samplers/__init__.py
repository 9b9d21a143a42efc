"""Samplers for an unconstrained density on a vector."""
