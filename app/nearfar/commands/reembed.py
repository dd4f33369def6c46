"""`nearfar reembed`."""

import argparse
from contextlib import closing

from nearfar.commands import Commands


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "reembed",
        help="move the database to another embedding model",
        description="Embed every memory again with the model that NEARFAR_EMBEDDING_* names. Servers of "
        "the old model keep working until the last step. If it is stopped, run it again to go on.",
    )
    parser.add_argument(
        "--replace-supplied",
        action="store_true",
        help="also replace vectors that callers sent, by embedding those memories' content",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from nearfar.models.factory import create_embedder
    from nearfar.progress import progress_callback
    from nearfar.service.reembed import reembed
    from nearfar.settings import load_settings
    from nearfar.startup import open_store

    settings = load_settings()
    with (
        closing(create_embedder(settings)) as embedder,
        open_store(settings) as store,
        progress_callback("Embedding", "memories") as show,
    ):
        outcome = reembed(store, embedder, show, replace_supplied=arguments.replace_supplied)

    if outcome.old is None:
        print(f"Nothing to do: {store.location} has never been used, and takes its model at the first start.")
    elif outcome.new is None:
        print(f"Nothing to do: the database holds vectors of {outcome.old.name}, which the settings name.")
    else:
        print(f"Re-embedded {outcome.rows:,} memories: {outcome.old.name} is now {outcome.new.name}.")
        if outcome.replaced_supplied:
            print(f"Replaced {outcome.replaced_supplied:,} vectors that callers had sent.")
        print("Restart every server with these settings.")
    if outcome.discarded:
        print(f"Discarded an unfinished run's new vectors for {outcome.discarded:,} memories.")
