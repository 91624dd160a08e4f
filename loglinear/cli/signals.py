"""Ctrl-C and SIGTERM."""

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


class _Terminated(KeyboardInterrupt):
    pass


def terminate_as_interrupt() -> AbstractContextManager[None]:
    """Within this, SIGTERM unwinds as Ctrl-C does."""

    def interrupt(*_: Any) -> None:
        raise _Terminated

    return _handling(interrupt, signal.SIGTERM)


def uninterrupted() -> AbstractContextManager[None]:
    """Within this, neither signal has any effect."""
    return _handling(signal.SIG_IGN, signal.SIGINT, signal.SIGTERM)


def status(interrupt: KeyboardInterrupt) -> int:
    """The exit status that shells use for the signal behind an interrupt."""
    terminated = isinstance(interrupt.__cause__ or interrupt, _Terminated)
    return 128 + (signal.SIGTERM if terminated else signal.SIGINT)


@contextmanager
def _handling(handler: Any, *numbers: int) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        numbers = ()  # signals reach only the main thread
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)
