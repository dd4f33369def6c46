"""What every route needs: the service, what the caller may touch, and a thread to block in."""

from collections.abc import Callable
from typing import TypeVar

from fastapi import Request

from nearfar.domain.access import Access
from nearfar.limits.jobs import Job
from nearfar.limits.scheduler import Scheduler, Work
from nearfar.service.parts import Service

T = TypeVar("T")


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def scheduler_of(request: Request) -> Scheduler:
    scheduler: Scheduler = request.app.state.scheduler
    return scheduler


def access_of(request: Request) -> Access:
    access: Access = request.scope["access"]
    return access


async def in_thread(request: Request, kind: Work, work: Callable[[Service], T], namespace: str = "") -> T:
    job = request.scope.get("job") or Job()
    return await scheduler_of(request).run(job, kind, namespace, lambda: work(service_of(request)))


async def reading(
    request: Request, namespace: str, work: Callable[[Service], T], *, filtered: bool = False
) -> T:
    access_of(request).require(namespace)
    return await in_thread(request, "filtered read" if filtered else "read", work, namespace)


async def writing(request: Request, namespace: str, work: Callable[[Service], T], *, long: bool = False) -> T:
    access_of(request).require(namespace, write=True)
    return await in_thread(request, "long write" if long else "write", work, namespace)
