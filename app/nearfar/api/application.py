"""The HTTP application around a running service."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from starlette.routing import Route

from nearfar.api.middleware.admission import Admission
from nearfar.api.middleware.guard import Guard
from nearfar.api.middleware.observe import Observe
from nearfar.api.openapi import add_schemas
from nearfar.api.problems import handle_errors
from nearfar.api.routes import health, inspector, keys, mcp, memories, namespaces, recall, transfer
from nearfar.limits.scheduler import Scheduler
from nearfar.service.parts import Service


def create_app(service: Service) -> FastAPI:
    scheduler = Scheduler(service.settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        scheduler.close()

    app = FastAPI(
        title="nearfar",
        summary="Memory recall for AI agents: recent answers stay on top, old ones stay reachable.",
        version=version("nearfar"),
        lifespan=lifespan,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service, app.state.scheduler = service, scheduler
    # Matched first, and past the dependency machinery, which it does not use. The router's copy documents it.
    app.router.routes.insert(
        0, Route("/recall", recall.recall_memories, methods=["POST"], include_in_schema=False)
    )
    for routes in (recall, memories, namespaces, transfer, keys, health, inspector, mcp):
        app.include_router(routes.router)
    handle_errors(app)
    add_schemas(app)
    # The last one added is the first to see a request.
    app.add_middleware(Admission, service=service, scheduler=scheduler)
    app.add_middleware(Guard, service=service)
    app.add_middleware(Observe, metrics=service.metrics)
    return app
