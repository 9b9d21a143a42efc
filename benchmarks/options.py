"""Command-line options common to both benchmarks."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from math import inf


def parse(parser: ArgumentParser, noun: str, known: Collection[str]) -> Namespace:
    """Add the shared options and parse; `names` is what to run."""
    parser.add_argument("names", nargs="*", metavar=noun.upper(), help=", ".join(known))
    parser.add_argument(
        "--cap", type=float, default=300.0, metavar="SECONDS", help="for each run (default 300)"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"unknown {noun} {unknown[0]!r}; choose from {', '.join(known)}")
    if not 0 < options.cap < inf:
        parser.error("--cap must be a positive number of seconds")
    options.names = options.names or list(known)
    return options
