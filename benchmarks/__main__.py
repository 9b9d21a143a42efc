"""Compare bayesplan with its peers by effective draws per second.

The score is the smallest bulk ESS of any element of a continuous latent, over the wall time from
model in hand to 4 x 1,000 draws as NumPy arrays, in a fresh process with cold caches.
"""

import json
import sys
from argparse import ArgumentParser
from pathlib import Path

from rich.console import Console

from benchmarks import report
from benchmarks.engines import ENGINES, QUICK, SUBJECT
from benchmarks.options import parse
from benchmarks.records import Job
from benchmarks.verdict import Verdict, judge
from benchmarks.worker import measure
from benchmarks.workloads import WORKLOADS


def figures(results: report.Results, verdicts: dict[str, Verdict]) -> dict[str, object]:
    runs = [
        {"workload": workload, "engine": engine}
        | {key: value for key, value in vars(run).items() if key != "moments"}
        for workload, by_engine in results.items()
        for engine, run in by_engine.items()
    ]
    return {"runs": runs, "verdicts": {name: vars(verdict) for name, verdict in verdicts.items()}}


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument(
        "--quick", action="store_true", help="only the likeliest peers, with own caps"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parse(parser, "workload", WORKLOADS)
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    results, verdicts = {}, {}
    for workload in options.names:
        runs = results[workload] = {}
        engines, cap = options.engines, options.cap
        if options.quick:
            engines, cap = (SUBJECT, *QUICK[workload][0]), QUICK[workload][1]
        for engine in engines:
            runs[engine] = measure(Job(engine, workload, options.seed, cap))
            print(f"{workload}, {engine}: {report.describe(runs[engine])}", file=sys.stderr)
        if SUBJECT in runs:
            peers = {engine: run for engine, run in runs.items() if engine != SUBJECT}
            verdicts[workload] = judge(runs[SUBJECT], peers, cap)
        if options.json:  # after each workload, so that an interrupted run keeps its figures
            saved = {"seed": options.seed} | figures(results, verdicts)
            options.json.write_text(json.dumps(saved, indent=2) + "\n")
    Console(width=report.WIDTH, markup=False).print(*report.tables(results, verdicts))


if __name__ == "__main__":
    main()
