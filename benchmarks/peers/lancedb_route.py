"""LanceDB behind the least HTTP that serves it."""

import base64
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import lancedb
import numpy as np
import orjson
import pyarrow as pa
from fastapi import FastAPI, Request, Response
from lancedb.index import FTS, HnswSq

DIMENSION = 384
COLUMNS = ["id", "content", "metadata"]
METADATA = pa.struct(dict.fromkeys(("timestamp", "conversation", "speaker", "scene"), pa.string()))
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "content": pa.string(),
        "metadata": METADATA,
        "vector": pa.list_(pa.float32(), DIMENSION),
    }
)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    database = await lancedb.connect_async("data")
    app.state.table = await database.create_table("memories", schema=SCHEMA)
    yield


app = FastAPI(lifespan=lifespan)


@app.post("/rows")
async def add(request: Request) -> None:
    rows = orjson.loads(await request.body())
    floats = np.frombuffer(b"".join(base64.b64decode(row["vector"]) for row in rows), np.float32)
    columns = {name: [row[name] for row in rows] for name in COLUMNS}
    vectors = pa.FixedSizeListArray.from_arrays(floats, DIMENSION)
    await app.state.table.add(pa.table(columns | {"vector": vectors}, schema=SCHEMA))


@app.post("/index")
async def index() -> None:
    await app.state.table.optimize()
    await app.state.table.create_index("vector", config=HnswSq(distance_type="cosine"))
    await app.state.table.create_index("content", config=FTS())


def by_vector(body: dict[str, Any]) -> Any:
    # Its default ef, 1.5 x limit, misses many neighbours; 100 is what Chroma and pgvector search with here.
    return app.state.table.query().nearest_to(body["vector"]).distance_type("cosine").ef(100)


async def answer(search: Any, limit: int) -> Response:
    rows = await search.select(COLUMNS).limit(limit).to_list()
    return Response(orjson.dumps({"results": rows}), media_type="application/json")


@app.post("/hybrid")
async def hybrid(request: Request) -> Response:
    body = orjson.loads(await request.body())
    return await answer(by_vector(body).nearest_to_text(body["query"]), body["limit"])


@app.post("/nearest")
async def nearest(request: Request) -> Response:
    body = orjson.loads(await request.body())
    return await answer(by_vector(body), body["limit"])
