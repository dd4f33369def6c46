"""A lane's pacing, on clocks that the test moves."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from nearfar.api.lanes import Lane
from nearfar.api.pacing import Pacing


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, computed=0.0)
    for module in ("pacing", "lanes"):
        monkeypatch.setattr(f"nearfar.api.{module}.monotonic", lambda: clock.now)
    monkeypatch.setattr("nearfar.api.pacing.process_time", lambda: clock.computed)
    return clock


def test_only_young_jobs_of_a_busy_process_hold_another_back(clock):
    pacing = Pacing(cores=2)
    clock.now = 1
    assert pacing.delay([0.995, 1, 1]) == 0
    clock.now, clock.computed = 2, 1
    assert pacing.delay([1.995, 2]) == pytest.approx(0.015)
    assert pacing.delay([2]) == pacing.delay([1, 1.5, 2]) == 0


def test_a_job_that_is_held_back_starts_though_the_one_before_it_never_ends(clock):
    async def overtake():
        lane, release = Lane("test", threads=4, queue=4, pacing=Pacing(cores=1)), threading.Event()
        clock.now = clock.computed = 1
        stuck = asyncio.create_task(lane.run(release.wait))
        quick = asyncio.create_task(lane.run(lambda: "answered"))
        try:
            assert not (await asyncio.wait([quick], timeout=0.05))[0]
            clock.now = clock.computed = 2
            assert await asyncio.wait_for(quick, 30) == "answered"
        finally:
            release.set()
        await stuck
        lane.close()

    asyncio.run(overtake())
