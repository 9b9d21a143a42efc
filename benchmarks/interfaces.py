"""Seconds for every task, check, report and export, on a small and a large model of each family."""

import io
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import arviz  # noqa: F401  (so that its import is not timed)
import matplotlib.pyplot as plt
import numpy as np
from rich.console import Console

import bayesplan as bp
from benchmarks.families import FAMILIES, NUMPYRO, Model

Call = tuple[str, Callable[[], Any]]


def calls(model: Model, size: int, front_end: str, folder: Path, done: dict) -> Iterator[Call]:
    """`done` holds what each earlier call gave."""
    tracer, api = (bp.trace, bp) if front_end == "native" else (bp.from_numpyro, NUMPYRO)
    yield "trace", partial(tracer, lambda: model(api, size, np.random.default_rng(0)))
    yield "compile", partial(bp.compile, done["trace"])
    yield "run", done["compile"].run
    fit = done["run"]
    yield "summary", lambda: dict(fit.summary())
    yield "audit", partial(bp.audit, fit, Console(file=io.StringIO()))
    yield "plot", lambda: plt.close(fit.plan.plot().figure)
    yield "arviz", fit.to_arviz
    yield "save", partial(fit.save, folder / "fit")
    yield "load", partial(bp.load, folder / "fit")
    for name, task in {
        "mode": bp.PointEstimateTask(estimate="marginal_mode"),
        "evidence": bp.EvidenceTask(),
        "predict": bp.PredictiveTask(posterior=fit),
        "simulate": bp.SimulationTask(),
    }.items():
        yield name, lambda task=task: bp.compile(fit.graph, task).run()
    yield "check", partial(bp.check, fit)


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES), metavar="family")
    parser.add_argument("--front-end", choices=["numpyro", "native"], default="numpyro")
    options, began = parser.parse_args(), time.perf_counter()
    subprocess.run([sys.executable, "-c", "import bayesplan"], check=True)
    print(f"import bayesplan: {time.perf_counter() - began:.1f} s")
    for family in options.families:
        model, *sizes = FAMILIES[family]
        for size in sizes:
            done: dict[str, Any] = {}
            print(f"{family} {size:,}:", end="")
            with tempfile.TemporaryDirectory() as folder:
                for name, call in calls(model, size, options.front_end, Path(folder), done):
                    began = time.perf_counter()
                    done[name] = call()
                    refused = " (refused)" * isinstance(done[name], bp.Refusal)
                    print(f" {name} {time.perf_counter() - began:.2f}{refused}", end="", flush=True)
            print()


if __name__ == "__main__":
    main()
