"""The long run: `python -m tests.generated --models 5000`. It goes on past a failure."""

import argparse
import sys
import time
import traceback
from collections import Counter

import jax
from hypothesis import HealthCheck, Phase, given, seed, settings

from tests.generated.checks import check
from tests.generated.strategies import THEMES, models, replayed

BATCH = 200
COMPILE_EVERY = 25


def generated(first_seed):
    """Distinct models without end, a theme at a time in turn."""
    seen = set()
    for number in range(first_seed * 1000, sys.maxsize):
        for row in zip(*(_batch(theme, number) for theme in THEMES)):
            for model in row:
                if (structure := repr(list(model.sites.values()))) not in seen:
                    seen.add(structure)
                    yield model


def _batch(theme, number):
    found = []

    @seed(number)
    @settings(
        max_examples=BATCH,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(models(theme))
    def collect(model):
        found.append(model)

    collect()
    # Hypothesis follows each new model with close variants of it.
    return found[::4]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--replay", help="the choices that a failure printed")
    options = parser.parse_args()
    if options.replay:
        print(model := replayed(map(int, options.replay.split(","))))
        print(sorted(check(model, compiling=True)))
        return 0
    tally, start = Counter(), time.process_time()
    for count, model in zip(range(1, options.models + 1), generated(options.seed)):
        try:
            tally.update(check(model, compiling=count % COMPILE_EVERY == 0))
        except Exception:
            tally["failed"] += 1
            print(f"FAILED {model}\n{traceback.format_exc(-3)}", flush=True)
        if count % 100 == 0:
            jax.clear_caches()
            seconds = time.process_time() - start
            print(f"{count} models, {tally['failed']} failed, {seconds:.0f} CPU s", flush=True)
    for name in sorted(tally, key=str.strip):
        print(f"{tally[name]:6} {name}")
    return 1 if tally["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
