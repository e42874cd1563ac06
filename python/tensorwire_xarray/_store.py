"""A worker's directory as a store of zarr-python, for metadata and coordinates."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Iterable
from typing import NoReturn

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype

from tensorwire._core.device import Device
from tensorwire._files.worker import fetch
from tensorwire.errors import NotFoundError


class WorkerStore(Store):
    """Only reads. Each key is a round trip to the worker, or to the first of a mesh."""

    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(self, path: str, device: Device) -> None:
        super().__init__(read_only=True)
        self._path, self._device = path, device
        names = fetch(os.path.join(path, "."), device, 0, 0)
        if not isinstance(names, list) or not {"zarr.json", ".zgroup"} & set(names):
            raise NotFoundError(f"{path!r} is no Zarr group in the worker's data directory")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WorkerStore) and repr(self) == repr(other)

    def __repr__(self) -> str:
        return f"{self._path!r} on {self._device}"

    async def _fetch(self, key: str, start: int, stop: int) -> bytes | list[str] | None:
        path = os.path.join(self._path, key or ".")
        return await asyncio.to_thread(fetch, path, self._device, start, stop)

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        start, stop = 0, sys.maxsize
        if isinstance(byte_range, RangeByteRequest):
            start, stop = byte_range.start, byte_range.end
        elif isinstance(byte_range, OffsetByteRequest):
            start = byte_range.offset
        elif byte_range is not None:
            start = -byte_range.suffix or stop
        data = await self._fetch(key, start, stop)
        return prototype.buffer.from_bytes(data) if isinstance(data, bytes) else None

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, part) for key, part in key_ranges]

    async def exists(self, key: str) -> bool:
        return isinstance(await self._fetch(key, 0, 0), bytes)

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        names = await self._fetch(prefix, 0, 0)
        for name in names if isinstance(names, list) else ():
            yield name

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError("opening a dataset neither writes nor lists a whole store")

    set = delete = list = list_prefix = _refuse
