"""The long run: `python -m tests.generated --models 5000`. It goes on past a failure."""

import argparse
import sys
import time
import traceback
from collections import Counter

import jax

from tests.generated.checks import check
from tests.generated.strategies import AIMS, THEMES, replayed, sampled

BATCH = 25
TRACE_EVERY, COMPILE_EVERY = 3, 49


def generated(first_seed):
    """Distinct models without end, a theme at a time in turn."""
    seen = set()
    for number in range(first_seed * 1000, sys.maxsize):
        for row in zip(*(sampled(theme, number, BATCH) for theme in THEMES)):
            for model in row:
                if (structure := repr(list(model.sites.values()))) not in seen:
                    seen.add(structure)
                    yield model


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
            tally.update(
                check(model, tracing=count % TRACE_EVERY == 0, compiling=count % COMPILE_EVERY == 0)
            )
        except Exception:
            tally["failed"] += 1
            print(f"FAILED {model}\n{traceback.format_exc(-3)}", flush=True)
        if count % 100 == 0:
            jax.clear_caches()
            seconds = time.process_time() - start
            print(f"{count} models, {tally['failed']} failed, {seconds:.0f} CPU s", flush=True)
    for name in sorted(tally):
        print(f"{tally[name]:6} {name}")
    if rare := [aim for aim in AIMS.values() if tally[aim] < options.models // 400]:
        print(f"Too few plans made use of {rare}.")
    return 1 if tally["failed"] or rare else 0


if __name__ == "__main__":
    sys.exit(main())
