"""Every example in the docs runs.

A page's fenced blocks are followed from top to bottom, against a server of the page's own that stands in for
localhost:8000. `sh` and `python` are run; `json`, `toml` and `yaml` are parsed, and an MCP host's
configuration is connected to; `dotenv` is loaded as settings; the keys of `json output` must be in what the
block before printed. A block that cannot run says so where readers see it, in a comment or in the paragraph
after it: "Not run by the tests: REASON." or "Tested by tests/FILE.py."
"""

import pytest

from tests.doc_blocks import ROOT, blocks_of
from tests.doc_reader import Reader

PAGES = [ROOT / "README.md", ROOT / "client" / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def follow(markdown, folder):
    blocks = blocks_of(markdown)
    faults = [f"line {block.line}: {fault}" for block in blocks if (fault := block.fault())]
    assert not faults, "\n".join(faults)
    with Reader(folder) as reader:
        for block in blocks:
            try:
                if not block.is_excused:
                    reader.follow(block)
            except Exception as error:
                raise AssertionError(f"line {block.line}: {error}") from error


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_examples_of_a_page_run(page, tmp_path):
    follow(page.read_text(encoding="utf-8"), tmp_path)


@pytest.mark.parametrize(
    ("markdown", "fault"),
    [
        ("```\nls\n```", "its language"),
        ("- Then:\n\n  ```sh\n  docker compose up\n  ```", "line 3: `docker` cannot run"),
        ("```sh\ncurl https://nearfar.test\n```", "cannot run"),
        ("```sh\nmake run\n```\n\nText.\n\nNot run by the tests: too far down.", "cannot run"),
        ("```sh\nmake run\n```\n<!-- Not run by the tests: unseen. -->", "cannot run"),
        ("```sh\nmake run\n```\n```sh\n# Not run by the tests: another's.\n```", "cannot run"),
        ("```sh\nmake run\n```\n\nTested by `tests/test_absent.py`.", "does not exist"),
        ('```json\n{"a": ...}\n```', "line 1: Expecting value"),
        ("```dotenv\nNEARFAR_WINDW=5\n```", "did you mean NEARFAR_WINDOW"),
    ],
)
def test_a_faulty_block_fails(markdown, fault, tmp_path):
    with pytest.raises(AssertionError, match=fault):
        follow(markdown, tmp_path)


def test_examples_that_go_wrong_fail_and_state_carries_over(tmp_path):
    recall = """curl -s localhost:8000/recall -d '{"query": "a"}'"""
    with Reader(tmp_path) as reader:

        def run(language, code):
            reader.follow(*blocks_of(f"```{language}\n{code}\n```"))

        run("sh", "SIZE=7")
        run("sh", f"NEARFAR_WINDOW=$SIZE nearfar serve\n{recall} | tee answer | grep '\"window\":7,'")
        run("json output", '{"settings": {"window": 7}}')
        run("python", "import os")
        run("python", "assert os.environ['SIZE'] == '7' and os.path.exists('answer')")
        for language, code, fault in [
            ("json output", '{"settings": {"windw": 7}}', "settings.windw"),
            ("sh", recall.replace("query", "qeury") + " | cat\ntrue", "exited with 22"),
            ("python", "1 / 0", "raised an exception"),
        ]:
            with pytest.raises(AssertionError, match=fault):
                run(language, code)
