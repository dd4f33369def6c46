"""Progress, on standard error."""

import sys
from typing import Any

from tqdm import tqdm


def progress(doing: str, unit: str, total: int) -> "tqdm[Any]":
    # A log gets a line now and then; a terminal, a moving bar.
    seconds = 0.1 if sys.stderr.isatty() else 10
    return tqdm(desc=doing, unit=f" {unit}", total=total, mininterval=seconds, smoothing=0)
