"""What the client does with the answers of an overloaded service, a proxy, or the wrong server."""

import asyncio
import subprocess
import sys
import time
from email.utils import formatdate

import httpx
import pytest

import nearfar_client as nearfar


def success():
    return httpx.Response(200, json={"status": "ready", "deleted": 1, "used": "none"})


def problem(status, **headers):
    headers = {"Content-Type": "application/problem+json", **headers}
    return httpx.Response(status, headers=headers, json={"status": status, "detail": "busy"})


def scripted(*answers, kind=nearfar.Client, url="http://nearfar.test", **options):
    """A client whose requests get these answers in turn, and the list that gains those requests."""
    requests = []

    def handle(request):
        requests.append(request)
        answer = answers[len(requests) - 1]
        if isinstance(answer, Exception):
            raise answer
        return answer

    return kind(url, transport=httpx.MockTransport(handle), **options), requests


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    return slept


@pytest.mark.parametrize("header", [lambda: "7", lambda: formatdate(time.time() + 8, usegmt=True)])
def test_retry_after_is_waited_out(header, waits):
    client, _ = scripted(problem(429, **{"Retry-After": header()}), success())
    assert client.forget("a") == 1
    assert 6 <= waits[0] < 9


def test_a_pause_longer_than_max_wait_is_left_to_the_caller(waits):
    client, _ = scripted(problem(503, **{"Retry-After": "3600"}))
    with pytest.raises(nearfar.UnavailableError, match="busy") as failure:
        client.forget("a")
    assert (failure.value.retry_after, waits) == (3600, [])


def test_retries_back_off_and_end(waits):
    gateway = httpx.Response(502, text="<html>", headers={"Retry-After": "soon"})
    client, requests = scripted(httpx.ConnectError("refused"), httpx.ReadTimeout(""), gateway, gateway)
    with pytest.raises(nearfar.UnavailableError, match="502 Bad Gateway"):
        client.remember("text")
    assert len({request.content for request in requests}) == 1
    assert len(waits) == 3
    assert waits == sorted(waits)


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.create_key(admin=True),
        lambda client: client.feedback("r", []),
        lambda client: client.forget_where(speaker="ann"),
    ],
)
@pytest.mark.parametrize("doubtful", [httpx.ReadError("reset"), problem(503)])
def test_a_call_that_must_not_run_twice_is_retried_only_if_it_cannot_have_run(call, doubtful):
    client, requests = scripted(httpx.ConnectError("refused"), problem(429), doubtful, success())
    with pytest.raises(nearfar.NearfarError):
        call(client)
    assert len(requests) == 3


@pytest.mark.parametrize("status", [400, 401, 403, 404, 409, 413, 422, 500])
def test_a_refusal_is_not_retried(status):
    client, requests = scripted(problem(status))
    with pytest.raises(nearfar.APIError) as failure:
        client.delete_namespace("a")
    assert (failure.value.status, len(requests)) == (status, 1)


@pytest.mark.parametrize(
    "answer",
    [
        httpx.Response(200, text="<html>"),
        httpx.Response(404, json={"detail": "Not Found"}),
        httpx.Response(301, headers={"Location": "https://elsewhere.test"}),
    ],
)
def test_another_programs_answer_is_called_that(answer):
    with pytest.raises(nearfar.APIError, match="not nearfar's") as failure:
        scripted(answer)[0].get("a")
    assert type(failure.value) is nearfar.APIError


def test_an_import_is_sent_whole_again(tmp_path):
    (tmp_path / "file").write_bytes(b"x" * 300_000)
    client, requests = scripted(problem(503), problem(422))
    with pytest.raises(nearfar.InvalidInputError):
        client.import_file(tmp_path / "file")
    assert [len(request.content) for request in requests] == [300_000] * 2


def test_the_namespace_goes_in_a_header_and_a_path_prefix_is_kept():
    client, requests = scripted(success(), url="http://nearfar.test/memory/", namespace="京 a/\n")
    client.forget("a")
    assert requests[0].headers["X-Nearfar-Namespace"] == "%E4%BA%AC%20a%2F%0A"
    assert requests[0].url == "http://nearfar.test/memory/memories/delete"


def test_the_async_client_waits_without_blocking_the_loop(waits):
    async def use():
        client, requests = scripted(problem(503), success(), kind=nearfar.AsyncClient)
        async with client:
            return await client.forget("a"), len(requests)

    assert (asyncio.run(use()), waits) == ((1, 2), [])


def test_the_blocking_client_works_inside_an_event_loop():
    async def as_in_a_notebook():
        page = httpx.Response(200, json={"memories": [], "next_cursor": None})
        client, _ = scripted(success(), page)
        return client.ready(), list(client.memories())

    assert asyncio.run(as_in_a_notebook()) == (True, [])


@pytest.mark.parametrize(
    "url", ["", "localhost:8000", "ftp://a", "http://a:99999", "http://a:b", "http://me:secret@a"]
)
def test_a_bad_address_is_refused_and_not_repeated(url):
    with pytest.raises(nearfar.InvalidInputError, match="url: should be") as failure:
        nearfar.Client(url)
    assert "secret" not in str(failure.value)


def test_a_key_cannot_add_a_header():
    with pytest.raises(nearfar.InvalidInputError, match="api_key"):
        nearfar.Client("http://nearfar.test", api_key="a\r\nHost: b")


def test_it_imports_nothing_of_the_service():
    code = "import sys, nearfar_client; print(*{'nearfar', 'numpy', 'orjson', 'fastapi'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
