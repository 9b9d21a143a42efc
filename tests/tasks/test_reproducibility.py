import hashlib
import os
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from tests.tasks.routes import ROUTES, assert_same, planned

ran = cache(lambda route: planned(route).run(seed=5))


def digest(result):
    arrays = (np.ascontiguousarray(each).tobytes() for each in result.draws.values())
    return hashlib.sha256(b"".join(arrays)).hexdigest() + result.record.model_fingerprint


@pytest.mark.parametrize("route", ROUTES)
def test_draws_depend_on_the_seed_and_not_on_threads_or_the_number_of_chains(route, monkeypatch):
    result = ran(route)
    assert not np.array_equal(*next(iter(result.draws.values()))[:2])
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    assert_same(result.plan.run(seed=5), result)
    monkeypatch.setattr(os, "cpu_count", lambda: 7)
    few, many = (planned(route, chains=chains, draws=2000).run(seed=6) for chains in (2, 8))
    assert few.record.events == many.record.events
    assert not any("again" in event for event in few.record.events)
    np.testing.assert_equal(dict(few.draws), {name: x[:2] for name, x in many.draws.items()})


def test_another_process_with_another_hash_seed_that_used_jax_and_arviz_first_gets_the_same_draws():
    code = (
        "import warnings; warnings.simplefilter('ignore', FutureWarning)\n"
        "import arviz, jax.numpy as jnp; jnp.ones(2).sum()\n"
        "from tests.tasks.test_reproducibility import *\n"
        "for route in ROUTES: print(digest(ran(route)))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "123", "OPENBLAS_NUM_THREADS": "1"}
    other = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=environment
    )
    assert (other.stdout.split(), other.stderr) == ([digest(ran(route)) for route in ROUTES], "")
