"""`nearfar remember`."""

import argparse
from typing import TYPE_CHECKING, Any

from nearfar.commands import Commands
from nearfar.commands.calling import (
    KINDS,
    add_command,
    connected,
    given,
    json_object,
    text_of,
    users_zone,
    with_offsets,
)
from nearfar.commands.terminal import print_json, printable
from nearfar.errors import InvalidInputError, NearfarError

if TYPE_CHECKING:
    from nearfar_client import Client

_FIELDS = (
    "id",
    "supersedes",
    "pinned",
    "metadata",
    "timestamp",
    "expires_at",
    "conversation",
    "speaker",
    "kind",
)


def register(commands: Commands) -> None:
    parser = add_command(commands, "remember", "store a memory", "Store a memory, and print its id.")
    add = parser.add_argument
    add("text", nargs="*", metavar="TEXT", help="what to remember; stdin if it is - or absent")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--lines", action="store_true", help="store each line as a memory, oldest first")
    output.add_argument("--json", action="store_true", help="print the stored memory")
    add("--id", help="your own id; one that exists is replaced")
    add("--pin", dest="pinned", action="store_const", const=True, help="a lasting fact: always near")
    add("--supersedes", metavar="ID", help="the memory that this one corrects")
    add("--metadata", type=json_object, metavar="JSON", help="""such as '{"topic": "tax"}'""")
    add("--timestamp", metavar="TIME", help="when it happened (now); ISO 8601 or epoch seconds")
    add("--expires-at", metavar="TIME", help="when to forget it")
    add("--conversation", metavar="NAME", help="which dialogue it is a turn of")
    add("--speaker", metavar="NAME", help="who spoke")
    add("--kind", choices=KINDS, help="an episode is a summary that closes a stretch of work")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    fields = given(arguments, _FIELDS)
    if arguments.lines and fields.keys() & {"id", "supersedes"}:
        arguments.parser.error(
            "--id and --supersedes are for one memory, so leave out either them or --lines"
        )
    text = text_of(arguments, arguments.text, "the text to remember")
    if not text.strip():
        raise InvalidInputError(None, "there is no text to remember", "give some, or check what is piped in")
    if arguments.lines:
        return _remember_lines(arguments, text, fields)
    with connected(arguments) as client:
        memory = client.remember(text, **_in_users_time(client, fields))
    return print_json(memory) if arguments.json else print(printable(memory.id))


def _in_users_time(client: "Client", fields: dict[str, Any]) -> dict[str, Any]:
    return with_offsets(fields, users_zone(client)) if fields.keys() & {"timestamp", "expires_at"} else fields


def _remember_lines(arguments: argparse.Namespace, text: str, fields: dict[str, Any]) -> None:
    import nearfar_client

    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    with connected(arguments) as client:
        fields = _in_users_time(client, fields)
        memories: Any = ({"content": line, **fields} for _, line in lines)
        try:
            print(*client.remember_many(memories), sep="\n")
        except nearfar_client.NearfarError as error:
            message = error.message(lambda index, field: f"line {lines[index][0]}, {field}")
            if error.stored:
                print(*error.stored, sep="\n")
                message += f" (the lines before line {lines[len(error.stored)][0]} are stored)"
            raise NearfarError(None, message, None) from None
