"""What stands between a module's code and PyTorch's functions during an export.

The parts of a `torch.cond` are compiled, and these are compiled with them.
"""

from __future__ import annotations

import sys
from typing import Any

import torch

from ..errors import UnimplementedError
from .reach import Sources


class Callers(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Notes the functions between each use of a tensor and the frame that made this."""

    def __init__(self, sources: Sources) -> None:
        super().__init__()
        self._sources, self._top, self._seen = sources, id(sys._getframe(1)), set[int]()

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        frame = None if torch.compiler.is_dynamo_compiling() else sys._getframe(1)
        while frame is not None and id(frame) != self._top:
            if id(frame.f_code) not in self._seen:
                self._seen.add(id(frame.f_code))
                self._sources.add(frame.f_code, frame.f_globals)
            frame = frame.f_back
        return function(*args, **kwargs or {})


class DataAsDetach(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Export loses track of `x.data`."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__self__", None) is not torch.Tensor.data:
            return function(*args, **kwargs or {})
        if len(args) == 1:
            return args[0].detach()
        if (args[0].shape, args[0].dtype) != (args[1].shape, args[1].dtype):
            raise UnimplementedError("from_torch cannot give `.data` another shape or dtype")
        args[0].detach().copy_(args[1])
        return None


class Standins(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Puts export's stand-ins in the place of weights that the code has kept, as in a closure.

    Export would take those for constants, which have no gradient and no variable.
    """

    def __init__(self, by_id: dict[int, Any]) -> None:
        super().__init__()
        self._by_id = by_id

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not torch.compiler.is_dynamo_compiling():
            args, kwargs = self._swap(args), {name: self._swap(x) for name, x in kwargs.items()}
        return function(*args, **kwargs)

    def _swap(self, x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(self._swap, x))
        return self._by_id.get(id(x), x)
