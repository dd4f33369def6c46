"""The `nearfar` command."""

import argparse
import os
import sys
from collections.abc import Sequence

from app.commands import eval, export, import_, keys, reembed, serve
from app.errors import NearfarError

_COMMANDS = (serve, keys, export, import_, reembed, eval)
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    # Nothing here is a large matrix product, and BLAS's idle threads would spin on cores that recalls need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    parser = argparse.ArgumentParser(prog="nearfar", description="Memory recall for AI agents.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.register(commands)
    arguments = parser.parse_args(argv)
    try:
        return arguments.run(arguments) or 0
    except NearfarError as error:
        print(f"nearfar: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
