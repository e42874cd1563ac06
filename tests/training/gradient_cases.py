"""A differentiable use of every op that has a rule, and the finite-difference check."""

# ruff: noqa: SIM905 - lists of op names read better as text

from typing import Any, NamedTuple

import numpy as np

import tensorwire as tw

raw = tw.raw_op
_rng = np.random.default_rng(5)


class Case(NamedTuple):
    op: str
    f: Any
    args: tuple


CASES = []


def case(op, f, *args):
    CASES.append(Case(op, f, args))


def real(*shape):
    return _rng.normal(size=shape)


def cplx(*shape):
    return np.asarray(real(*shape) + 1j * real(*shape))


def positive(*shape):
    return _rng.uniform(0.5, 2, shape)


def unit(*shape):
    return _rng.uniform(-0.8, 0.8, shape)


def definite(x):
    return x @ x.conj().swapaxes(-1, -2) + np.eye(x.shape[-1])


def i32(*values):
    return np.array(values, np.int32)


def named(name, *rest, **attrs):
    return lambda *xs: raw(name, *xs, *rest, **attrs)


def project(result):
    """A real scalar that depends on every float in a result, and not linearly."""
    total = 0
    for i, y in enumerate(result if isinstance(result, tuple | list) else [result]):
        if y.dtype.kind in "fc":
            flat = tw.reshape(y, (-1,))
            weights = tw.sin(tw.cumulative_sum(tw.real(tw.ones_like(flat))) * 1.3 + i)
            part = tw.real(flat * (0.6 + 0.8j)) if y.dtype.kind == "c" else flat
            total = total + tw.sum(weights * (part + part * part * 0.25))
    return total


def check_gradients(loss, args, *, order=2, device="cpu", grad=tw.grad):
    """Compares each argument's gradient with central differences, along random directions."""
    rng, every, step = np.random.default_rng(0), tuple(range(len(args))), 1e-6

    def direction(x):
        parts = rng.normal(size=(2, *np.shape(x)))
        return np.asarray(parts[0] + 1j * parts[1] if np.iscomplexobj(x) else parts[0])

    def placed(values):
        return [tw.asarray(x, device=device) for x in values]

    gradients = grad(loss, every)(*placed(args))
    for i, (x, g) in enumerate(zip(args, gradients, strict=True)):
        assert (g.shape, g.dtype) == (np.shape(x), np.asarray(x).dtype)
        for _ in range(2):
            d = direction(x)
            up, down = (
                float(loss(*placed([*args[:i], x + h * d, *args[i + 1 :]]))) for h in (step, -step)
            )
            expected = (up - down) / (2 * step)
            np.testing.assert_allclose(np.vdot(g.numpy(), d).real, expected, rtol=2e-5, atol=2e-6)
    if order > 1:
        probes = [direction(x) for x in args]

        def slope(*xs):
            pairs = zip(grad(loss, every)(*xs), probes, strict=True)
            return sum(tw.sum(tw.real(g * probe)) for g, probe in pairs)

        check_gradients(slope, args, order=order - 1, device=device, grad=grad)


# Elementwise ops.
for name in "Neg Square Reciprocal Exp Expm1 Sin Cos Tan Sinh Cosh Tanh Asinh Atan Sign".split():
    case(name, named(name), real(3, 2))
    case(name, named(name), cplx(4))
for name in "Sqrt Log Log1p TwLog2 TwLog10".split():
    case(name, named(name), positive(5))
    case(name, named(name), cplx(4))
for name, x in {
    "Asin": unit(5),
    "Acos": unit(5),
    "Atanh": unit(5),
    "Acosh": positive(5) + 1,
}.items():
    case(name, named(name), x)
    case(name, named(name), cplx(6))
for name in "Abs Erf Erfc Sigmoid Relu Softplus Elu Identity Snapshot Softmax LogSoftmax".split():
    case(name, named(name), real(3, 4))
case("TwShard", named("TwShard", axes=[]), real(3, 4))
case("TwCbrt", np.cbrt, positive(4) * [1, -1, 1, -1])
case("TwExp2", np.exp2, real(4))
case("Rsqrt", named("Rsqrt"), positive(4))
case("Relu6", named("Relu6"), real(20) * 6)
case("LeakyRelu", named("LeakyRelu", alpha=0.25), real(8))
case("LeakyReluGrad", named("LeakyReluGrad", alpha=0.25), real(8), real(8))
case("L2Loss", named("L2Loss"), real(3, 2))
for name in "Add AddV2 Sub Mul Div RealDiv".split():
    case(name, named(name), real(2, 1, 3), positive(4, 1))
    case(name, named(name), cplx(), cplx(3))
for name in """Maximum Minimum SquaredDifference TwHypot TwLogAddExp Atan2 FloorMod DivNoNan
        MulNoNan Xdivy Xlogy TwFMax TwFMin""".split():
    case(name, named(name), real(3, 4) * 2, positive(4))
for name in "Tanh Sigmoid Sqrt Rsqrt Reciprocal".split():
    case(name + "Grad", named(name + "Grad"), positive(4), real(4))
for name in "Relu Relu6 Softplus Elu".split():
    case(name + "Grad", named(name + "Grad"), real(12), unit(12) * (9 if name == "Relu6" else 1))
case("Pow", tw.pow, positive(3, 1), real(4))
case("TwPowOrRoot", lambda x, y: tw.raw_op("TwPowOrRoot", x, y), positive(3), real(1))
case("Pow", tw.pow, cplx(3), cplx(3))
case("Pow", lambda x: x**3 + x**0 + x**1, real(4))
case("TwCopySign", tw.copysign, real(3, 4), real(4))
case("NextAfter", tw.nextafter, real(4), real(4))
case("AddN", lambda x, y: raw("AddN", x, y, x), real(3), real(3))
case("BiasAdd", named("BiasAdd"), real(2, 3, 4), real(4))
case("BiasAdd", named("BiasAdd", data_format="NCHW"), real(2, 3, 4), real(3))
case("BiasAddGrad", named("BiasAddGrad"), real(2, 3, 4))
case("BiasAddGrad", named("BiasAddGrad", data_format="NCHW"), real(2, 3, 4))
case("SelectV2", lambda x, y: tw.where(np.eye(3) > 0, x, y), real(3), real())
case("SelectV2", lambda x, y: tw.where(np.eye(3) > 0, x, y), real(), cplx())
case("Select", lambda x, y: raw("Select", np.array([True, False]), x, y), real(2, 3), real(2, 3))
case("Maximum", tw.clip, real(9), -positive(), positive(9))
case("Cast", lambda x: tw.astype(x, tw.complex128) * 2j, real(3))
for _name in "TwWithReal", "TwWithImag":
    case(_name, lambda x, y, n=_name: raw(n, x * (1 + 2j), y * (3 - 1j)), real(2, 3), real(3))
case("Complex", named("Complex", Tout=tw.complex128), real(2, 3), real(3))
case("Conj", tw.conj, cplx(3))
case("Real", tw.real, cplx(3))
case("Imag", tw.imag, cplx(3))
case("ComplexAbs", tw.abs, cplx(3))
case("Angle", named("Angle", Tout=tw.float64), cplx(3))
case("Exp", lambda x: (tw.nn.softmax(x, 0), tw.nn.logsumexp(x, 1)), real(3, 4))
case(
    "SoftmaxCrossEntropyWithLogits", named("SoftmaxCrossEntropyWithLogits"), real(3, 4), unit(3, 4)
)
case(
    "SparseSoftmaxCrossEntropyWithLogits",
    named("SparseSoftmaxCrossEntropyWithLogits", i32(1, 0, 3)),
    real(3, 4),
)

# Layout and creation.
case("Copy", lambda x: x.to_device("cpu"), real(3))
case("IdentityN", named("IdentityN"), real(2), real(3))
case("EnsureShape", named("EnsureShape", shape=(None, 3)), real(2, 3))
case("Reshape", lambda x: tw.reshape(x, (3, -1)), real(2, 3))
case("ExpandDims", named("ExpandDims", *i32(1)), real(2, 3))
case("Squeeze", lambda x: raw("Squeeze", x, squeeze_dims=[1]), real(2, 1))
case("BroadcastTo", lambda x: tw.broadcast_to(x, (2, 3, 4)), real(3, 1))
case("Transpose", lambda x: tw.permute_dims(x, (1, 2, 0)), real(2, 3, 4))
case("ConjugateTranspose", named("ConjugateTranspose", i32(1, 2, 0)), cplx(2, 3, 2))
case("ReverseV2", named("ReverseV2", *i32([1])), real(2, 3))
case("Roll", lambda x: tw.roll(x, (1, -2), axis=(0, 1)), real(3, 5))
case("MatrixBandPart", named("MatrixBandPart", np.int64(1), np.int64(0)), real(4, 4))
case("Tile", lambda x: (tw.tile(x, (2, 1, 3)), tw.repeat(x, 2, axis=0)), real(2, 3))
case("Pad", named("Pad", i32([1, 0], [2, 1])), real(2, 3))
case("PadV2", lambda x, fill: raw("PadV2", x, i32([1, 0], [2, 1]), fill), real(2, 3), real())
case("ConcatV2", lambda x, y: tw.concat([x, y, x], axis=-1), real(2, 3), real(2, 1))
case("Split", lambda x: raw("Split", np.int32(1), x, num_split=3)[1:], real(2, 6))
case("SplitV", named("SplitV", i32(1, -1), np.int32(0), num_split=2), real(4, 2))
case("Pack", lambda x, y: tw.stack([x, y], axis=1), real(3), real(3))
case("Unpack", lambda x: raw("Unpack", x, num=3, axis=1)[::2], real(2, 3))
case("TwFillLike", lambda x: raw("TwFillLike", i32(2, 3), x), real())
case("Fill", lambda x: raw("Fill", i32(2, 3), x), real())
case("Range", lambda a, d: raw("Range", a, np.float64(4), d), np.array(0.3), np.array(0.7))
case("OneHot", lambda on, off: raw("OneHot", i32(2, 0), np.int32(3), on, off), real(), real())
case(
    "StatelessShuffle",
    named("StatelessShuffle", np.array([7], np.uint64), np.array([1, 2], np.uint64), np.int32(1)),
    real(6, 2),
)


# Indexing.
def assigned(key):
    def f(x, value):
        x[key] = value
        return x

    return f


for key in [np.s_[1:, ::-2], np.s_[..., None, 1], np.s_[-1, 1:3]]:
    case("StridedSlice", lambda x, key=key: x[key], real(3, 4))
case("StridedSliceGrad", lambda g: raw("StridedSliceGrad", *i32([7], [1], [6], [2]), g), real(3))
case("Slice", named("Slice", i32(1, 1), i32(-1, 2)), real(3, 4))
case("TensorStridedSliceUpdate", assigned(np.s_[1:, ::2]), real(3, 4), real(2))
case("TensorStridedSliceUpdate", assigned(-1), real(3, 4), real(1, 1, 4))
case("TwWindowGather", lambda x: x.diagonal(0, 0, 2), real(3, 2, 4))
case("TwWindowGather", lambda x: np.lib.stride_tricks.sliding_window_view(x, 3), real(5))
case("TwWindowScatter", lambda x, v: assigned(np.s_[1:])(x.T, v), real(3, 4), real(1, 1, 3))
case("TensorScatterUpdate", assigned([0, 2, -1, 0]), real(3, 2), real(4, 2))
case("TensorScatterUpdate", assigned(([0, 0, 1], [1, 1, 0])), real(3, 2), real())
case(
    "TensorScatterAdd", lambda x, v: raw("TensorScatterAdd", x, i32([1], [1]), v), real(3), real(2)
)
for name in "TwSumRuns", "TwMaxRuns", "TwMinRuns":
    case(name, named(name, np.array([0, 3, 1, 1])), real(5, 2))
case("TwScatterMax", lambda x, v: raw("TwScatterMax", x, i32([1], [1], [0]), v), real(3), real(3))
case("TwScatterMin", lambda x, v: raw("TwScatterMin", x, i32([1], [1], [0]), v), real(3), real(3))
case("ScatterNd", lambda v: raw("ScatterNd", i32([1], [1], [0]), v, i32(3, 2)), real(3, 2))
case("GatherV2", lambda x: (x[1], x[[0, -1, 0]], x[:, [[1, 1], [-2, 0]]]), real(3, 4, 2))
case("GatherV2", lambda x: tw.take_along_axis(x, np.array([[0, 0], [2, -1]])), real(2, 3))
case(
    "GatherV2", named("GatherV2", i32([0, 3], [1, 1]), np.int32(2), batch_dims=1), real(2, 3, 4, 2)
)
case("GatherNd", lambda x: x[[0, 0, -1], [1, 1, 2]], real(3, 4))
case("TwMask", lambda x: (x[x > 0], x[x[:, 0] > x[1, 0] - 0.01]), real(3, 4))
for rows in 1, 2:
    case(
        "TwMaskUpdate",
        lambda x, v: raw("TwMaskUpdate", x, np.array([True, False, True]), v),
        real(3, 2),
        real(rows, 2),
    )
case("DynamicStitch", lambda x, y: raw("DynamicStitch", i32(0, 2), i32(2, 1), x, y), *real(2, 2, 3))
case("UnsortedSegmentSum", named("UnsortedSegmentSum", i32(1, -1, 1, 0), np.int32(3)), real(4, 2))
case("TwSort", lambda x: (tw.sort(x), tw.sort(x, axis=0, descending=True)), real(4, 5))
case(
    "TwInterp",
    lambda x, y, z: np.interp(x * 3, y / 9 + np.arange(-2, 3), z),
    real(4, 3),
    *real(2, 5),
)
case("TopKV2", named("TopKV2", np.int32(2)), real(3, 5))
case("TwUniqueAll", lambda x: tw.unique_all(tw.stack([x, x])), real(4))
case("TwUniqueValues", lambda x: (tw.unique_values(x), np.unique(tw.concat([x, x[:2]]))), real(4))
case("TwUniqueCounts", lambda x: tw.unique_counts(tw.concat([x, x[:2]])), real(4))
case("Unique", lambda x: raw("Unique", tw.concat([x, x[:2]])), real(4))
case("UniqueWithCounts", named("UniqueWithCounts"), real(4))

# Reductions.
for name, f in [
    (name, getattr(tw, name.lower())) for name in ("Sum", "Mean", "Max", "Min", "Prod")
]:
    case(name, lambda x, f=f: (f(x), f(x, axis=0), f(x, axis=(2, 0)), f(x, axis=-1)), real(2, 3, 2))
    case(name, lambda x, f=f: f(x, axis=1, keepdims=True), real(2, 3))
    case(name, f, real())
case("Prod", lambda x: tw.prod(x, axis=1), np.array([[0.0, 2, 3], [0, 0, 2]]))
case("Prod", tw.prod, cplx(3))
case("TwSquaredDeviations", lambda x: (tw.var(x, axis=0), tw.std(x, correction=1)), real(3, 4))
case(
    "TwSquaredDeviations",
    lambda x, centre: tw.raw_op("TwSquaredDeviations", x, i32(1), centre),
    real(3, 4),
    real(3, 1),
)
for name in "Cumsum", "Cumprod":
    for flags in {}, {"exclusive": True}, {"reverse": True}, {"exclusive": True, "reverse": True}:
        case(name, named(name, np.int32(0), **flags), real(5, 2))
    case(name, named(name, np.int32(-1)), cplx(3))
case("Cumprod", lambda x: tw.cumulative_prod(x, include_initial=True), np.array([2.0, 0, 3, 0, 1]))

# Linear algebra, on real and complex matrices.
la = tw.linalg


def spectrum(values, vectors):
    """What an eigendecomposition fixes, whatever the vectors' phases and order."""
    return (vectors * tw.sin(values)[..., None, :]) @ tw.conj(vectors).mT


def through_svd(x):
    u, s, vh = la.svd(x, full_matrices=False)
    return s, (u * tw.sin(s)[..., None, :]) @ vh, tw.abs(u)


for make in real, cplx:
    for a in False, True:
        for b in False, True:
            x, y = make(3, 2) if a else make(2, 3), make(4, 3) if b else make(3, 4)
            case("MatMul", named("MatMul", transpose_a=a, transpose_b=b), x, y)
            case("BatchMatMulV2", named("BatchMatMulV2", adj_x=a, adj_y=b), x * make(2, 1, 1), y)
            solver = named("MatrixTriangularSolve", lower=a, adjoint=b)
            case("MatrixTriangularSolve", solver, definite(make(3, 3)), make(3, 2))
        case("MatrixInverse", named("MatrixInverse", adjoint=a), definite(make(3, 3)) + unit(3, 3))
        case(
            "MatrixSolve",
            named("MatrixSolve", adjoint=a),
            definite(make(3, 3)) + unit(3, 3),
            make(3, 2),
        )
        case("Cholesky", lambda x, a=a: la.cholesky(x, upper=a), definite(make(2, 3, 3)))
    case("BatchMatMul", named("BatchMatMul"), make(2, 2, 3), make(2, 3, 2))
    case("BatchMatMulV2", tw.matmul, make(2, 1, 2, 3), make(3, 3, 2))
    case("BatchMatMulV2", tw.vecdot, make(2, 3), make(3))
    case("MatrixSolve", la.solve, definite(make(2, 3, 3)), make(3))
    case("MatrixDeterminant", la.det, make(2, 3, 3))
    case("LogMatrixDeterminant", la.slogdet, make(2, 3, 3) + 3 * np.eye(3))
    case("SelfAdjointEigV2", lambda x: spectrum(*la.eigh(x)), make(2, 3, 3))
    case("SelfAdjointEigV2", la.eigvalsh, make(3, 3))
    case("Eig", lambda x: spectrum(*la.eig(x)), make(3, 3) / 2 + np.diag([0, 2, 4]))
    case("Eig", lambda x: tw.sum(tw.sin(la.eigvals(x))), make(4, 4))
    case("Svd", lambda x: (la.svdvals(x), la.svd(x).S), make(4, 2))
    for matrix in make(2, 4, 2), make(2, 3), np.eye(3, 2) + 0 * make(3, 2):
        case("TwAsPseudoInverse", la.pinv, matrix)
    case("TwAsPseudoInverse", lambda x, y: la.pinv(x @ y, rtol=1e-9), make(4, 2), make(2, 3))
    for start, count in (-2, 8), (1, 2):
        case("TwCorrelate", named("TwCorrelate", start, count), make(6), make(3))
    case("Qr", lambda x: la.qr(x, mode="complete").R, make(4, 2))
    for shape in (2, 3, 3), (4, 2), (2, 4):
        case("Svd", through_svd, make(*shape))
        case("Qr", la.qr, make(*shape))
case("MatMul", lambda x, y: (x @ y, y @ y, tw.tensordot(x, x, axes=2)), real(2, 3), real(3))
case("BatchMatMulV2", lambda x, y: tw.einsum("bij,bkj->bik", x, y), real(2, 3, 4), real(2, 2, 4))
case("Sum", lambda x: (tw.einsum("ii->i", x), la.trace(x), la.cross(x, x.T)), real(3, 3))
case("Pow", lambda x: [la.vector_norm(x, ord=p) for p in (1, 3, 0.5, -2, np.inf)], real(5))
case("EuclideanNorm", lambda x: [la.vector_norm(x, axis=a) for a in (None, 0, 1)], real(2, 3))
case("EuclideanNorm", lambda x: la.matrix_norm(x, keepdims=True), cplx(2, 2, 3))
case("Sqrt", lambda x: tw.std(x, axis=1), real(2, 3))
case("Svd", lambda x: [la.matrix_norm(x, ord=p) for p in ("fro", "nuc", 1, 2)], real(3, 4))

# Convolutions, pools and batch norm.
SLIDING = {"strides": [2], "dilations": [1], "before": [1], "after": [0]}
case(
    "TwConv",
    lambda *xs: tw.nn.conv(*xs, 2, 1, groups=2),
    real(2, 2, 3, 2),
    real(2, 1, 2, 2),
    real(2),
)
case(
    "TwConvTranspose",
    lambda *xs: tw.nn.conv_transpose(*xs, 2, 1, 1),
    real(1, 2, 3),
    real(2, 2, 3),
    real(2),
)
case(
    "TwConvWeightGrad",
    named("TwConvWeightGrad", np.array([2]), **SLIDING),
    real(2, 2, 4),
    real(2, 1, 2),
)
case("TwMaxPool", lambda x: (tw.nn.max_pool(x, 2, 1), tw.nn.avg_pool(x, 2, 1)), real(1, 2, 3, 3))
case("TwMaxPoolGrad", named("TwMaxPoolGrad", window=[3], **SLIDING), real(1, 2, 4), real(1, 2, 2))
case("TwScaleChannels", tw.nn.batch_norm, real(2, 2, 3), real(2), positive(2), real(2), real(2))
case(
    "TwScaleChannels",
    named("TwScaleChannels", steps=["bias", "scale"]),
    real(3, 2),
    real(2),
    real(2),
)
case("TwChannelSums", named("TwChannelSums"), real(2, 2, 2), real(2, 2, 2), real(2))
case(
    "TwChannelMoments",
    lambda x, w: tw.nn.batch_norm(x, None, None, w, training=True),
    real(2, 2, 3),
    real(2),
)

# Fourier transforms.
case("FFT", lambda x: tw.fft.fftn(x, norm="ortho"), cplx(2, 3))
case("TwColumnFFT", lambda x: (tw.fft.fft(x, axis=0), tw.fft.ifft(x, n=4, axis=0)), cplx(3, 2))
case("IFFT", lambda x: tw.fft.ifft(x, n=5), real(2, 3))
for n in 4, 5, 8:
    case("RFFT", named("RFFT", i32(n), Tcomplex=tw.complex128), real(2, 6))
    case("IRFFT", named("IRFFT", i32(n), Treal=tw.float64), cplx(2, 4))

# The ops that transforms issue.
case("TwAfter", lambda x, y: raw("TwAfter", x, y) * y, real(3), real(3))
case("TwCorrelate", named("TwCorrelate", -1, 5), real(2, 1, 4), real(3, 2))


# Variables. The argument stands for what was written.
def through_variable(write):
    def f(x):
        state.assign(np.arange(3.0))
        write(state, x * x)
        return state * x

    state = tw.Variable(np.zeros(3))
    return f


case("ReadVariableOp", through_variable(tw.Variable.assign), real(3))
case("AssignVariableOp", through_variable(tw.Variable.assign), real(3))
case("AssignAddVariableOp", through_variable(tw.Variable.assign_add), real(3))
case("AssignSubVariableOp", through_variable(tw.Variable.assign_sub), real(3))
case("TwUpdateVariable", through_variable(lambda v, y: v.__setitem__([2, 0], y[:2])), real(3))
case("TwUpdateVariable", through_variable(lambda v, y: v.assign(y)[1:].__imul__(y[0])), real(3))
case("TwUpdateVariable", through_variable(lambda v, y: v.assign(y).__imul__(y)), real(3))
case("TwUpdateVariableBy", through_variable(lambda v, y: np.sin(v.assign(y), out=v)), real(3))


# The fused ops of networks.
for name in "TwSilu TwGelu TwGeluTanh".split():
    case(name, named(name), real(5) * 2)
    case(name + "Grad", named(name + "Grad"), real(5), real(5) * 2)
_KEPT = np.array([[True, False, True, True], [False] * 4, [True] * 4])
case("TwMaskedSoftmax", lambda x: tw.nn.softmax(x, where=_KEPT), real(3, 4))
case("TwMaskedSoftmax", lambda x: tw.nn.log_softmax(x, where=_KEPT[0])[:, 2:], real(3, 4))
for _log in False, True:
    case("TwSoftmaxGrad", named("TwSoftmaxGrad", _KEPT, log=_log), real(3, 4), unit(3, 4))
case("TwNorm", lambda x, *rest: tw.nn.layer_norm(x, 5, *rest), real(2, 3, 5), real(5), real(5))
case("TwNorm", lambda x, w: tw.nn.rms_norm(x, (2, 3), w), real(2, 2, 3), real(2, 3))
case("TwNormGrad", named("TwNormGrad"), real(2, 5), real(2, 5), real(5))
case("TwNormWeightGrad", named("TwNormWeightGrad", U=tw.float64), real(2, 5), real(2, 5))
case(
    "TwAttention",
    lambda *xs: tw.nn.attention(*xs, _KEPT, causal=True, dropout=0.25, key=1),
    *[real(2, 4, 3, 5), real(2, 4, 5), real(2, 2, 4, 2)],
)
case("TwAttention", tw.nn.attention, real(2, 3, 5), real(4, 5), real(2, 4, 2), real(3, 4))
case(
    "TwAttentionGrad",
    tw.grad(lambda x, v: tw.sum(tw.nn.attention(x, x, v) ** 2), (0, 1)),
    *[real(2, 3, 2), real(2, 3, 4)],
)
