"""xarray's engine "tensorwire", which opens Zarr on the workers.

xarray imports every engine whenever it opens a file. So this is a package apart, and starts no Go
runtime until it is used.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from xarray import Dataset, Variable
from xarray.backends import BackendEntrypoint, ZarrBackendEntrypoint

if TYPE_CHECKING:
    from tensorwire._core.device import DeviceLike


class Engine(BackendEntrypoint):
    """Opens a store beneath the workers' `--data-dir`, with its data variables as tensors."""

    description = "Open Zarr stores on Tensorwire's workers"

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        device: DeviceLike | None = None,
        group: str | None = None,
        mask_and_scale: Any = True,
        decode_times: Any = True,
        decode_timedelta: Any = None,
        decode_coords: Any = True,
        concat_characters: Any = True,
        use_cftime: Any = None,
    ) -> Dataset:
        """Has xarray's own Zarr engine open it through a worker, and replaces the arrays."""
        from tensorwire._core import scope
        from tensorwire._files.disk import decoded
        from tensorwire.errors import DTypeError

        from ._store import WorkerStore
        from ._variables import Stored

        target = scope.current_scope().device if device is None else scope.as_device(device)
        if target is None:
            raise DTypeError('the engine "tensorwire" needs device=, a worker\'s or a mesh')
        path = os.path.join(decoded(filename_or_obj), (group or "").strip("/"))
        dataset = ZarrBackendEntrypoint().open_dataset(
            WorkerStore(path, target),  # type: ignore[arg-type]
            consolidated=False,  # as the workers read it
            drop_variables=drop_variables,
            mask_and_scale=mask_and_scale,
            decode_times=decode_times,
            decode_timedelta=decode_timedelta,
            decode_coords=decode_coords,
            concat_characters=concat_characters,
            use_cftime=use_cftime,
        )
        for name in dataset.data_vars:
            variable: Variable = dataset.variables[name]
            if variable.dtype.kind in "biufc":
                variable.data = Stored(os.path.join(path, str(name)), target, variable)
        return dataset
