"""Builds the native parts in place: `python -m tools.native`."""

import argparse
import sys

from tools.native.build import PACKAGE, build
from tools.native.toolchain import BuildError, go_environment


def main() -> None:
    """Runs the build, or answers the Makefile's question about Go's settings."""
    parser = argparse.ArgumentParser(prog="python -m tools.native", description=__doc__)
    for name in ("GOEXPERIMENT", "GOTOOLCHAIN"):
        parser.add_argument(
            f"--{name.lower()}",
            dest="setting",
            action="store_const",
            const=name,
            help=f"print the {name} of the build and exit",
        )
    try:
        if setting := parser.parse_args().setting:
            print(go_environment()[setting])
        else:
            build(PACKAGE, strip=False)
    except BuildError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
