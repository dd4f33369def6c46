"""`nearfar mcp`."""

import argparse
import signal

from nearfar.commands import Commands


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "mcp",
        help="serve MCP over stdin and stdout",
        description="Serve MCP to the program that starts this command. It opens the database that the "
        "settings name, so no server need be running, and any number of these can share one memory.",
    )
    parser.add_argument(
        "-n", "--namespace", metavar="NAME", help="use only this one, and hide it from the model"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    # The thread that reads stdin cannot be interrupted, and every acknowledged write is already durable.
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    from nearfar.mcp.stdio import serve_stdio
    from nearfar.settings import load_settings
    from nearfar.startup import open_service

    serve_stdio(load_settings(), open_service, arguments.namespace)
