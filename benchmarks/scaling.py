"""Time bayesplan at two sizes of each case, to see how its time and memory grow."""

from argparse import ArgumentParser

from rich.console import Console

from benchmarks.cases import CASES
from benchmarks.engines import SUBJECT
from benchmarks.options import parse
from benchmarks.records import Job, Run
from benchmarks.report import WIDTH, number, table
from benchmarks.worker import measure


def figures(run: Run) -> tuple[float, ...]:
    return run.seconds, run.compile_free_seconds, run.peak_bytes / 1e6, run.draw_bytes / 1e6


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    options = parse(parser, "case", CASES)
    made = table("Scaling", "case", "size", "seconds", "compilation-free", "peak MB", "draws MB")
    for name in options.names:
        sizes = CASES[name].small, CASES[name].large
        runs = [measure(Job(SUBJECT, name, options.seed, options.cap, size)) for size in sizes]
        for size, run in zip(sizes, runs, strict=True):
            cells = [run.failure] if run.failure else map(number, figures(run))
            made.add_row(name, f"{size:,}", *cells)
        if not any(run.failure for run in runs):
            pairs = sizes, *zip(*map(figures, runs), strict=True)
            made.add_row("ratio", *(f"{number(large / small)}x" for small, large in pairs))
        made.add_section()
    Console(width=WIDTH, markup=False).print(made)


if __name__ == "__main__":
    main()
