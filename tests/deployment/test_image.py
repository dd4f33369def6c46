"""The quick checks of the Dockerfile. `make check-image` runs its steps."""

import re
import sys
from pathlib import Path

import pytest

from tests.deployment.image import instructions, is_ignored
from tests.deployment.programs import ROOT, run


def test_hadolint_finds_nothing():
    run(Path(sys.executable).with_name("hadolint"), "--failure-threshold=style", ROOT / "Dockerfile")


def test_the_image_is_built_with_the_uv_that_wrote_the_lock_file():
    version = re.search(r"UV_VERSION := (\S+)", (ROOT / "Makefile").read_text())[1]
    assert any(f"uv=={version}" in rest for _, rest in instructions())


@pytest.mark.parametrize("path", [".env", "app/.env", ".git/config", "backup.jsonl", "data/nearfar.db"])
def test_secrets_and_data_stay_out_of_the_build(path):
    assert is_ignored(path)
    assert not is_ignored("app/nearfar/commands/main.py")
