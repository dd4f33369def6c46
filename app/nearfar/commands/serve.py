"""`nearfar serve`."""

import argparse

from nearfar.commands import Commands


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "serve",
        help="run the service",
        description="Run the service. Settings come from NEARFAR_* and from .env.",
    )
    parser.add_argument("--host", help="beats NEARFAR_HOST (127.0.0.1)")
    parser.add_argument("--port", type=int, help="beats NEARFAR_PORT (8000)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from nearfar.api.server import serve
    from nearfar.settings import load_settings
    from nearfar.startup import open_service

    given = {name: value for name in ("host", "port") if (value := getattr(arguments, name)) is not None}
    settings = load_settings(**given)
    serve(settings, open_service)
