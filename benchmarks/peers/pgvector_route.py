"""pgvector and Postgres's full-text search behind the least HTTP that serves them."""

import base64
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import numpy as np
import orjson
from fastapi import FastAPI, Request, Response
from pgvector.psycopg import register_vector_async
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

TABLE = """
CREATE TABLE memories (
    id text PRIMARY KEY, content text, metadata jsonb, embedding vector(384),
    words tsvector GENERATED ALWAYS AS (to_tsvector('english', content)) STORED
)"""
INDEXES = [
    # The vectors have unit length, for which pgvector advises the inner product.
    "CREATE INDEX ON memories USING hnsw (embedding vector_ip_ops)",
    "CREATE INDEX ON memories USING gin (words)",
    "VACUUM ANALYZE memories",
]
NEAREST = "SELECT id FROM memories ORDER BY embedding <#> %(vector)b LIMIT %(limit)s"
# plainto_tsquery wants every word, which a question hardly ever finds, so its ANDs become ORs.
HYBRID = """
WITH semantic AS (
    SELECT id, embedding <#> %(vector)b AS distance FROM memories ORDER BY distance LIMIT 20
), keyword AS (
    SELECT id, ts_rank(words, query) AS score
    FROM memories, CAST(replace(plainto_tsquery('english', %(query)s)::text, ' & ', ' | ') AS tsquery) query
    WHERE words @@ query ORDER BY score DESC LIMIT 20
), votes AS (
    SELECT id, row_number() OVER (ORDER BY distance) AS rank FROM semantic
    UNION ALL SELECT id, row_number() OVER (ORDER BY score DESC) FROM keyword
), fused AS (
    SELECT id, sum(1 / (60 + rank)::float) AS score FROM votes GROUP BY id ORDER BY score DESC LIMIT %(limit)s
)
SELECT id, content, metadata, score FROM fused JOIN memories USING (id) ORDER BY score DESC"""

pool: Any = AsyncConnectionPool(
    os.environ["DATABASE_URL"],
    min_size=8,
    open=False,
    configure=register_vector_async,
    kwargs={"autocommit": True, "options": "-c hnsw.ef_search=100 -c jit=off"},
)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with pool:
        async with pool.connection() as connection:
            await connection.execute(TABLE)
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/rows")
async def add(request: Request) -> None:
    statement = "COPY memories (id, content, metadata, embedding) FROM STDIN (FORMAT BINARY)"
    async with pool.connection() as connection, connection.cursor().copy(statement) as copy:
        copy.set_types(["text", "text", "jsonb", "vector"])
        for row in orjson.loads(await request.body()):
            vector = np.frombuffer(base64.b64decode(row["vector"]), np.float32)
            await copy.write_row((row["id"], row["content"], row["metadata"], vector))


@app.post("/index")
async def index() -> None:
    async with pool.connection() as connection:
        for statement in INDEXES:
            await connection.execute(statement)


async def answer(statement: str, request: Request) -> Response:
    body = orjson.loads(await request.body())
    body["vector"] = np.array(body["vector"], np.float32)
    async with pool.connection() as connection:
        cursor = await connection.cursor(row_factory=dict_row).execute(statement, body)
        return Response(orjson.dumps({"results": await cursor.fetchall()}), media_type="application/json")


@app.post("/hybrid")
async def hybrid(request: Request) -> Response:
    return await answer(HYBRID, request)


@app.post("/nearest")
async def nearest(request: Request) -> Response:
    return await answer(NEAREST, request)
