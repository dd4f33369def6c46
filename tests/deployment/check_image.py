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


def test_the_models_inside_are_the_default_ones(stack):
    """So a database can move between the image and an installed nearfar."""
    script = (
        "from nearfar.settings import Settings; from nearfar.models.factory import create_embedder;"
        "embedder = create_embedder(Settings()); embedder.fetch_for(['собака']);"
        "print(embedder.name, [embedder.embed_query(text).tolist() for text in ('dog', 'собака')]);"
        "from nearfar.models.reranker import create_reranker; reranker = create_reranker(Settings());"
        "reranker.warm(); print(reranker.logits('a pet?', ['a dog']))"
    )
    command = (stack.image.at("/opt/nearfar/venv/bin/python"), "-c", script)
    bundle = stack.image.at(stack.image.env["NEARFAR_EMBEDDING_BUNDLE"])
    alone = (f"NEARFAR_EMBEDDING_BUNDLE={bundle}", f"HF_HOME={stack.folder / 'no-hub'}", "HF_HUB_OFFLINE=1")
    assert run("env", *alone, *command, cwd=stack.folder) == run(*command, cwd=stack.folder)


def test_hnswlib_needs_no_recent_cpu(stack):
    (library,) = stack.image.root.rglob("hnswlib*.so")
    code = run("objdump", "--disassemble", library)
    assert len(code) > 100_000
    assert not re.search(r"%[yz]mm\d", code)


def test_no_development_tool_is_shipped(stack):
    programs = {path.name for path in stack.image.at("/opt/nearfar/venv/bin").iterdir()}
    assert "nearfar" in programs
    assert not programs & {"pytest", "ruff", "mypy", "uv"}
