"""A seeded sample of the generated models. `python -m tests.generated` runs thousands."""

from collections import Counter

import numpy as np
import pytest

from bayesplan.routes.gaussian.elimination import Solution
from bayesplan.structure import rules
from tests.generated import formulas, strategies
from tests.generated.checks import check
from tests.generated.strategies import AIMS, THEMES, sampled

FEWEST, MOST = 4, 80


def some(theme):
    return (model for seed in range(MOST // FEWEST) for model in sampled(theme, seed, FEWEST))


@pytest.mark.parametrize("theme", THEMES)
def test_generated_models_equal_their_oracle_and_take_the_route_meant(theme):
    used = Counter()
    for count, model in enumerate(some(theme), 1):
        try:
            used.update(check(model, tracing=count % 4 == 2))
        except Exception as error:
            error.add_note(repr(model))
            raise
        if count >= FEWEST and used[AIMS[theme]]:
            return
    pytest.fail(f"no model made use of {AIMS[theme]!r}: {used}")


def is_caught(theme, complaint):
    for model in some(theme):
        try:
            check(model)
        except AssertionError as error:
            if complaint in str(error):
                return True
    return False


def test_a_dropped_log_determinant_is_caught(monkeypatch):
    """The self-check cannot see this one: it cancels between marginal and conditional."""
    monkeypatch.setattr(Solution, "log_width", property(lambda self: np.zeros(len(self.drop))))
    assert is_caught("field", "the gaussian marginal")


def test_a_route_that_the_self_check_drops_is_a_failure(monkeypatch):
    monkeypatch.setattr(Solution, "at", lambda self, white: self.in_block(self.mean + white))
    assert is_caught("field", "had to drop a route")


def test_a_false_proof_is_caught_where_no_probe_would_see_it(monkeypatch):
    far_floor = formulas.BENT["far_floor"]
    monkeypatch.setattr(strategies, "AFFINE", {"far_floor": lambda rng, n: far_floor})
    monkeypatch.setitem(rules._TABLE, "max", rules._TABLE["add"])
    assert is_caught("gaussian", "but are not affine")
