"""The tables."""

from collections.abc import Iterator
from statistics import geometric_mean

from rich import box
from rich.table import Table

from benchmarks.engines import SUBJECT
from benchmarks.records import CHAINS, DRAWS, Run
from benchmarks.verdict import MIXED_RHAT, Verdict

WIDTH = 100
Results = dict[str, dict[str, Run]]  # by workload, then by engine
RATIO_NOTE = (
    "Each ratio is to the fastest peer that finished; the cold one is named. "
    f"A peer over the cap is allowed a ceiling: an ESS of {CHAINS * DRAWS:,} in the cap's time. "
    "≥: no peer finished, so the ratio is to that ceiling. "
    "?: a peer died, or the ceiling is above the best finished peer, so the ratio may be high. "
    "Check: the largest gap in a mean or sd, in Monte Carlo errors, and its limit; "
    f"unchecked if no peer reached R-hat {MIXED_RHAT}."
)


def table(title: str, *columns: str, note: str | None = None) -> Table:
    made = Table(title=title, caption=note, caption_justify="left", box=box.SIMPLE_HEAD)
    for position, column in enumerate(columns):
        made.add_column(column, justify="right" if position else "left", overflow="fold")
    return made


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def describe(run: Run) -> str:
    """One line of progress, with the figures that the tables leave out."""
    return run.failure or (
        f"{run.seconds:.1f} s, ESS {number(run.ess)}, R-hat {run.rhat:.3f}, "
        f"divergences {number(run.divergences)}, peak {number(run.peak_bytes / 1e6)} MB"
    )


def rates(results: Results, cold: bool) -> Table:
    title = f"ESS per second, {'cold' if cold else 'compilation-free'}"
    engines = dict.fromkeys(engine for runs in results.values() for engine in runs)
    made = table(title, "workload", *engines, note="* R-hat above 1.01")
    for workload, runs in results.items():
        cells = {
            k: r.failure or number(r.rate(cold)) + "*" * (r.rhat > 1.01) for k, r in runs.items()
        }
        made.add_row(workload, *(cells.get(engine, "") for engine in engines))
    return made


def times(ratio: float | None, lower_bound: bool, provisional: bool) -> str:
    return "-" if ratio is None else f"{'≥' * lower_bound}{number(ratio)}x{'?' * provisional}"


def mean_ratio(ratios: list[float | None], lower_bound: bool, provisional: bool) -> str:
    counted = [ratio for ratio in ratios if ratio is not None]
    mean = times(geometric_mean(counted) if counted else None, lower_bound, provisional)
    return f"{mean} ({len(counted)} of {len(ratios)})"


def ratios(verdicts: dict[str, Verdict]) -> Table:
    columns = "workload", "peer", "cold", "compilation-free", "check"
    made = table("bayesplan over the better peer", *columns, note=RATIO_NOTE)
    for workload, v in verdicts.items():
        cold = times(v.cold, v.lower_bound, v.provisional)
        made.add_row(workload, v.peer, cold, times(v.compile_free, False, v.provisional), v.check)
    made.add_section()
    every = verdicts.values()
    bounded, provisional = any(v.lower_bound for v in every), any(v.provisional for v in every)
    cold = mean_ratio([v.cold for v in every], bounded, provisional)
    free = mean_ratio([v.compile_free for v in every], False, provisional)
    made.add_row("geometric mean", "", cold, free, "")
    return made


def costs(results: Results) -> Table:
    columns = "workload", "seconds", "compiling", "by phase", "peak MB", "draws MB"
    made = table("Where bayesplan's time and memory go", *columns)
    for workload, runs in results.items():
        if not (run := runs[SUBJECT]).failure:
            made.add_row(
                workload,
                f"{run.seconds:.2f}",
                f"{run.seconds - run.compile_free_seconds:.2f}",
                ", ".join(f"{name} {seconds:.2f}" for name, seconds in run.phases.items()),
                number(run.peak_bytes / 1e6),
                number(run.draw_bytes / 1e6),
            )
    return made


def tables(results: Results, verdicts: dict[str, Verdict]) -> Iterator[Table]:
    yield rates(results, cold=True)
    yield rates(results, cold=False)
    if verdicts:
        yield ratios(verdicts)
        yield costs(results)
