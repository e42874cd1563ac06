"""Runs scikit-learn's PCA on files that no one worker could hold, and checks it against NumPy.

python examples/pca.py ['DATA/part-*.npy'] [--components K] [--memory-limit SIZE]
"""

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # before SciPy is imported

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import sklearn
from sklearn.decomposition import PCA

import tensorwire as tw

WORKERS = 4
TOLERANCE = 1e-6


def write_samples(folder: Path) -> Path:
    """Writes 192 MB of synthetic rows, which vary most in five directions."""
    rng = np.random.default_rng(0)
    directions = np.linalg.qr(rng.normal(size=(48, 5))).Q * [9, 7, 5, 3, 2]
    for part in range(10):
        rows = rng.normal(size=(50_000, 5)) @ directions.T + rng.random((50_000, 48))
        np.save(folder / f"part-{part}.npy", rows)
    return folder / "part-*.npy"


def fit_on_workers(files: Path, count: int, memory_limit: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns the components and their variances."""
    with tw.LocalCluster(WORKERS, memory_limit=memory_limit, data_dir=files.parent) as cluster:
        start = time.perf_counter()
        x = tw.read(files.name, device=cluster.mesh)  # each worker reads its share
        x = x.astype(tw.float64, copy=False)
        with sklearn.config_context(array_api_dispatch=True):
            pca = PCA(count, svd_solver="covariance_eigh").fit(x)
        fitted = pca.components_.numpy(), pca.explained_variance_.numpy()

        print(f"{x.shape[0]:,} x {x.shape[1]} values, {x.nbytes / 2**20:.0f} MiB, ", end="")
        print(f"read and fitted in {time.perf_counter() - start:.2f} s")
        print(cluster)
        return fitted


def covariance_of(files: Path) -> np.ndarray:
    """Computes it with NumPy, a file at a time."""
    parts = [np.load(path, mmap_mode="r") for path in files.parent.glob(files.name)]
    rows = sum(map(len, parts))
    mean = sum(part.sum(axis=0, dtype=float) for part in parts) / rows
    return sum(centred.T @ centred for centred in (part - mean for part in parts)) / (rows - 1)


def largest_error(covariance: np.ndarray, components: np.ndarray, variances: np.ndarray) -> float:
    """Compares in a way that does not depend on signs or on ties."""
    expected = np.linalg.eigvalsh(covariance)[::-1][: len(variances)]
    errors = (
        (variances - expected) / (expected[0] or 1),
        (covariance @ components.T - components.T * expected) / (expected[0] or 1),
        components @ components.T - np.eye(len(variances)),
    )
    return max(np.abs(error).max() for error in errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="?", type=Path, help="a .npy matrix, or a pattern of them")
    parser.add_argument("--components", type=int, default=3, metavar="K")
    parser.add_argument("--memory-limit", default="128MiB", metavar="SIZE", help="of each worker")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        files = options.files.absolute() if options.files else write_samples(Path(folder))
        try:
            components, variances = fit_on_workers(files, options.components, options.memory_limit)
        except (tw.errors.Error, ValueError) as error:
            sys.exit(str(error))
        error = largest_error(covariance_of(files), components, variances)

    print("variances:", np.array2string(variances, precision=3))
    print(f"largest error against NumPy: {error:.1e}")
    if not error <= TOLERANCE:
        sys.exit(f"the error is over {TOLERANCE}")


if __name__ == "__main__":
    main()
