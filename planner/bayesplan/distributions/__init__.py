"""The laws that NumPyro lacks."""
