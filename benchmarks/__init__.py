"""Speed of bayesplan against NumPyro and nutpie: `python -m benchmarks --help`."""
