"""Fits an unchanged scikit-learn pipeline on a mesh, and compares it with a fit on NumPy arrays.

python examples/scikit_learn.py
"""

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # before SciPy is imported

import numpy as np
import sklearn
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tensorwire as tw


def main() -> None:
    arrays = train_test_split(*load_digits(return_X_y=True), random_state=0)
    model = make_pipeline(StandardScaler(), PCA(40), LinearDiscriminantAnalysis())
    expected = sklearn.clone(model).fit(arrays[0], arrays[2]).predict(arrays[1])

    with tw.LocalCluster(workers=2) as cluster, sklearn.config_context(array_api_dispatch=True):
        x_train, x_test, y_train, y_test = (tw.asarray(a, device=cluster.mesh) for a in arrays)
        model.fit(x_train, y_train)
        print(f"accuracy {model.score(x_test, y_test):.3f}")

        for stats in cluster.stats():
            print(
                "{task} ran {ops_run} ops and sent back {bytes_to_client:,} bytes".format(**stats)
            )
        same = int(np.sum(model.predict(x_test) == expected))
        print(f"{same} of {len(expected)} predictions are the same as with NumPy")


if __name__ == "__main__":
    main()
