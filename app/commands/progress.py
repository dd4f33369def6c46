"""A progress bar on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def progress_bar(title: str, unit: str) -> Iterator[Callable[[int, int], None]]:
    """Gives `show(done, total)`. The bar appears at the first call and ends when all is done."""
    from tqdm import tqdm

    with ExitStack() as stack:
        bar: Any = None

        def show(done: int, total: int) -> None:
            nonlocal bar
            if bar is None:
                # A log gets a line now and then; a terminal, a moving bar.
                seconds = 0.1 if sys.stderr.isatty() else 10
                bar = tqdm(
                    desc=title,
                    unit=unit,
                    unit_scale=total > 9999,
                    initial=done,
                    total=total,
                    mininterval=seconds,
                )
                stack.callback(bar.close)
            bar.update(done - bar.n)
            if done >= total:
                bar.close()

        yield show
