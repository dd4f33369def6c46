"""Keys. Only a key's digest is ever stored."""

import hashlib
import secrets
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, model_validator

from nearfar.domain.access import FULL_ACCESS, Access, Grant
from nearfar.domain.fields import Label, Name
from nearfar.domain.memory import Input
from nearfar.errors import BadValueError

# A server acts on what the database said about keys for this long, and no longer.
TRUST_SECONDS = 1.0
MAX_GRANTS = 100
_ID_DIGITS = 16


class GrantRequest(Input):
    namespace: Name | None = Field(None, description="Exactly this namespace; no character is a wildcard.")
    prefix: Label | None = Field(None, description="Every namespace that starts with this; empty for all.")
    access: Literal["read", "write"] = Field(description="Writing includes reading.")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.namespace is None) == (self.prefix is None):
            raise BadValueError(None, "send either namespace or prefix", None)
        return self

    def grant(self) -> Grant:
        return Grant(self.namespace or self.prefix or "", self.prefix is not None, self.access == "write")


class KeyRequest(Input):
    name: Label = Field("", description="A note of who holds it.")
    admin: bool = Field(False, description="It may manage keys, and write every namespace.")
    grants: list[GrantRequest] = Field([], max_length=MAX_GRANTS, fail_fast=True)

    @model_validator(mode="after")
    def _opens_something(self) -> Self:
        if self.admin and self.grants:
            raise BadValueError(
                None, "an admin key may write every namespace", "leave out either admin or the grants"
            )
        if not self.admin and not self.grants:
            raise BadValueError(
                None, "this key would open nothing", "give it grants, or make it an admin key"
            )
        return self


@dataclass(frozen=True, slots=True)
class Key:
    digest: str
    name: str
    admin: bool
    grants: tuple[Grant, ...]
    created_at: int
    revoked_at: int | None = None

    @property
    def id(self) -> str:
        return id_of(self.digest)

    def access(self) -> Access:
        return Access(FULL_ACCESS.grants if self.admin else self.grants, self.admin, self.id)


def new_secret() -> str:
    return "nf_" + secrets.token_hex(32)


def digest_of(secret: bytes) -> str:
    """A key is random and long, so a slow or salted hash would add nothing."""
    return hashlib.sha256(secret).hexdigest()


def id_of(digest: str) -> str:
    return digest[:_ID_DIGITS]
