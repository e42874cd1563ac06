"""The log's lines about workers, such as one for each that a mesh has lost."""

from .. import _bridge


def warn(line: str) -> None:
    """Logs a warning."""
    import logging  # which is slow to load, and seldom needed

    logging.getLogger("tensorwire").warning("tensorwire: %s", line)


def _log(_: int) -> None:
    for line in _bridge.take_notices():
        warn(line)


def listen() -> None:
    """Has the threads that wait for the core log its notices."""
    # The core keeps only the address, so a second reference outlasts a reload of this module.
    _bridge.on_notice(id(_bridge.__dict__.setdefault("_on_notice", _log)))
