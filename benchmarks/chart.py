"""The ratios of `python -m benchmarks --json FILE` as a chart."""

import json
from argparse import ArgumentParser
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks.report import times


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("image", type=Path)
    options = parser.parse_args()
    verdicts = json.loads(options.figures.read_text())["verdicts"]
    rated = sorted((k for k, v in verdicts.items() if v["cold"]), key=lambda k: verdicts[k]["cold"])
    axes = plt.subplots(figsize=(7, 4.5), layout="constrained")[1]
    bars = axes.barh(rated, [verdicts[k]["cold"] - 1 for k in rated], left=1, color="#3b7ea1")
    labels = [times(verdicts[k]["cold"], verdicts[k]["lower_bound"], False) for k in rated]
    axes.bar_label(bars, labels, padding=3)
    axes.set(xscale="log", xlabel="effective draws per second, over the better peer's")
    axes.xaxis.set_major_formatter("{x:,.0f}x")
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.savefig(options.image, dpi=110)


if __name__ == "__main__":
    main()
