"""The files' `supersedes`: led past records that have expired, and refused where they cannot be stored."""

import numpy as np
from numpy.typing import NDArray

from nearfar.domain import moments
from nearfar.domain.faults import quoted
from nearfar.domain.namespace import Head
from nearfar.store.reader import Reader
from nearfar.transfer.found import Found
from nearfar.transfer.options import BadRecordError, at_line


def bypass_expired(files: list[Found]) -> None:
    """What an expired record superseded is live again, unless a later memory of the chain still stands."""
    before = {id_: links[0] for found in files for id_, links in found.expired.items()}
    after = {id_: links[1] for found in files for id_, links in found.expired.items()}
    for found in files if before else ():
        for at in found.linking:
            each = found.get(at)
            each.superseded_by = _past_expired(each.superseded_by, after)
            standing = None if each.restored else _past_expired(each.draft.supersedes, before)
            found.amend(at, each, supersedes=standing or each.draft.supersedes)


def _past_expired(id_: str | None, following: dict[str, str | None]) -> str | None:
    """The first of its chain that has not expired. `following` leads from each expired id to the next."""
    passed = []
    while id_ is not None and id_ in following:
        passed.append(id_)
        # Cut, so that a circle ends.
        following[id_], id_ = None, following[id_]
    following |= dict.fromkeys(passed, None if id_ in passed else id_)
    return id_


def check_links(
    reader: Reader, head: Head | None, files: list[Found], ids: NDArray[np.int64], now: int
) -> dict[str, str]:
    """Refuses a `supersedes` that could not be stored. `ids` are hashes, in the order of storing.

    Gives the successor of each memory that was deleted while that successor stayed.
    """
    # For each id that is superseded: by which id, in which file and on which line.
    links: dict[str, tuple[str, str, int]] = {}
    for found in files:
        for at in found.linking:
            each, line = found.get(at), int(found.table()["line"][at])
            if (target := each.draft.supersedes) and not each.restored:
                source, label, first = links.setdefault(target, (each.id, found.label, line))
                if source != each.id:
                    rival = f"line {first}" if label == found.label else f"line {first} of {label}"
                    raise _fault(found.label, line, f"{rival} supersedes the same memory", "keep one")
    if not links:
        return {}
    linked = list({id_ for target, (source, _, _) in links.items() for id_ in (target, source)})
    places = {int(ids[at]): at for at in np.flatnonzero(np.isin(ids, list(map(hash, linked))))}
    rows = reader.links(head, "id", linked) if head else []
    stored = {row.id: row for row in rows if (row.expires_at or moments.LATEST) > now}
    expired = {id_ for found in files for id_ in found.expired}
    successors = {}
    for target, (source, label, line) in links.items():
        is_older = target in expired or places.get(hash(target), len(ids)) < places[hash(source)]
        if target == source or not (is_older or target in stored):
            raise _fault(
                label,
                line,
                f"{quoted(target)} is neither stored nor an older memory of the file",
                "name one that is, or leave the field out",
            )
        other = stored[target].superseded_by if target in stored else None
        if other and other != source and other not in expired:
            raise _fault(
                label,
                line,
                f"{quoted(target)} is already superseded by {quoted(other)}",
                "name that memory instead",
            )
        if target not in stored and source in stored:
            successors[target] = source
    return successors


def _fault(label: str, line: int, cause: str, fix: str) -> BadRecordError:
    return at_line(line, cause, fix, field="supersedes").at(label)
