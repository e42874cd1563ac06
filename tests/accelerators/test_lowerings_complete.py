"""Every registered op is checked on an accelerator, or listed here as one for its worker's CPU."""

import importlib
from pathlib import Path

import pytest

from tensorwire import _bridge
from tests.accelerators.lowering import LOWERED

#: By reason.
ON_THE_CPU = {
    "They read or write files.": """
        TwCheckFile TwCommitFile TwFetchFile TwFileProgress TwListFile TwReadFile TwStageFile
        TwWriteFile TwWriteShare""",
    "Only TensorFlow's clients send these draws, whose state the host keeps.": """
        RandomStandardNormal RandomUniform RandomUniformInt TruncatedNormal""",
    "A bare plugin has no LAPACK.": """
        Eig LogMatrixDeterminant MatrixDeterminant MatrixInverse MatrixSolve Qr SelfAdjointEigV2 Svd
        TwCompressRows TwExpandRows""",
    "The sizes of their results depend on data.": """
        TwMask TwUniqueAll TwUniqueCounts TwUniqueValues Unique UniqueWithCounts Where""",
    "They divide a mesh's work, in parts whose sizes depend on data.": """
        TwAdvanceCuts TwCutRun TwInterleave TwMerge TwMergeOrigins TwRoute TwRunsWithin""",
    "They make or drop a variable, and touch no elements.": "DestroyResourceOp TwVariableLike",
    "Lists and optionals are objects of the host.": """
        EmptyTensorList OptionalFromValue OptionalGetValue OptionalNone TensorListElementShape
        TensorListFromTensor TensorListGetItem TensorListLength TensorListPopBack TensorListPushBack
        TensorListReserve TensorListResize TensorListSetItem TensorListStack""",
    "It follows one device's rows of a shuffle, without the memory for all.": "TwShuffledRange",
    "An accelerator's compiler fuses for itself, so it is never sent these.": """
        TwFused TwFusedSlices TwFusedWindows TwWindowProduct""",
}
LISTED = {name for names in ON_THE_CPU.values() for name in names.split()}


@pytest.fixture(scope="module")
def lowered():
    for path in Path(__file__).parent.glob("test_*.py"):
        if "lowers(" in path.read_text():
            importlib.import_module(f"tests.accelerators.{path.stem}")
    return LOWERED


def test_every_op_is_checked_or_listed(lowered):
    missing = sorted(set(_bridge.op_names()) - lowered - LISTED)
    assert not missing, f"no test `lowers` {' '.join(missing)}"


def test_every_name_is_one_op(lowered):
    assert not sorted((lowered | LISTED) - set(_bridge.op_names())), "these are not registered"
    assert not sorted(lowered & LISTED), "these are both checked and listed"
