"""Time and peak memory of 200 refits, and of a regression streamed from 10,000,000 rows."""

import resource
import time

import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import sample

import bayesplan as bp
from benchmarks import datasets
from benchmarks.workloads import WORKLOADS

BATCHES, ROWS, COLUMNS = 100, 100_000, 10


def peak() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:,.0f} MB"


def refits() -> None:
    plan = bp.compile(bp.from_numpyro(WORKLOADS["eight_schools"]()))
    effect, error = datasets.eight_schools()
    rng, seconds = np.random.default_rng(0), []
    for count in range(1, 201):
        began = time.perf_counter()
        plan.run(data={"y": rng.normal(effect, error)})
        seconds.append(time.perf_counter() - began)
        if count in (20, 200):
            print(f"{count} refits: median {np.median(seconds):.3f} s, peak {peak()}")


def priors() -> tuple:
    beta = sample("beta", dist.Normal(0.0, 10.0).expand([COLUMNS]))
    return beta, sample("sigma", dist.HalfNormal(5.0))


def regression(x: np.ndarray, y: np.ndarray) -> None:
    beta, sigma = priors()
    sample("y", dist.Normal(x @ beta, sigma), obs=y)


def batch(seed: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROWS, COLUMNS))
    return {"x": x, "y": rng.normal(x @ np.arange(COLUMNS), 2.0)}


def stream() -> None:
    began, graph = time.perf_counter(), bp.from_numpyro(regression, **batch(0))
    term = bp.compress(graph, ["beta", "sigma"], map(batch, range(BATCHES)))
    later = bp.from_numpyro(lambda: numpyro.factor("past", term.log_density(*priors())))
    print(bp.compile(later).run().summary())
    print(f"{BATCHES * ROWS:,} rows: {time.perf_counter() - began:.1f} s, peak {peak()}")


if __name__ == "__main__":
    refits()
    stream()
