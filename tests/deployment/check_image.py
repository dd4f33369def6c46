"""`make check-image`: every step of the Dockerfile, then Compose on the result. It compiles hnswlib."""

import re

import pytest

from tests.deployment import image
from tests.deployment.compose import Stack
from tests.deployment.programs import run
from tests.deployment.stack_checks import (
    assert_recalls_by_meaning,
    client_of,
    shared_folder,
    store_two_memories,
)
from tests.support.servers import AS_ROOT, conda_prefix


@pytest.fixture(scope="module")
def stack():
    version = re.match(r"python:([\d.]+)", image.instructions()[0][1])[1]
    python = conda_prefix("python", f"python {version}.*") / "bin" / "python"
    with shared_folder() as folder:
        run(python, "-m", "venv", folder / "base")
        stack = Stack(folder, image.build(folder, base=folder / "base", ready_made={}, switch_user=AS_ROOT))
        yield stack
        stack.down()


def test_the_last_stage_alone_serves_with_no_download(stack):
    assert int(stack.image.user.split(":")[0]) > 0
    stack.up("secrets", "postgres", "nearfar")
    with client_of(stack, "nearfar") as client:
        store_two_memories(client)
        assert_recalls_by_meaning(client)
    assert "NEARFAR_ADMIN_KEY_FILE" in stack.run("nearfar", "keys", "list")
    assert stack.running["nearfar"].stop() == 0
    assert not stack.is_healthy("nearfar")


def test_the_model_inside_is_the_default_one(stack):
    """So a database can move between the image and an installed nearfar."""
    script = (
        "import sys; from nearfar.settings import Settings;"
        "from nearfar.models.factory import create_embedder;"
        "print(create_embedder(Settings()).name);"
        "print(create_embedder(Settings(embedding_model=sys.argv[1])).name)"
    )
    model = stack.image.at(stack.image.env["NEARFAR_EMBEDDING_MODEL"])
    python = stack.image.at("/opt/nearfar/venv/bin/python")
    default, inside = run(python, "-c", script, model, cwd=stack.folder).splitlines()
    assert inside == default


def test_hnswlib_needs_no_recent_cpu(stack):
    (library,) = stack.image.root.rglob("hnswlib*.so")
    code = run("objdump", "--disassemble", library)
    assert len(code) > 100_000
    assert not re.search(r"%[yz]mm\d", code)


def test_no_development_tool_is_shipped(stack):
    programs = {path.name for path in stack.image.at("/opt/nearfar/venv/bin").iterdir()}
    assert "nearfar" in programs
    assert not programs & {"pytest", "ruff", "mypy", "uv"}
