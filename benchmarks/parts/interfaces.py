"""A write and a recall through each interface, against the same calls in plain HTTP."""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

import httpx
from anyio.from_thread import start_blocking_portal
from mcp import Client as McpClient
from mcp import StdioServerParameters
from mcp.client.stdio import stdio_client

from benchmarks.measure import Latency, wait_until_idle
from benchmarks.results import Plan, Result
from benchmarks.systems.nearfar import NAMESPACE, WARM_UP, Nearfar
from nearfar_client import Client
from tests.support.servers import Server

SMALL = 1000
CALLS, COMMANDS, TURN = 300, 15, 10
NEARFAR = str(Path(sys.executable).with_name("nearfar"))
PLAIN, COMMAND_LINE, IMPORT = "plain HTTP", "command line", 'python -c "import httpx"'
# The most that each may take, in multiples of plain HTTP.
TARGETS = {"client": 1.3, "MCP over HTTP": 2.0, "MCP over HTTP, with a handshake": 2.0, "MCP over stdio": 2.0}

# Does `remember` or `recall` with this text, and gives the milliseconds.
Interface = Callable[[str, str], float]


def run(plan: Plan, result: Result) -> None:
    for rows in sorted({SMALL, plan.rows}):
        with ExitStack() as stack:
            service = Nearfar(stack, plan)
            service.load(range(rows))
            service.rest()
            _measure(stack, service, rows, result)
    result.notes.append(
        "Every call sends text, which the service embeds, and none is repeated. The interfaces take turns "
        f"of {TURN} calls. Plain HTTP is an httpx client that parses the JSON; MCP is the official client, "
        "whose own time is included. 'With a handshake' is the protocol before 2026-07-28. The writes add "
        "to the rows."
    )


def _measure(stack: ExitStack, service: Nearfar, rows: int, result: Result) -> None:
    server = service.server
    assert isinstance(server, Server)
    command = StdioServerParameters(
        command=NEARFAR, args=["mcp", "-n", NAMESPACE], env=server.environment(), cwd=server.folder
    )
    url = f"{server.url}/mcp/{NAMESPACE}"
    in_process = {
        PLAIN: _plain(stack, server),
        "client": _client(stack, server),
        "MCP over HTTP": _mcp(stack, McpClient(url)),
        "MCP over HTTP, with a handshake": _mcp(stack, McpClient(url, mode="legacy")),
        "MCP over stdio": _mcp(stack, McpClient(stdio_client(command))),
    }
    commands = {
        COMMAND_LINE: _timed(lambda work, text: _execute(server, NEARFAR, work, "-n", NAMESPACE, "--", text)),
        IMPORT: _timed(lambda *_: _execute(server, sys.executable, "-c", "import httpx")),
    }
    queries = (next(service.fresh).text for _ in itertools.count())
    # The stdio process may have a graph of its own to build.
    _take_turns(in_process, "recall", queries, WARM_UP)
    wait_until_idle(os.getpid())
    # Recalls first, while the namespace has just the stated size.
    for work in ("recall", "remember"):
        times = _take_turns(in_process, work, queries, WARM_UP + CALLS)
        times = {name: each[WARM_UP:] for name, each in times.items()}
        times |= _take_turns(commands, work, queries, COMMANDS, turn=1)
        for name, each in times.items():
            latency = Latency.of_times(each)
            cells = {"p50 ms": latency.p50, "p95 ms": latency.p95, "calls": latency.count}
            result.record(f"{work}, {rows:,} rows", name, cells)
        bounds = [(name, factor, PLAIN) for name, factor in TARGETS.items()]
        for name, factor, base in bounds + [(COMMAND_LINE, 5.0, IMPORT)] * (work == "recall"):
            measured, limit = median(times[name]), factor * median(times[base])
            result.at_most(f"{work}, {name}, {rows:,} rows, p50 ms", measured, limit, f"{factor:g}× {base}")


def _take_turns(
    interfaces: Mapping[str, Interface], work: str, texts: Iterator[str], calls: int, turn: int = TURN
) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in interfaces}
    for _ in range(calls // turn):
        for name, interface in interfaces.items():
            times[name] += [interface(work, text) for text in itertools.islice(texts, turn)]
    return times


def _timed(call: Callable[[str, str], object]) -> Interface:
    def interface(work: str, text: str) -> float:
        started = time.perf_counter()
        call(work, text)
        return (time.perf_counter() - started) * 1000

    return interface


def _arguments(work: str, text: str) -> dict[str, Any]:
    return {"query" if work == "recall" else "content": text}


def _plain(stack: ExitStack, server: Server) -> Interface:
    http = stack.enter_context(httpx.Client(base_url=server.url, trust_env=False, timeout=60))

    def call(work: str, text: str) -> object:
        body = {"namespace": NAMESPACE, **_arguments(work, text)}
        return http.post("/recall" if work == "recall" else "/memories", json=body).raise_for_status().json()

    return _timed(call)


def _client(stack: ExitStack, server: Server) -> Interface:
    client = stack.enter_context(Client(server.url, namespace=NAMESPACE))
    return _timed(lambda work, text: client.recall(text) if work == "recall" else client.remember(text))


def _mcp(stack: ExitStack, unopened: McpClient) -> Interface:
    portal = stack.enter_context(start_blocking_portal())
    client = stack.enter_context(portal.wrap_async_context_manager(unopened))

    async def call(work: str, text: str) -> float:
        # Timed inside the event loop, which leaves out the hand-over between threads.
        started = time.perf_counter()
        answer = await client.call_tool(work, _arguments(work, text))
        if answer.is_error:
            raise RuntimeError(f"{work} failed: {answer.content}")
        return (time.perf_counter() - started) * 1000

    return lambda work, text: portal.call(call, work, text)


def _execute(server: Server, *command: str) -> None:
    env = server.environment() | {"NEARFAR_URL": server.url}
    subprocess.run(command, env=env, cwd=server.folder, check=True, stdout=subprocess.DEVNULL)
