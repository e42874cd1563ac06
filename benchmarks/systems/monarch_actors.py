"""Monarch's actors, with NumPy arrays in their messages."""

import os
from typing import Any

from monarch.actor import Actor, endpoint, this_host

from ..harness import demand_loopback_only, resident_bytes
from . import CHAIN, SMALL, Results, checked, only_first_result, report, time_bulk


class Worker(Actor):
    @endpoint
    async def keep(self, x: Any) -> None:
        self.x = self.y = x

    @endpoint
    async def meet(self, other: Any) -> None:
        self.other = other

    @endpoint
    async def double(self) -> Any:
        return self.x + self.x

    @endpoint
    async def add(self) -> None:
        self.y = self.y + self.x

    @endpoint
    async def take(self) -> Any:
        y, self.y = self.y, self.x
        return y

    @endpoint
    async def square(self, y: Any) -> Any:
        return y * y

    @endpoint
    async def double_then_square(self) -> Any:
        return await self.other.square.call_one(self.x + self.x)

    @endpoint
    async def pass_on(self) -> None:
        await self.other.keep.call_one(self.x)

    @endpoint
    async def pid(self) -> int:
        return os.getpid()


def measure(w0: Any, w1: Any) -> Results:
    w0.keep.call_one(SMALL).get()
    assert (w0.double.call_one().get() == 2 * SMALL).all()
    if only_first_result():
        return {}
    memory = float(resident_bytes(w0.pid.call_one().get()))
    w0.meet.call_one(w1).get()

    def chain() -> Any:
        for _ in range(CHAIN):
            w0.add.broadcast()  # which asks for no reply; an actor takes its messages in order
        return w0.take.call_one().get()

    return {
        "memory": [memory],
        "op": checked(lambda: w0.double.call_one().get(), 2 * SMALL, calls=50),
        "chain": checked(chain, (CHAIN + 1) * SMALL, turns=3, warm=0),
        "call": checked(lambda: w0.double_then_square.call_one().get(), 4 * SMALL**2, calls=25),
    } | time_bulk(
        lambda array: w0.keep.call_one(array).get(),
        lambda _: w0.pass_on.call_one().get(),
        lambda _: w1.take.call_one().get(),
    )


def main() -> None:
    demand_loopback_only()
    workers = this_host().spawn_procs({"workers": 2}).spawn("workers", Worker)
    report(measure(workers.slice(workers=0), workers.slice(workers=1)))
    os._exit(0)  # its processes end with the namespace


if __name__ == "__main__":
    main()
