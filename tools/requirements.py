"""Prints what it takes to build and run the package: `python -m tools.requirements [EXTRA...]`."""

import argparse
import re
import tomllib
from pathlib import Path


def main() -> None:
    """Prints one requirement on each line."""
    parser = argparse.ArgumentParser(prog="python -m tools.requirements", description=__doc__)
    parser.add_argument("extras", nargs="*")
    parser.add_argument("--lowest", action="store_true", help="pin each to its lower bound")
    options = parser.parse_args()
    config = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    requirements = config["build-system"]["requires"] + config["project"]["dependencies"]
    for extra in options.extras:
        requirements += config["project"]["optional-dependencies"][extra]
    for requirement in requirements:
        print(re.sub(r">=([0-9.]+)", r"==\1", requirement) if options.lowest else requirement)


if __name__ == "__main__":
    main()
