"""What a caller may touch."""

from dataclasses import dataclass

from nearfar.domain.faults import quoted
from nearfar.errors import ForbiddenError


@dataclass(frozen=True, slots=True)
class Grant:
    """One namespace or, with `prefix`, all that start with `namespace`. Writing includes reading."""

    namespace: str
    prefix: bool = False
    write: bool = False

    def covers(self, name: str) -> bool:
        return name.startswith(self.namespace) if self.prefix else name == self.namespace


@dataclass(frozen=True, slots=True)
class Access:
    grants: tuple[Grant, ...]
    admin: bool = False
    # Of the key that was shown, if one was. It is no secret.
    key_id: str | None = None

    def require(self, namespace: str, *, write: bool = False) -> None:
        """The refusal is the same whether or not the namespace exists."""
        if not any(grant.covers(namespace) and (grant.write or not write) for grant in self.grants):
            action = "write" if write else "read"
            raise ForbiddenError(
                "namespace", f"this key may not {action} {quoted(namespace)}", "use one that is granted it"
            )

    def require_admin(self) -> None:
        if not self.admin:
            raise ForbiddenError("Authorization", "this call needs an admin key", "use one")


NO_ACCESS = Access(())
FULL_ACCESS = Access((Grant("", prefix=True, write=True),), admin=True)
