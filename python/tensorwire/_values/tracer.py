"""The stand-ins for tensors and Python numbers while a function is traced."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

from .. import _bridge
from .._core.device import Device
from .._core.dispatch import apply
from .._core.dtypes import WEAK, DType, kind
from .._core.mesh import numbered
from .._core.op import COPY, Op
from .._core.scope import current_scope
from .._core.tensor import Tensor
from ..errors import DTypeError, FailedPreconditionError, InvalidArgumentError

if TYPE_CHECKING:
    from .._function.trace import Trace

Shape = tuple[int | None, ...]


class Tracer(Tensor):
    """A value in a trace. It has a dtype, a shape and a device, but no elements yet."""

    # _place names it in the core. _known is its value if that is a constant of the trace.
    # _array refers to the NumPy array that it was made of, which an eager write would change.
    __slots__ = (
        "_array",
        "_device",
        "_dtype",
        "_frozen",
        "_known",
        "_place",
        "_sizes",
        "_trace",
        "_weak",
    )

    def __init__(
        self, trace: Trace, place: int, dtype: DType, sizes: Shape | None, device: int
    ) -> None:
        self._trace, self._place = trace, place
        self._dtype, self._sizes, self._device = dtype, sizes, device
        self._frozen, self._weak = False, None
        self._known: Tensor | None = None
        self._array: Callable[[], object] | None = None

    def _twin(self, trace: Trace, weak: type | None = None) -> Tracer:
        """Returns another object for this value, which stands for a Python number if `weak`."""
        twin = (WeakTracer if weak else Tracer)(
            trace, self._place, self._dtype, self._sizes, self._device
        )
        twin._weak, twin._known = weak, self._known
        return twin

    @property
    def dtype(self) -> DType:
        """The element type."""
        return self._dtype

    @property
    def device(self) -> Device:
        """Where the value will be. In a loop, the placer may choose better."""
        return numbered(self._device)

    @property
    def _static_shape(self) -> Shape:
        if self._sizes is None:
            raise InvalidArgumentError(
                "the rank of this traced value is unknown; tw.reshape gives it one"
            )
        return self._sizes

    @property
    def shape(self) -> tuple[Any, ...]:
        """The sizes, with `None` for those that depend on data."""
        return self._static_shape

    @property
    def _is_scalar(self) -> bool:
        return self._sizes == () and not self._zero_d

    def _is_on(self, device: Device) -> bool:
        return False  # a copy to where it is costs nothing, and settles the matter

    def _escape_error(self) -> FailedPreconditionError:
        name = self._trace.name
        return FailedPreconditionError(
            f"a value traced in {name} is used outside that trace, or after it has ended; "
            f"return it from {name} or assign it to a tw.Variable, instead of keeping it"
        )

    def _refuse(self, use: str, advice: str) -> NoReturn:
        if self._trace.ended:
            raise self._escape_error()
        if self._weak is float:
            advice += ". It is an input because it was passed as a Python float; one that is "
            advice += "captured, as with functools.partial, stays a number"
        raise DTypeError(
            f"a value traced in {self._trace.name} has no elements until the function runs, "
            f"so it cannot be {use}; {advice}"
        )

    def _concrete(self) -> Tensor:
        if self._known is not None and not self._trace.ended:
            return self._known._concrete()
        self._refuse(
            "read in Python",
            "use tw functions, tw.cond and tw.while_loop, or return it and read the result",
        )

    def __bool__(self) -> bool:
        if self._known is None:
            self._refuse(
                "used as a Python bool",
                "write tw.cond(p, if_true, if_false) or tw.where for `if`, "
                "tw.while_loop(cond, body, state) for `while`, and & | ~ for and, or, not",
            )
        return bool(self._concrete())

    def is_ready(self) -> bool:
        """Raises, since nothing runs during a trace."""
        self._refuse("waited for", "return it and wait for the result")

    def wait(self, timeout: float | None = None) -> Self:
        """Raises, since nothing runs during a trace."""
        self._refuse("waited for", "return it and wait for the result")

    def __await__(self) -> Generator[Any, None, Self]:
        self._refuse("waited for", "return it and wait for the result")

    def _apply(self, op: Op, inputs: Sequence[Tensor], device: Device | None) -> tuple[Tensor, ...]:
        raise self._escape_error()

    def _rebind(self, value: Tensor) -> None:
        trace = current_scope().trace
        if trace is None or self._trace.ended:
            raise self._escape_error()
        if self._frozen or trace is not self._trace or (self._array and self._array() is not None):
            raise trace.refusal_to_write()
        value = value._single(self.device)
        if not isinstance(value, Tracer) or value._device != self._device:
            value = apply(COPY, value, device=self.device)
        moved = trace.lift(value)
        self._place, self._known = moved._place, None
        _bridge.written(self)

    def _rebound(self, operator: str, other: Any) -> Any:
        if self._frozen:
            self._trace.rebound.add(self._place)
        return super()._rebound(operator, other)

    def clear_error(self) -> None:
        """Does nothing, since a write that fails in a trace fails the call."""

    def __hash__(self) -> int:
        if self._is_scalar and self._known is None:
            self._refuse("hashed", "a scalar's hash is that of its value")
        return super().__hash__()


class WeakTracer(Tracer):
    """A Python number in a trace. It promotes as one does, and so does arithmetic among such."""

    __slots__ = ()


_NUMBERS: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}


def _keeping_weak(name: str) -> Callable[..., Any]:
    def method(self: WeakTracer, *others: Any) -> Any:
        result = getattr(Tensor, name)(self, *others)
        numbers = all(type(x) in WEAK or isinstance(x, WeakTracer) for x in others)
        if not numbers or not isinstance(result, Tracer):
            return result
        weak = _NUMBERS.get(kind(result.dtype))
        if weak is None or WEAK[weak] != result.dtype:
            return result
        # The object stays the same, since a gradient tape may know it.
        vars(object)["__class__"].__set__(result, WeakTracer)  # a tensor's own cannot be set
        result._weak = weak
        return result

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    # A number is never changed in place: `x += y` names a new value.
    for _prefix, _source in (("", ""), ("r", "r"), ("i", "")):
        setattr(WeakTracer, f"__{_prefix}{_name}__", _keeping_weak(f"__{_source}{_name}__"))
for _name in ("neg", "pos", "abs"):
    setattr(WeakTracer, f"__{_name}__", _keeping_weak(f"__{_name}__"))
