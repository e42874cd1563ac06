"""Builds the native parts in place: `python -m tools.native`."""

import argparse
import sys

from tools.native.build import PACKAGE, build
from tools.native.toolchain import BuildError, go_environment


def main() -> None:
    """Runs the build, or answers the Makefile's question about Go's settings."""
    parser = argparse.ArgumentParser(prog="python -m tools.native", description=__doc__)
    parser.add_argument(
        "--goexperiment", action="store_true", help="print the GOEXPERIMENT of the build and exit"
    )
    try:
        if parser.parse_args().goexperiment:
            print(go_environment()["GOEXPERIMENT"])
        else:
            build(PACKAGE, strip=False)
    except BuildError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
