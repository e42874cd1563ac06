"""The ops that need no gradient rule, and those that cannot have one."""

from ..registry import CONSTANT, REFUSED

_STEPS = "Ceil Floor FloorDiv Round"
_FILLS = "Const OnesLike StopGradient ZerosLike"
_BOOLS = """
    All Any Equal Greater GreaterEqual IsFinite IsInf IsNan Less LessEqual LogicalAnd LogicalNot
    LogicalOr NotEqual TwIsIn
"""
_INTEGERS = """
    ArgMax ArgMin BitwiseAnd BitwiseOr BitwiseXor BroadcastArgs BroadcastGradientArgs ConcatOffset
    Invert InvertPermutation LeftShift LowerBound Rank RightShift Shape ShapeN Size TwArgSort
    TwGcd TwCountNonzero TwRepeatIndices TwWideSum TwWindowCoordinates UpperBound Where
"""
_DRAWS = """
    RandomStandardNormal RandomUniform RandomUniformInt StatelessRandomGetKeyCounter
    StatelessRandomNormalV2 StatelessRandomUniformFullIntV2 StatelessRandomUniformIntV2
    StatelessRandomUniformV2 StatelessTruncatedNormalV2 TruncatedNormal
"""
_EFFECTS = """
    Assert DestroyResourceOp DisableCopyOnRead NoOp TwListFile TwMarkVariable TwReadFile TwWriteFile
    VarHandleOp VarIsInitializedOp VariableShape
"""
_ON_HANDLES = """
    EmptyTensorList OptionalFromValue OptionalGetValue OptionalNone ResourceGather ResourceGatherNd
    ResourceScatterAdd ResourceScatterDiv ResourceScatterMax ResourceScatterMin ResourceScatterMul
    ResourceScatterNdAdd ResourceScatterNdSub ResourceScatterNdUpdate ResourceScatterSub
    ResourceScatterUpdate ResourceStridedSliceAssign TensorListElementShape TensorListFromTensor
    TensorListGetItem TensorListLength TensorListPopBack TensorListPushBack TensorListReserve
    TensorListResize TensorListSetItem TensorListStack TwReadVariablePart TwUpdateVariable
"""

CONSTANT.update(" ".join([_STEPS, _FILLS, _BOOLS, _INTEGERS, _DRAWS, _EFFECTS]).split())

REFUSED.update(
    dict.fromkeys(_ON_HANDLES.split(), "it works on handles that only TensorFlow programs hold"),
    TwAssign="only a write in place makes it; use `x[...] = value`",
    TwClearError="only a write in place makes it; use `x.clear_error()`",
    PreventGradient="that is its purpose",
    Bitcast="it reinterprets bits",
    TwFused="only the optimiser makes it; use the ops that it stands for",
    _FusedMatMul="only TensorFlow's optimiser makes it; use the ops that it stands for",
)
