"""The log's line for each worker that a mesh has lost."""

from .. import _bridge


def _log(_: int) -> None:
    import logging  # which is slow to load, and seldom needed

    for line in _bridge.take_notices():
        logging.getLogger("tensorwire").warning("tensorwire: %s", line)


def listen() -> None:
    """Has the threads that wait for the core log its notices."""
    # The core keeps only the address, so a second reference outlasts a reload of this module.
    _bridge.on_notice(id(_bridge.__dict__.setdefault("_on_notice", _log)))
