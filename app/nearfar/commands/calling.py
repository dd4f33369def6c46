"""What the commands that call a running server share: its address, their common options, and stdin."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from nearfar.commands import Commands
from nearfar.errors import InvalidInputError, NearfarError

if TYPE_CHECKING:
    from nearfar_client import Client

SELECTION = ("filter", "since", "until", "conversation", "speaker", "kind")
KINDS = ("memory", "episode")
_MOST_STDIN = 64 * 2**20


def add_command(
    commands: Commands, name: str, summary: str, description: str, *, namespaced: bool = True
) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name,
        help=summary,
        description=description,
        epilog="It calls a running server. A key, if one is needed, goes in NEARFAR_API_KEY.",
    )
    if namespaced:
        parser.add_argument("-n", "--namespace", metavar="NAME", help="whose memory (default)")
    parser.add_argument("--url", help="the server; beats NEARFAR_URL (http://127.0.0.1:8000)")
    parser.set_defaults(parser=parser)
    return parser


class _Once(argparse.Action):
    """Keeping only the last would drop a condition from a delete."""

    def __call__(
        self, _: object, arguments: argparse.Namespace, value: object, option: object = None
    ) -> None:
        if getattr(arguments, self.dest) is not None:
            raise argparse.ArgumentError(self, "is given more than once; give it once")
        setattr(arguments, self.dest, value)


def add_selection(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument_group("only memories that match").add_argument, action=_Once)
    add("--filter", type=json_object, metavar="JSON", help="""on metadata, such as '{"topic": "tax"}'""")
    add("--since", metavar="TIME", help="ISO 8601 or epoch seconds; your own time unless it has an offset")
    add("--until", metavar="TIME", help="likewise; a date means all of that day")
    add("--conversation", metavar="NAME")
    add("--speaker", metavar="NAME")
    add("--kind", choices=KINDS)


def json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError("""should be a JSON object, quoted like '{"topic": "tax"}'""")
    return value


def given(arguments: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


@contextmanager
def connected(arguments: argparse.Namespace) -> Iterator["Client"]:
    import nearfar_client

    variables = _variables()
    url = variables.get("NEARFAR_URL")
    if url is None and (port := variables.get("NEARFAR_PORT", "")).isdecimal():
        url = f"http://127.0.0.1:{port}"
    try:
        with nearfar_client.Client(
            url if arguments.url is None else arguments.url,
            api_key=variables.get("NEARFAR_API_KEY"),
            namespace=getattr(arguments, "namespace", None),
            # Someone is waiting at the terminal.
            retries=2,
            max_wait=5,
        ) as client:
            yield client
    except nearfar_client.NearfarError as error:
        raise NearfarError(None, str(error), None) from None


def _variables() -> dict[str, str]:
    """Those that are not blank. The settings module is too slow to import here."""
    from nearfar.env_file import read_variables

    return {name: text for name, value in read_variables().items() if (text := value.strip())}


def text_of(arguments: argparse.Namespace, words: list[str], what: str) -> str:
    """The words; or stdin, if they are `-`, or if there are none and it is not a terminal."""
    if words and words != ["-"]:
        return " ".join(words)
    if not words and (sys.stdin is None or sys.stdin.isatty()):
        arguments.parser.error(f"give {what}, or pipe it in")
    return read_stdin().rstrip("\n")


def read_stdin() -> str:
    """As UTF-8, whatever the locale, with any style of line ending."""
    data = sys.stdin.buffer.read(_MOST_STDIN + 1) if sys.stdin else b""
    if len(data) > _MOST_STDIN:
        raise InvalidInputError(
            "stdin", f"is over {_MOST_STDIN >> 20} MiB", "split it, or use `nearfar import`"
        )
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInputError("stdin", f"line {line} is not UTF-8 text", "save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
