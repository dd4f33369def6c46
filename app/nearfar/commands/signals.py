"""Stopping a command that has working files to remove."""

import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn

# As a shell reports a signal.
_KILLED_BY = 128


@contextmanager
def cleaning_up_when_terminated() -> Iterator[None]:
    """SIGTERM and a closed terminal unwind the stack as Ctrl-C does."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> NoReturn:
        received.append(number)
        raise KeyboardInterrupt

    with ExitStack() as handlers:
        for name in ("SIGTERM", "SIGHUP"):
            # Under `nohup` the second is ignored, and Windows lacks it.
            if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
                handlers.callback(signal.signal, number, signal.signal(number, interrupt))
        try:
            yield
        except KeyboardInterrupt:
            if received:
                sys.exit(_KILLED_BY + received[0])
            raise
