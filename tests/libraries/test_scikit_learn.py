"""scikit-learn's estimators and metrics on a worker's tensors, with `array_api_dispatch` on."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn import clone, config_context, metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import pairwise
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import (
    GridSearchCV,
    RandomizedSearchCV,
    cross_val_score,
    train_test_split,
)
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import LabelEncoder, StandardScaler
from sklearn.utils import all_estimators, get_tags
from sklearn.utils.estimator_checks import check_array_api_input

import tensorwire as tw

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def dispatching():
    return config_context(array_api_dispatch=True)


def assert_agrees(result, expected, worker):
    if isinstance(expected, tuple | list):
        for pair in zip(result, expected, strict=True):
            assert_agrees(*pair, worker)
        return
    if isinstance(expected, np.ndarray):
        assert result.device == worker
    tw.testing.assert_allclose(result, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("labels", ["sorted", "shuffled", "unrelated"])
@pytest.mark.parametrize(
    "estimator",
    [
        PCA(5, svd_solver="full"),
        Ridge(solver="svd"),
        LinearDiscriminantAnalysis(),
        StandardScaler(),
    ],
    ids=repr,
)
def test_fitting_on_a_worker_agrees_with_numpy(worker, downloaded, estimator, labels):
    x, y = make_classification(600, 12, n_informative=6, n_redundant=0, n_classes=4, random_state=0)
    y = np.array([30, -2, 7, 11])[y]
    if labels == "sorted":
        x, y = x[np.argsort(y)], np.sort(y)
    elif labels == "unrelated":
        y = np.random.default_rng(0).permutation(y)
    expected = clone(estimator).fit(x, y)
    rows = tw.asarray(x, device=worker)
    names = [name for name in ("transform", "predict", "predict_proba") if hasattr(expected, name)]
    with dispatching():
        fitted = clone(estimator).fit(rows, tw.asarray(y, device=worker))
        results = {name: getattr(fitted, name)(rows) for name in names}
    assert downloaded() < 500, "only a few scalars may come back"
    for name, result in results.items():
        assert_agrees(result, getattr(expected, name)(x), worker)
    for name, value in vars(expected).items():
        if isinstance(value, np.ndarray):
            assert_agrees(getattr(fitted, name), value, worker)


# Those that need arguments, or declare support only with some.
CONFIGURED = [
    CalibratedClassifierCV(LinearDiscriminantAnalysis(), method="temperature", cv=2),
    FeatureUnion([("scale", StandardScaler()), ("reduce", PCA(2))]),
    GaussianMixture(2, init_params="random", covariance_type="diag"),
    GaussianMixture(init_params="random_from_data", covariance_type="tied", reg_covar=0.01),
    GridSearchCV(Ridge(), {"alpha": [0.1, 1]}, cv=2, error_score="raise"),
    PCA(3, svd_solver="covariance_eigh", whiten=True),
    PCA(3, svd_solver="randomized", power_iteration_normalizer="QR"),
    RandomizedSearchCV(Ridge(), {"alpha": [0.1, 1]}, n_iter=2, cv=2, error_score="raise"),
    RidgeClassifier(solver="svd"),
]


def declaring_support():
    for _, kind in all_estimators():
        try:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                estimator = kind()
            supported = get_tags(estimator).array_api_support
        except (TypeError, AttributeError):  # it wraps other estimators
            continue
        if supported and kind is not LabelEncoder:  # which takes no X; it has its own test
            yield estimator


DECLARING = list(declaring_support())


def test_the_tags_find_the_estimators():
    assert {PCA, Ridge, LinearDiscriminantAnalysis, StandardScaler} < set(map(type, DECLARING))


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("estimator", DECLARING + CONFIGURED, ids=lambda e: type(e).__name__)
def test_scikit_learns_own_check(worker, estimator, dtype):
    # The check's data leaves the last components of a full PCA arbitrary, and the calibrator's
    # search stops at about the check's own tolerance.
    repeatable = repr(estimator) != "PCA()" and not isinstance(estimator, CalibratedClassifierCV)
    check_array_api_input(
        type(estimator).__name__,
        estimator,
        "tensorwire",
        worker,
        dtype,
        check_values=repeatable and dtype == "float64",
        check_sample_weight=True,
    )


def test_full_covariances_agree_without_regularisation(worker):
    # scikit-learn adds `reg_covar` to these through a view, which a tensor does not have.
    x = np.random.default_rng(0).normal(size=(60, 3))
    model = GaussianMixture(2, init_params="random", reg_covar=0, random_state=0)
    expected = clone(model).fit(x).covariances_
    with dispatching():
        assert_agrees(model.fit(tw.asarray(x, device=worker)).covariances_, expected, worker)


def test_label_encoder(worker):
    labels = tw.asarray([7, -1, 7, 3], device=worker)
    with dispatching():
        encoder = LabelEncoder().fit(labels)
        codes = encoder.transform(labels)
        assert_agrees(encoder.inverse_transform(codes), labels.numpy(), worker)
    assert_agrees(codes, np.array([2, 0, 2, 1]), worker)


def test_model_selection(worker):
    x, y = make_classification(90, 6, n_redundant=0, random_state=0)
    model = make_pipeline(StandardScaler(), PCA(4), LinearDiscriminantAnalysis())
    tensors = tw.asarray(x, device=worker), tw.asarray(y, device=worker)
    with dispatching():
        scores = cross_val_score(model, *tensors, cv=3, error_score="raise")
        parts = train_test_split(*tensors, random_state=0, stratify=tensors[1])
    np.testing.assert_allclose(scores, cross_val_score(model, x, y, cv=3))
    assert_agrees(parts, train_test_split(x, y, random_state=0, stratify=y), worker)


METRICS = {
    "labels": """
        accuracy_score balanced_accuracy_score cohen_kappa_score confusion_matrix f1_score
        hamming_loss jaccard_score multilabel_confusion_matrix precision_recall_fscore_support
        precision_score recall_score zero_one_loss
    """,
    "scores": """
        average_precision_score brier_score_loss d2_brier_score d2_log_loss_score det_curve
        log_loss precision_recall_curve roc_curve
    """,
    "amounts": """
        d2_absolute_error_score d2_pinball_score d2_tweedie_score explained_variance_score max_error
        mean_absolute_error mean_absolute_percentage_error mean_gamma_deviance mean_pinball_loss
        mean_poisson_deviance mean_squared_error mean_squared_log_error mean_tweedie_deviance
        median_absolute_error r2_score root_mean_squared_error root_mean_squared_log_error
    """,
    "points": """
        additive_chi2_kernel chi2_kernel cosine_distances cosine_similarity euclidean_distances
        laplacian_kernel linear_kernel manhattan_distances paired_cosine_distances
        paired_euclidean_distances paired_manhattan_distances pairwise_distances
        pairwise_distances_argmin pairwise_kernels polynomial_kernel rbf_kernel sigmoid_kernel
    """,
    "clusters": "calinski_harabasz_score davies_bouldin_score",
}


@pytest.mark.parametrize(
    ("name", "takes"), [(name, takes) for takes, names in METRICS.items() for name in names.split()]
)
def test_metrics(worker, name, takes):
    rng = np.random.default_rng(0)
    labels, amounts, points = (
        rng.integers(2, size=(2, 20)),
        rng.random((2, 20)),
        rng.random((40, 3)),
    )
    arrays = {
        "labels": labels,
        "scores": (labels[0], amounts[0]),
        "amounts": amounts,
        "points": np.split(points, 2),
        "clusters": (points, labels.ravel()),
    }[takes]
    metric = getattr(pairwise if takes == "points" else metrics, name)
    with dispatching():
        result = metric(*(tw.asarray(a, device=worker) for a in arrays))
    assert_agrees(result, metric(*arrays), worker)


def test_the_example():
    example = Path(__file__).parents[2] / "examples" / "scikit_learn.py"
    environment = {key: value for key, value in os.environ.items() if key != "SCIPY_ARRAY_API"}
    output = subprocess.check_output([sys.executable, example], env=environment, text=True)
    assert "450 of 450 predictions are the same as with NumPy" in output
