"""The argument parser of every command."""

import argparse
from typing import Any, NoReturn

from nearfar.commands.terminal import printable


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line, where argparse would bury it under the whole usage."""
        self.exit(2, f"{self.prog}: {printable(message)}; see `{self.prog} --help`\n")


class ShowVersion(argparse.Action):
    """argparse's own needs the version up front, and looking it up would slow every command."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(parser.prog, version("nearfar"))
        parser.exit()


def utf8_text(argument: str) -> str:
    """For an argument that goes straight to the database."""
    try:
        argument.encode()
    except UnicodeEncodeError:
        raise argparse.ArgumentTypeError("is not UTF-8 text; use a UTF-8 terminal") from None
    return argument
