"""`python -m bayesplan audit FILE`."""

import argparse

from . import audit, load


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bayesplan")
    commands = parser.add_subparsers(required=True, metavar="audit")
    command = commands.add_parser("audit", help="print the audit of a saved result")
    command.add_argument("file", help="what result.save wrote")
    command.add_argument("--to", metavar="OUT", help="write it to a .txt, .json or .html file")
    options = parser.parse_args()
    try:
        audit(load(options.file), to=options.to)
    except (ValueError, OSError) as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
