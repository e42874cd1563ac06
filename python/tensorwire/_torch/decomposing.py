"""PyTorch's own definitions of the ops that the table lacks, in terms of others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.node import map_arg

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def decomposed(op: Any, node: Any) -> tuple[Any, list[Any]] | None:
    """Returns a graph that does what `op` does with a node's arguments, and the nodes it takes."""
    if op.has_kernel_for_dispatch_key(_COMPOSITE) or _COMPOSITE in op.py_kernels:
        definition = op.decompose
    elif (definition := decomposition_table.get(op)) is None:
        return None
    inputs = [each for each in node.all_input_nodes if torch.is_tensor(each.meta.get("val"))]

    def call(*tensors: Any) -> Any:
        given = dict(zip(inputs, tensors, strict=True))
        args, kwargs = map_arg((node.args, node.kwargs), given.__getitem__)
        results = definition(*args, **kwargs)
        return list(results) if isinstance(results, tuple) else results

    try:
        return traced(call, inputs), inputs
    except Exception:  # a definition declines in many ways, and the op is then refused by name
        return None


def traced(function: Any, nodes: Sequence[Any]) -> Any:
    """Returns the graph of a function of tensors like those that the nodes give."""
    # oneDNN's fused ops would take the place of the plain ones in recurrent layers.
    with torch.no_grad(), torch.backends.mkldnn.flags(False, None, None, None):
        return make_fx(function, tracing_mode="fake")(*[x.meta["val"].detach() for x in nodes])
