"""Progress bars, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tqdm import tqdm


def progress(doing: str, unit: str, total: int, done: int = 0) -> "tqdm[Any]":
    # A log gets a line now and then; a terminal, a moving bar.
    seconds = 0.1 if sys.stderr.isatty() else 10
    return tqdm(
        desc=doing,
        unit=f" {unit}",
        unit_scale=total > 9999,
        initial=done,
        total=total,
        mininterval=seconds,
        smoothing=0,
    )


@contextmanager
def progress_callback(doing: str, unit: str) -> Iterator[Callable[[int, int], None]]:
    """Gives `show(done, total)`. A bar lasts until all is done; if more work turns up, so does another."""
    with ExitStack() as stack:
        bar: tqdm[Any] | None = None

        def show(done: int, total: int) -> None:
            nonlocal bar
            if bar is None or (bar.disable and done < total):
                bar = stack.enter_context(progress(doing, unit, total, done))
            bar.total = total
            bar.update(done - bar.n)
            if done >= total:
                bar.close()

        yield show
