"""A module's parameters and buffers, and how they stand to the variables that were made of them."""

from __future__ import annotations

from typing import Any

from .._core.same import Same
from .._values.variable import Variable
from ..errors import InvalidArgumentError, ResourceExhaustedError
from .placement import Placement, some
from .tensors import ours


class Weights:
    """Remembers which tensors a module had when it was converted, but keeps none of them alive."""

    def __init__(self, module: Any) -> None:
        self._module, found = module, named_weights(module)
        firsts: dict[int, str] = {}
        #: For each name of a parameter or a buffer, the first one that it has.
        self.first_names = {name: firsts.setdefault(id(x), name) for name, x in found.items()}
        self._origins = {name: (Same(x), Same(self._owner(name))) for name, x in found.items()}

    def upload(self, placement: Placement) -> dict[str, Variable]:
        """Returns a variable for each first name."""
        devices: dict[str, Any] = {}
        for name, first in self.first_names.items():
            devices[first] = devices.get(first) or placement.of(name)
        if homeless := [name for name, device in devices.items() if device is None]:
            raise InvalidArgumentError(
                f'device leaves out {some(homeless)}; name their submodules, or "" for all the rest'
            )
        found = named_weights(self._module)
        variables = {name: Variable(ours(found[name]), device=d) for name, d in devices.items()}
        # A worker without room says so here, once: each error that is waited for counts as seen.
        failure = None
        for variable in variables.values():
            try:
                variable.wait()
            except ResourceExhaustedError as error:
                failure = failure or error
        if failure:
            raise failure
        return variables

    def check(self) -> None:
        """Raises if a name would get the variable of a replaced submodule, or has been tied."""
        names = self.names_by_id()
        if stale := [
            name
            for name, x in named_weights(self._module).items()
            if name in self._origins
            and (names[id(x)] != self.first_names[name] or self._is_replaced(name, x))
        ]:
            raise InvalidArgumentError(
                f"the module's {some(stale)} has been replaced or tied; call from_torch again"
            )

    def names_by_id(self) -> dict[int, str]:
        """Returns the name of the variable that stands for each tensor."""
        return {id(x): self.first_names.get(name, name) for name, x in reversed(self.aliases())}

    def aliases(self) -> list[tuple[str, Any]]:
        """Returns each name with the tensor that has it now, and with any that had it at first."""
        now = named_weights(self._module)
        originals = [(name, x.get()) for name, (x, _) in self._origins.items() if name in now]
        return [(name, x) for name, x in [*originals, *now.items()] if x is not None]

    def _is_replaced(self, name: str, x: Any) -> bool:
        """Moving a module gives it new tensors, and rebuilding one may keep the old."""
        tensor, owner = self._origins[name]
        return tensor != Same(x) and owner != Same(self._owner(name))

    def _owner(self, name: str) -> Any:
        return self._module.get_submodule(name.rpartition(".")[0])


def named_weights(module: Any) -> dict[str, Any]:
    """Returns the parameters and then the buffers, under all their names."""
    parameters = dict(module.named_parameters(remove_duplicate=False))
    return parameters | dict(module.named_buffers(remove_duplicate=False))
