"""Runs the named benchmarks, or all that `make bench` covers, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

# The harness is no benchmark, and the others have make targets of their own.
LEFT_OUT = {"harness", "peers", "growth", "scale", "models", "gpu", "npbench"}


def main() -> int:
    folder = Path(__file__).parent
    names = sys.argv[1:] or sorted({path.stem for path in folder.glob("[!_]*.py")} - LEFT_OUT)
    failed = []
    for name in names:
        print(f"\n== {name} ==", flush=True)
        command = [sys.executable, "-m", f"benchmarks.{name}"]
        if subprocess.run(command, cwd=folder.parent, check=False).returncode:
            failed.append(name)
    if failed:
        print(f"\nfailed: {', '.join(failed)}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
