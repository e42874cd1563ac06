"""scikit-learn gives on a mesh what it gives on one device, and leaves the samples spread."""

import functools
import warnings

import numpy as np
import pytest
from sklearn import clone, config_context, metrics, model_selection, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import (
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    RidgeClassifier,
    RidgeCV,
)
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import tensorwire as tw
from tests.mesh.checks import moved

ROWS, COLUMNS = 4000, 16
ESTIMATORS = [
    PCA(3, svd_solver="full"),
    PCA(0.9, svd_solver="covariance_eigh", whiten=True),
    PCA(3, svd_solver="randomized", power_iteration_normalizer="QR", random_state=0),
    Ridge(solver="svd"),
    RidgeCV(),
    RidgeClassifier(solver="svd"),
    LogisticRegression(max_iter=5),
    PoissonRegressor(max_iter=5),
    LinearDiscriminantAnalysis(),
    GaussianNB(),
    GaussianMixture(2, init_params="random", max_iter=3, random_state=0),
    GaussianMixture(
        2, init_params="random_from_data", covariance_type="diag", max_iter=3, random_state=0
    ),
    Nystroem(n_components=10, random_state=0),
    CalibratedClassifierCV(LinearDiscriminantAnalysis(), method="temperature", cv=2),
    GridSearchCV(Ridge(solver="svd"), {"alpha": [0.1, 1e4]}, cv=2, error_score="raise"),
    make_pipeline(preprocessing.StandardScaler(), PCA(4), LinearDiscriminantAnalysis()),
    preprocessing.Binarizer(),
    preprocessing.MaxAbsScaler(),
    preprocessing.MinMaxScaler(),
    preprocessing.Normalizer(),
    preprocessing.PolynomialFeatures(),
    preprocessing.StandardScaler(),
]
FUNCTIONS = """
model_selection.train_test_split(x, y, random_state=0)
model_selection.train_test_split(x, y, random_state=0, stratify=y)
model_selection.cross_val_score(Ridge(solver="svd"), x, y, cv=3, error_score="raise")
preprocessing.LabelEncoder().fit_transform(y * 7)
preprocessing.label_binarize(y, classes=[0, 1, 2])
metrics.accuracy_score(y, x[:, :3].argmax(1))
metrics.confusion_matrix(y, x[:, :3].argmax(1))
metrics.f1_score(y, x[:, :3].argmax(1), average=None)
metrics.log_loss(y == 1, 1 / (1 + abs(x[:, 0])))
metrics.roc_curve(y == 1, x[:, 1])
metrics.average_precision_score(y == 1, x[:, 1])
metrics.r2_score(x[:, :4], x[:, 4:8], multioutput="raw_values")
metrics.median_absolute_error(x[:, :8], x[:, 8:])
metrics.pairwise.euclidean_distances(x, x[:5])
metrics.pairwise.rbf_kernel(x, x[:5])
metrics.pairwise.cosine_similarity(x, x[:5])
metrics.pairwise_distances_argmin(x, x[:5])
metrics.calinski_harabasz_score(x, y)
metrics.davies_bouldin_score(x, y)
""".strip().splitlines()


def outcome(work, device):
    """Returns the arrays that `work(x, y)` gives, and what it moved."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=ROWS)
    x = rng.normal(size=(ROWS, COLUMNS)) * np.linspace(2, 0.5, COLUMNS) + np.eye(COLUMNS)[y]
    tensors, results = [tw.asarray(a, device=device) for a in (x, y)], []
    with config_context(array_api_dispatch=True), warnings.catch_warnings(action="ignore"):
        changes = moved(lambda: results.append(work(*tensors)))
    parts = results[0] if isinstance(results[0], list | tuple) else results
    assert all(part.device == device for part in parts if isinstance(part, tw.Tensor))
    return [np.asarray(part) for part in parts], changes


def fitted_results(estimator, x, y):
    fitted = clone(estimator).fit(x, y)
    names = ("transform", "predict", "predict_proba")
    return [getattr(fitted, name)(x) for name in names if hasattr(fitted, name)]


def compared(work, mesh):
    (got, changes), (want, _) = outcome(work, mesh), outcome(work, mesh._members[0])
    for pair in zip(got, want, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-6, atol=1e-8, strict=True)
    return changes


def check(work, mesh):
    changes = compared(work, mesh)
    # To bring the samples to one worker would move half of them, or more.
    assert changes.get("gather", 0) + changes.get("all_gather", 0) < 0.4 * ROWS * COLUMNS * 8


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)
def test_an_estimator(estimator, line):
    check(functools.partial(fitted_results, estimator), line)


@pytest.mark.parametrize("estimator", ESTIMATORS[:4], ids=lambda e: type(e).__name__)
def test_samples_that_are_split_both_ways(estimator, grid):
    def work(x, y):
        return fitted_results(estimator, tw.shard(x, grid.axis_names) if x.device == grid else x, y)

    compared(work, grid)


@pytest.mark.parametrize("call", FUNCTIONS)
def test_a_function(call, line):
    names = {"metrics": metrics, "model_selection": model_selection}
    check(lambda x, y: eval(call, globals(), names | {"x": x, "y": y}), line)


def test_medians_and_counts_are_not_downloaded(line):
    def work(x, y):
        with tw.no_downloads():
            error = metrics.median_absolute_error(x[:, 0], x[:, 1])
            return error, metrics.f1_score(y, x[:, :3].argmax(1), average=None)

    check(work, line)
