"""`nearfar tune`."""

import argparse

from nearfar.commands import Commands
from nearfar.commands.calling import add_command, connected, given
from nearfar.commands.ranking import RANKING, add_ranking
from nearfar.commands.terminal import settings_line


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "tune",
        "keep ranking settings on a namespace",
        "Keep ranking settings on a namespace, for every later recall, and show all that it has.",
    )
    parser.add_argument("--reset", action="store_true", help="clear the ranking settings that are not given")
    add_ranking(parser, "ranking, in place of the server's")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    changes = (dict.fromkeys(RANKING) if arguments.reset else {}) | given(arguments, RANKING)
    with connected(arguments) as client:
        # Read first, since an update would create a misspelt namespace.
        namespace = client.get_namespace()
        if changes:
            namespace = client.update_namespace(**changes)
    own = settings_line(namespace.settings) or "no settings of its own"
    print(f"Namespace {namespace.name!r} has {own}.")
