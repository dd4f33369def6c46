"""An embedding server for CPersona that answers with the vectors it was given."""

from typing import Any

import orjson
from fastapi import FastAPI, Request, Response

app = FastAPI()
known: dict[str, Any] = {}


@app.put("/vectors")
async def learn(request: Request) -> None:
    known.update(orjson.loads(await request.body()))


@app.post("/embed")
async def embed(request: Request) -> Response:
    texts = orjson.loads(await request.body())["texts"]
    # The probes that CPersona sends on its own need only the right dimension.
    vectors = [known.get(text, [1.0] + [0.0] * 383) for text in texts]
    return Response(orjson.dumps({"embeddings": vectors, "dimensions": 384}), media_type="application/json")
