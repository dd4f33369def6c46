"""The HTTP application around a running service."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from starlette.routing import Route

from app.api import mcp_http
from app.api.admission import Admission
from app.api.guard import Guard
from app.api.lanes import Lanes
from app.api.observe import Observe
from app.api.openapi import add_schemas
from app.api.problems import handle_errors
from app.api.routes import health, inspector, keys, memories, namespaces, recall, transfer
from app.service.parts import Service


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.lanes = Lanes()
        yield
        app.state.lanes.close()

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
    app.state.service = service
    # Matched first, and past the dependency machinery, which it does not use. The router's copy documents it.
    app.router.routes.insert(
        0, Route("/recall", recall.recall_memories, methods=["POST"], include_in_schema=False)
    )
    for routes in (recall, memories, namespaces, transfer, keys, health, inspector, mcp_http):
        app.include_router(routes.router)
    handle_errors(app)
    add_schemas(app)
    # The last one added is the first to see a request.
    app.add_middleware(Admission, service=service)
    app.add_middleware(Guard, service=service)
    app.add_middleware(Observe, metrics=service.metrics)
    return app
