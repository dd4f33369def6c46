"""What every route needs: the service, what the caller may touch, and a thread to block in."""

from collections.abc import Callable
from typing import TypeVar

from fastapi import Request

from nearfar.api.lanes import Lanes
from nearfar.domain.access import Access
from nearfar.service.parts import Service

T = TypeVar("T")


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def lanes_of(request: Request) -> Lanes:
    lanes: Lanes = request.app.state.lanes
    return lanes


def access_of(request: Request) -> Access:
    access: Access = request.scope["access"]
    return access


async def reading(request: Request, namespace: str, work: Callable[[Service], T]) -> T:
    access_of(request).require(namespace)
    return await lanes_of(request).reads.run(lambda: work(service_of(request)))


async def writing(request: Request, namespace: str, work: Callable[[Service], T]) -> T:
    access_of(request).require(namespace, write=True)
    return await lanes_of(request).writes.run(lambda: work(service_of(request)))
