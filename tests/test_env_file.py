"""`.env` as people save and type it."""

from pathlib import Path

import pytest

from nearfar.env_file import read_variables
from nearfar.errors import ConfigurationError
from nearfar.settings import load_settings

CLEAN = "# café\nNEARFAR_PORT=8123\nNEARFAR_DATA_DIR=/srv/café\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content):
        Path(".env").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings()

    return load


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.partition("\n")[2].encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        "export NEARFAR_PORT = \"8123\"  # ours\n  nearfar_data_dir='/srv/café' \n",
        b"# caf\xe9, in a Windows code page\n" + CLEAN.encode(),
        'another program\'s line\nOTHER="a" b\nMY_NEARFAR_PORT\n' + CLEAN,
        "ROOT=/srv\nNEARFAR_DATA_DIR=${ROOT}/café\nNEARFAR_PORT=${NO_SUCH_PORT:-8123}\n",
    ],
)
def test_ways_of_saving_it_give_the_same_settings(load, content):
    settings = load(content)
    assert (settings.port, settings.data_dir) == (8123, Path("/srv/café"))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("pa$HOME$$#1", "pa$HOME$$#1"),
        ('"a $b #c"', "a $b #c"),
        ("'${HOME}\\n'", "${HOME}\\n"),
        ("a==", "a=="),
        ("'$ECRET'", "$ECRET"),
    ],
)
def test_a_password_is_kept_as_written(load, written, meant):
    assert load(f"NEARFAR_EMBEDDING_API_KEY={written}").embedding_api_key.get_secret_value() == meant


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"NEARFAR_HOST secret", "write NAME=value"),
        (b"NEARFAR_HOST: secret", "write NAME=value"),
        (b"NEARFAR_HOST", "write NAME=value"),
        (b"set NEARFAR_HOST=secret", "write NAME=value"),
        (b"$env:NEARFAR_HOST='secret'", "write NAME=value"),
        (b'NEARFAR_HOST="secret', "close any quote"),
        (b'OTHER="secret\nNEARFAR_HOST=a"', "close its quote"),
        (b'NEARFAR_DATA_DIR="C:\\temp\\secret"', "single quotes"),
        (b"NEARFAR_HOST=a${secret}", "not set"),
        (b"NEARFAR_DATA_DIR=$HOME/secret", "put braces around"),
        (b'NEARFAR_EMBEDDING_API_KEY="$OPENAI_API_KEY"', "put braces around"),
        (b"NEARFAR_DATA_DIR=/secret NEARFAR_W=1", "a line of its own"),
        ("NEARFAR_HOST=“secret”".encode(), "curly quotes"),
        (b"NEARFAR_HOST=secret\xe9", "save the file as UTF-8"),
    ],
)
def test_a_setting_that_cannot_be_read_is_named_by_its_line(load, line, cause):
    with pytest.raises(ConfigurationError, match=f"^.env, line 3: .*{cause}") as refusal:
        load(b"NEARFAR_PORT=8123\r\n\r\n" + line + b"\r\n")
    assert "secret" not in str(refusal.value)


def test_a_prefix_keeps_its_space(load):
    assert load('NEARFAR_EMBEDDING_QUERY_PREFIX="query: "').embedding_query_prefix == "query: "


def test_the_environment_beats_the_file(load, monkeypatch):
    monkeypatch.setenv("NEARFAR_PORT", "9000")
    assert load(CLEAN).port == 9000


@pytest.mark.parametrize("alias", ["nearfar", "nearfar-db", "nearfar-embedding", "nearfar_1"])
def test_a_neighbouring_service_or_link_is_no_setting(load, monkeypatch, alias):
    expected = load("")
    for ending, value in {
        "SERVICE_HOST": "192.0.2.1",
        "SERVICE_PORT": "80",
        "SERVICE_PORT_HTTP_API": "80",
        "PORT": "tcp://192.0.2.1:80",
        "PORT_80_TCP": "tcp://192.0.2.1:80",
        "PORT_80_TCP_ADDR": "192.0.2.1",
        "PORT_53_UDP_PORT_START": "53",
        "NAME": f"/agent/{alias}",
        "ENV_NEARFAR_PORT": "9000",
    }.items():
        monkeypatch.setenv(f"{alias.upper().replace('-', '_')}_{ending}", value)
    assert load("") == expected
    assert load(CLEAN).port == 8123
    assert read_variables().keys() == {"NEARFAR_PORT", "NEARFAR_DATA_DIR"}


@pytest.mark.parametrize(
    ("name", "value"),
    [("DATABASE_PORT", "5432"), ("EMBEDDING_MODEL_NAME", "/models/e5"), ("ENV_FILE", "a"), ("PORT", "http")],
)
def test_a_mistake_that_looks_like_one_is_still_refused(load, monkeypatch, name, value):
    monkeypatch.setenv(f"NEARFAR_{name}", value)
    with pytest.raises(ConfigurationError, match=f"NEARFAR_{name}"):
        load("")


def test_a_virtual_environment_named_env_is_not_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".env").mkdir()
    assert load_settings().port == 8000


@pytest.mark.parametrize("written", ["5.000", "5,000"])
def test_a_thousands_mark_is_refused(load, written):
    with pytest.raises(ConfigurationError, match="NEARFAR_WINDOW: should be a"):
        load(f"NEARFAR_WINDOW={written}")
    assert load("NEARFAR_W=1.000").w == 1
