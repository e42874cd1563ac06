"""Finds a data set's top principal components on two workers, and checks them against NumPy.

python examples/pca.py [DATA.npy] [--components K] [--on-workers]
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import tensorwire as tw

TOLERANCE = 1e-6
STEPS_PER_CHECK = 20
MAX_CHECKS = 500


def load(path: Path | None) -> NDArray[np.generic]:
    """Returns the named matrix, mapped and not read, or scikit-learn's digits."""
    if path is None:
        from sklearn.datasets import load_digits

        return np.asarray(load_digits().data)
    try:
        data = np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        sys.exit(f"cannot read {path} as a .npy file: {error}")
    if not isinstance(data, np.ndarray) or data.ndim != 2 or data.dtype.kind not in "biuf":
        sys.exit(f"{path} must hold one matrix of real numbers, with a row for each sample")
    if len(data) < 2 or not data.size:
        sys.exit(f"{path} must have at least two rows and a column, not shape {data.shape}")
    return data


def principal_components(halves: list[tw.Tensor], count: int) -> tuple[tw.Tensor, tw.Tensor]:
    """Returns the components, as columns, and their variances, by block power iteration."""
    rows, columns = sum(map(len, halves)), halves[0].shape[1]
    first, second = (half.device for half in halves)
    mean = (tw.sum(halves[0], axis=0) + tw.sum(halves[1], axis=0)) / rows
    if not tw.all(tw.isfinite(mean)):
        sys.exit("the data holds NaN or infinite values")
    top, bottom = (half - mean for half in halves)  # each stays where its rows are

    @tw.function
    def covariance_times(basis: tw.Tensor) -> tw.Tensor:
        with tw.device(second):
            other = bottom.T @ (bottom @ basis)
        with tw.device(first):
            return (top.T @ (top @ basis) + other) / (rows - 1)

    # A few spare directions make the wanted ones converge much sooner.
    basis = tw.random.normal((columns, min(count + 8, columns)), key=0, device=first)
    for _ in range(MAX_CHECKS):
        for _ in range(STEPS_PER_CHECK):
            basis = tw.linalg.qr(covariance_times(basis)).Q
        image = covariance_times(basis)
        variances, rotation = tw.linalg.eigh(basis.T @ image)
        variances, rotation = variances[::-1][:count], rotation[:, ::-1][:, :count]
        residual = image @ rotation - basis @ rotation * variances
        if tw.max(tw.abs(residual)) <= variances[0] * TOLERANCE / 1000:  # the only wait
            break
    return basis @ rotation, variances


def error_against_numpy(
    data: NDArray[np.generic], components: NDArray[np.float64], variances: NDArray[np.float64]
) -> float:
    """Returns the largest error, in a way that does not depend on signs or on ties."""
    covariance = np.atleast_2d(np.cov(np.asarray(data, np.float64), rowvar=False))
    expected = np.linalg.eigvalsh(covariance)[::-1][: len(variances)]
    scale = expected[0] or 1.0
    errors = (
        (variances - expected) / scale,
        (covariance @ components - components * expected) / scale,
        components.T @ components - np.eye(len(variances)),
    )
    return max(float(np.abs(error).max()) for error in errors)


def main() -> None:
    parser = argparse.ArgumentParser(description="Principal components on two workers.")
    parser.add_argument("data", nargs="?", type=Path, help="a .npy matrix (default: the digits)")
    parser.add_argument("--components", type=int, default=5, metavar="K")
    parser.add_argument(
        "--on-workers", action="store_true", help="let each worker read its rows from the file"
    )
    args = parser.parse_args()
    if args.components < 1 or (args.on_workers and args.data is None):
        parser.error("--components must be at least 1, and --on-workers needs a file")
    data = load(args.data)
    count, middle = min(args.components, data.shape[1]), len(data) // 2
    file = args.data.resolve() if args.on_workers else None

    with tw.LocalCluster(workers=2, data_dir=file and file.parent) as cluster:
        start = time.perf_counter()
        halves = []
        for device, rows in zip(cluster.devices, (slice(middle), slice(middle, None)), strict=True):
            half = tw.read(file.name, device=device, rows=rows) if file else data[rows]
            halves.append(tw.asarray(half, dtype=tw.float64, device=device))
        components, variances = (x.numpy() for x in principal_components(halves, count))
        seconds = time.perf_counter() - start
        workers = cluster.stats()

    error = error_against_numpy(data, components, variances)
    print(f"{count} components of {data.shape[0]} x {data.shape[1]} values in {seconds:.3f} s")
    print("variances:", np.array2string(variances, precision=3))
    print(f"largest error against NumPy: {error:.1e}")
    for worker in workers:
        print(
            f"{worker['task']}: ran {worker['ops_run']} ops, "
            f"received {worker['bytes_received']:,} bytes, sent {worker['bytes_sent']:,}"
        )
    if not error <= TOLERANCE:
        sys.exit(f"the error is over {TOLERANCE}")


if __name__ == "__main__":
    main()
