"""What must hold of the Compose stack, whichever way its image was made."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.deployment.compose import Stack


@contextmanager
def shared_folder() -> Iterator[Path]:
    """Unlike pytest's, one that the services' users can enter."""
    with tempfile.TemporaryDirectory(prefix="nearfar-") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


def shown_secrets(stack: Stack) -> dict[str, str]:
    """Runs the very command that the first start names."""
    command = stack.said["secrets"].partition("docker compose run --rm ")[2].split()
    return dict(line.split("=", 1) for line in stack.run(*command).splitlines())


def client_of(stack: Stack, name: str) -> httpx.Client:
    headers = {"Authorization": f"Bearer {shown_secrets(stack)['NEARFAR_API_KEY']}"}
    return httpx.Client(base_url=stack.published(name), headers=headers, timeout=60, trust_env=False)


def store_two_memories(client: httpx.Client) -> None:
    for content in ("My dog is called Biscuit.", "The invoice is due on Friday."):
        assert client.post("/memories", json={"content": content}).status_code == 201


def assert_recalls_by_meaning(client: httpx.Client) -> None:
    answer = client.post("/recall", json={"query": "pet name"}).json()
    assert (answer["results"][0]["content"], answer["degraded"]) == ("My dog is called Biscuit.", [])
