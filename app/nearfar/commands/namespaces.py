"""`nearfar namespaces`."""

import argparse
import sys

from nearfar.commands import Commands
from nearfar.commands.calling import add_command, connected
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
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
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
