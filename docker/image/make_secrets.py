"""Makes the passwords and the first key of the Compose stack, unless they exist.

Each folder is a volume that only one service mounts. The secrets are printed only with --show, so that they
stay out of the logs.
"""

import argparse
import os
import secrets
from pathlib import Path

SHOW = "docker compose run --rm secrets --show"
# Postgres and Grafana run as other users. The volume, not the mode, keeps the other services out.
SHARED, PRIVATE = 0o644, 0o600


def keep(path: Path, new: str, mode: int) -> str:
    """What the file holds, which is `new` if there was none."""
    if not path.exists():
        draft = path.with_suffix(".new")
        with draft.open("w") as file:
            draft.chmod(mode)
            file.write(new)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    return path.read_text().strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--show", action="store_true", help="print the secrets")
    given = parser.parse_args()
    nearfar, postgres, grafana = (given.folder / name for name in ("nearfar", "postgres", "grafana"))

    key = keep(nearfar / "admin_key", f"nf_{secrets.token_urlsafe(32)}", PRIVATE)
    dashboards = keep(grafana / "password", secrets.token_hex(16), SHARED)
    database = keep(postgres / "nearfar_password", secrets.token_hex(16), SHARED)
    superuser = keep(postgres / "superuser_password", secrets.token_hex(16), SHARED)
    keep(nearfar / "pgpass", f"*:*:*:nearfar:{database}", PRIVATE)

    if given.show:
        print(f"NEARFAR_API_KEY={key}")
        print(f"GRAFANA_ADMIN_PASSWORD={dashboards}")
        print(f"POSTGRES_NEARFAR_PASSWORD={database}")
        print(f"POSTGRES_SUPERUSER_PASSWORD={superuser}")
    else:
        print(f"The admin key and the passwords are in place. To read them: {SHOW}")


if __name__ == "__main__":
    main()
