"""The ops that need no gradient rule, and those that cannot have one."""

from ... import _bridge
from ..registry import CONSTANT, REFUSED

_STEPS = "Ceil Floor FloorDiv Round TwTrunc"
_FILLS = "OnesLike StopGradient TwDraws ZerosLike"
_EFFECTS = "Assert DestroyResourceOp DisableCopyOnRead TwMarkVariable TwVariableLike"
_ON_HANDLES = """
    OptionalFromValue OptionalGetValue ResourceGather ResourceGatherNd ResourceScatterAdd
    ResourceScatterDiv ResourceScatterMax ResourceScatterMin ResourceScatterMul ResourceScatterNdAdd
    ResourceScatterNdSub ResourceScatterNdUpdate ResourceScatterSub ResourceScatterUpdate
    ResourceStridedSliceAssign TensorListFromTensor TensorListGetItem TensorListPopBack
    TensorListPushBack TensorListResize TensorListSetItem TensorListStack TwReadVariablePart
"""

CONSTANT.update(f"{_STEPS} {_FILLS} {_EFFECTS}".split())
CONSTANT.update(filter(_bridge.op_has_no_gradient, _bridge.op_names()))

REFUSED.update(
    dict.fromkeys(_ON_HANDLES.split(), "it works on handles that only TensorFlow programs hold"),
    TwInterpPart="only the plan of an op on a mesh makes it",
    TwRecut="only the plan of an op on a mesh makes it",
    TwRunsWithin="only the plan of an op on a mesh makes it",
    TwDrawPart="only the plan of an op on a mesh makes it",
    TwAssign="only a write in place makes it; use `x[...] = value`",
    TwClearError="only a write in place makes it; use `x.clear_error()`",
    TwSlicePad="only the plan of an op on a mesh makes it",
    PreventGradient="that is its purpose",
    Bitcast="it reinterprets bits",
    TwAffine="only the optimiser makes it; use a product and a sum",
    TwFused="only the optimiser makes it; use the ops that it stands for",
    TwFusedSlices="only the optimiser makes it; use the ops that it stands for",
    TwFusedWindows="only the optimiser makes it; use the ops that it stands for",
    TwWindowProduct="only the optimiser makes it; use `matmul`",
)
for _name in "TwAMSGradW", "TwAdamW", "TwMomentumSGD", "TwSGD":
    REFUSED[_name] = "it is an optimizer's step; write the update with ops on values"
for _name in "TwCompressRows", "TwExpandRows", "TwPairedSpectrum", "TwTurn":
    REFUSED[_name] = "it is a step of a larger op; use `qr`, `svd` or `fft`"
for _name in "TwCutRun", "TwMerge", "TwSampleRun":
    REFUSED[_name] = "only the plan of a sort on a mesh makes it; use `sort`"
for _name in "_FusedMatMul", "_MklFusedBatchMatMulV2", "_MklFusedMish", "_MklSwish":
    REFUSED[_name] = "only TensorFlow's optimiser makes it; use the ops that it stands for"
