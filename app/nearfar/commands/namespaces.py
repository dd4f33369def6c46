"""`nearfar namespaces` and `nearfar tune`."""

import argparse
import sys

from nearfar.commands import Commands
from nearfar.commands.calling import RANKING, add_command, add_ranking, connected, given
from nearfar.commands.terminal import aligned, print_json, settings_line


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "namespaces",
        "list the namespaces",
        "List the namespaces that the key may read, with their sizes and their own settings.",
        namespaced=False,
    )
    parser.add_argument("--prefix", default="", help="only names that start with this")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each")
    parser.set_defaults(run=show)

    parser = add_command(
        commands,
        "tune",
        "keep ranking settings on a namespace",
        "Keep ranking settings on a namespace, for every later recall, and show all that it has.",
    )
    parser.add_argument("--reset", action="store_true", help="clear the ranking settings that are not given")
    add_ranking(parser, "ranking, in place of the server's")
    parser.set_defaults(run=tune)


def show(arguments: argparse.Namespace) -> None:
    rows = []
    with connected(arguments) as client:
        for each in client.namespaces(prefix=arguments.prefix, page_size=500):
            if arguments.json:
                print_json(each)
            else:
                rows.append((each.name, str(each.memories), str(each.pending), settings_line(each.settings)))
    if rows:
        print(*map(str.rstrip, aligned([("NAME", "MEMORIES", "PENDING", "SETTINGS"), *rows])), sep="\n")
    elif not arguments.json:
        print("No namespaces found; `nearfar remember` makes one.", file=sys.stderr)


def tune(arguments: argparse.Namespace) -> None:
    changes = (dict.fromkeys(RANKING) if arguments.reset else {}) | given(arguments, RANKING)
    with connected(arguments) as client:
        # Read first, since an update would create a misspelt namespace.
        namespace = client.get_namespace()
        if changes:
            namespace = client.update_namespace(**changes)
    own = settings_line(namespace.settings) or "no settings of its own"
    print(f"Namespace {namespace.name!r} has {own}.")
