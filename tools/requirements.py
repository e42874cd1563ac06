"""Prints what it takes to build and run the package: `python -m tools.requirements [EXTRA...]`."""

import sys
import tomllib
from pathlib import Path


def main() -> None:
    """Prints one requirement on each line."""
    config = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    requirements = config["build-system"]["requires"] + config["project"]["dependencies"]
    for extra in sys.argv[1:]:
        requirements += config["project"]["optional-dependencies"][extra]
    print(*requirements, sep="\n")


if __name__ == "__main__":
    main()
