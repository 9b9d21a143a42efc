"""Simulated models that grow along one axis, for `python -m benchmarks.scaling`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpyro.distributions as dist
from numpyro import sample

from benchmarks.workloads import (
    Model,
    group_effect,
    local_level_model,
    mixture_model,
    nested_model,
    regimes_model,
)


class Case(NamedTuple):
    build: Callable[[int], Model]
    small: int
    large: int


def rows(size: int) -> Model:
    """More pupils in the same 2,410 schools and 131 areas."""
    schools, areas, rng = 2_410, 131, np.random.default_rng(3)
    effect = rng.normal(0.0, 1.1, schools) + rng.normal(0.0, 0.3, areas)[np.arange(schools) % areas]
    school = rng.integers(schools, size=size)
    design = np.column_stack([np.ones(size), rng.normal(size=size), rng.integers(2, size=size)])
    score = rng.normal(design @ [6.0, 2.5, -0.7] + effect[school], 2.2)
    groups = {"school": (school, schools), "area": (school % areas, areas)}
    return nested_model(design, groups, score)


def groups(size: int) -> Model:
    """More random intercepts, with 10 rows each."""
    group, rng = np.repeat(np.arange(size), 10), np.random.default_rng(4)
    value = rng.normal(1.0 + rng.normal(0.0, 0.5, size)[group], 1.0)

    def model() -> None:
        mean = sample("intercept", dist.Normal(0.0, 10.0)) + group_effect("group", size)[group]
        sample("y", dist.Normal(mean, sample("sigma", dist.HalfNormal(2.0))), obs=value)

    return model


def steps(size: int) -> Model:
    """A longer local level."""
    rng = np.random.default_rng(5)
    return local_level_model(rng.normal(1.0 + rng.normal(0.0, 0.02, size).cumsum(), 0.3))


def mixture(size: int) -> Model:
    """More rows, each with its own assignment to one of two components."""
    rng = np.random.default_rng(6)
    return mixture_model(rng.normal(np.where(rng.random(size) < 0.36, -1.2, 0.7), 0.43))


def states(size: int) -> Model:
    """A longer two-state hidden Markov chain."""
    rng = np.random.default_rng(7)
    state = (rng.random(size) < 0.02).cumsum() % 2
    return regimes_model(rng.normal(0.0, 0.6 + 0.7 * state))


CASES = {
    "rows": Case(rows, 100_000, 1_000_000),
    "groups": Case(groups, 5_000, 50_000),
    "steps": Case(steps, 5_000, 50_000),
    "mixture": Case(mixture, 10_000, 100_000),
    "states": Case(states, 10_000, 100_000),
}
