"""Times typed at the command line are the user's own, though the server may be anywhere."""

from contextlib import suppress
from datetime import tzinfo
from typing import TYPE_CHECKING, Any

from nearfar.domain import moments
from nearfar.errors import BadValueError

if TYPE_CHECKING:
    from nearfar_client import Client

# Each with whether a bare date means the end of that day.
_TIMES = {"since": False, "until": True, "as_of": False, "timestamp": False, "expires_at": True}


def users_zone(client: "Client", named: str | None = None) -> tzinfo:
    """The one named, else the namespace's, else this machine's."""
    from nearfar_client import NotFoundError

    if named is None:
        with suppress(NotFoundError):
            named = client.get_namespace().settings.get("timezone")
    try:
        return moments.machine_zone() if named is None else moments.zone_named(named)
    except BadValueError as error:
        raise error.about("timezone") from None


def with_offsets(fields: dict[str, Any], zone: tzinfo) -> dict[str, Any]:
    placed = dict(fields)
    for name in _TIMES.keys() & fields.keys():
        # The server names what is wrong with a time.
        with suppress(ValueError):
            moment = moments.place(moments.parse_local(fields[name]), zone, last=_TIMES[name])
            placed[name] = moments.to_text(moment, zone)
    return placed


def naming(zone: tzinfo) -> dict[str, Any]:
    """A recall's fields that give the server this zone: its name, or else its present offset."""
    try:
        return {"timezone": moments.zone_named(str(zone)).key}
    except ValueError:
        return {"as_of": moments.to_text(moments.now(), zone)}
