"""The subcommands of `nearfar`.

Each module has `register(commands)`, which adds its parsers and sets `run`. It imports the rest of the
package only once it runs, so that no command pays for another's imports.
"""

import argparse
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def utf8_text(argument: str) -> str:
    """For an argument that goes straight to the database."""
    try:
        argument.encode()
    except UnicodeEncodeError:
        raise argparse.ArgumentTypeError("is not UTF-8 text; use a UTF-8 terminal") from None
    return argument
