"""Conversations that fork wherever a question was edited or an answer regenerated."""

from typing import Any

from nearfar.transfer.formats.source import Json

LEFT_OUT = "answers that were regenerated or edited away were left out"


def branch_to(nodes: Json, last: Any, parent_key: str) -> list[Json]:
    """From the root to `last`, the node that was on screen; to the final node if there is no such one."""
    at = last if isinstance(last, str) and last in nodes else next(reversed(nodes), None)
    branch: dict[str, Json] = {}
    while isinstance(at, str) and at not in branch and isinstance(node := nodes.get(at), dict):
        branch[at] = node
        at = node.get(parent_key)
    return list(reversed(branch.values()))
