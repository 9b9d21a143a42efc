"""The samplers under test.

An engine imports its library and loads the data, then returns the function to be timed.
Imports are local so that a process holds one library, and so that each is optional.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

import jax
import numpy as np
import numpyro
from numpyro.infer import MCMC, NUTS

from benchmarks.cases import CASES
from benchmarks.records import CHAINS, DRAWS, SKIPPED, Job
from benchmarks.workloads import WORKLOADS, Model

COMPILE_EVENTS = (
    "/jax/core/compile/jaxpr_to_mlir_module_duration",
    "/jax/core/compile/backend_compile_duration",
)


class NoDraws(Exception):
    """The engine has no answer; the message is the reason to show."""


class Fit(NamedTuple):
    draws: dict[str, np.ndarray]
    phases: dict[str, float]
    compile_seconds: float
    divergences: int | None


class CompileClock:
    """Wall time that JAX spends lowering and compiling from now on."""

    def __init__(self) -> None:
        self.spans: list[tuple[float, float]] = []
        jax.monitoring.register_event_duration_secs_listener(self.listen)

    def listen(self, event: str, duration_secs: float, **_: object) -> None:
        if event in COMPILE_EVENTS:
            now = time.perf_counter()
            self.spans.append((now - duration_secs, now))

    def seconds(self) -> float:
        # Spans can nest or come from several threads, so take their union.
        total, reached = 0.0, -np.inf
        for start, end in sorted(self.spans):
            total += max(0.0, end - max(start, reached))
            reached = max(reached, end)
        return total


@contextmanager
def phase(phases: dict[str, float], name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    phases[name] = time.perf_counter() - start


def load(job: Job) -> Model:
    return WORKLOADS[job.workload]() if job.size is None else CASES[job.workload].build(job.size)


def bayesplan_engine(job: Job) -> Callable[[], Fit]:
    import bayesplan as bp

    model = load(job)

    def fit() -> Fit:
        phases, clock = {}, CompileClock()
        with phase(phases, "trace"):
            graph = bp.from_numpyro(model)
        with phase(phases, "plan"):
            plan = bp.compile(graph)
        try:
            result = plan.run(seed=job.seed)
        except bp.ConvergenceError as error:
            raise NoDraws("not converged") from error
        if not result:
            raise NoDraws(f"refused: {result.premise}")
        phases |= result.record.seconds
        with phase(phases, "fetch"):
            draws = {name: np.asarray(result.draws[name]) for name in graph.latents}
        return Fit(draws, phases, clock.seconds(), getattr(result.record, "divergences", None))

    return fit


def numpyro_engine(job: Job, *, fused: bool = True) -> Callable[[], Fit]:
    if not fused:  # under JAX 0.12 that fusion fills the memory on the larger models
        os.environ["XLA_FLAGS"] = "--xla_cpu_experimental_ynn_fusion_type="
    numpyro.set_host_device_count(CHAINS)
    model = load(job)
    if find_spec("funsor"):
        import_module("numpyro.contrib.funsor")  # else enumeration imports it on the clock

    def fit() -> Fit:
        clock, start = CompileClock(), time.perf_counter()
        mcmc = MCMC(
            NUTS(model), num_warmup=1000, num_samples=DRAWS, num_chains=CHAINS, progress_bar=False
        )
        mcmc.run(jax.random.key(job.seed))
        samples = mcmc.get_samples(group_by_chain=True)
        draws = {name: np.asarray(samples[name]) for name in mcmc.last_state.z}
        divergences = int(np.asarray(mcmc.get_extra_fields(True)["diverging"]).sum())
        compiling = clock.seconds()
        phases = {"compile": compiling, "sample": time.perf_counter() - start - compiling}
        return Fit(draws, phases, compiling, divergences)

    return fit


def nutpie_engine(job: Job, adaptation: str) -> Callable[[], Fit]:
    if not (find_spec("nutpie") and find_spec("pymc")):
        raise NoDraws(SKIPPED)
    import nutpie

    from benchmarks import twins

    if job.workload not in twins.TWINS:
        raise NoDraws(SKIPPED)
    import_module("pytensor.link.numba.dispatch")  # else compilation imports it on the clock
    model, latents = twins.build(job.workload)

    def fit() -> Fit:
        phases = {}
        with phase(phases, "compile"):
            compiled = nutpie.compile_pymc_model(model)
        with phase(phases, "sample"):
            trace = nutpie.sample(
                compiled,
                draws=DRAWS,
                chains=CHAINS,
                seed=job.seed,
                adaptation=adaptation,
                save_warmup=False,
                progress_bar=False,
            )
            draws = {name: trace.posterior[name].to_numpy() for name in latents}
        return Fit(draws, phases, phases["compile"], int(trace.sample_stats["diverging"].sum()))

    return fit


SUBJECT = "bayesplan"
ENGINES: dict[str, Callable[[Job], Callable[[], Fit]]] = {
    SUBJECT: bayesplan_engine,
    "numpyro": numpyro_engine,
    "numpyro-unfused": partial(numpyro_engine, fused=False),
    "nutpie": partial(nutpie_engine, adaptation="diag"),
    "nutpie-lowrank": partial(nutpie_engine, adaptation="low_rank"),
}

QUICK: dict[str, tuple[tuple[str, ...], float]] = {
    "eight_schools": (("numpyro", "nutpie"), 100),
    "sleepstudy": (("numpyro",), 100),
    "diamonds": (("nutpie-lowrank",), 100),
    "chem97": (("nutpie",), 150),
    "insteval": (("nutpie",), 200),
    "treering": (("nutpie-lowrank",), 100),
    "mcycle_gp": (("nutpie-lowrank",), 100),
    "sky_map": (("numpyro-unfused",), 300),
    "calibration": (("nutpie",), 100),
    "grouseticks": (("numpyro", "nutpie"), 100),
    "verbagg": (("numpyro",), 150),
    "conversion_rates": (("nutpie",), 100),
    "faithful_mixture": (("numpyro",), 100),
    "sp500_regimes": (("numpyro",), 100),
    "sp500_garch": (("numpyro",), 100),
}
"""The peers expected to be fastest on each workload, and a cap in seconds."""
