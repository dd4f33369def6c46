"""Requests generated from the OpenAPI document, valid and not: each gets an answer that it describes."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from tests.support.harness import read_metrics
from tests.support.keyed import ADMIN, admin_key_file
from tests.support.servers import Server
from tests.support.traffic import client_of

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# The key under test cannot be revoked by chance: its id is never made up, and links are not followed.
OPTIONS = [
    "--phases=examples,coverage,fuzzing",
    "--seed=1",
    "--max-examples=25",
    "--suppress-health-check=all",
]


def test_no_generated_request_fails_the_service(tmp_path):
    """With the real model, since few generated memories have a vector that fits."""
    with (
        Server(admin_key_file=admin_key_file(tmp_path), log_level="debug") as server,
        client_of(server) as client,
    ):
        # Schemathesis cannot write JSON Lines. An import also reads a JSON array, and tries any other text.
        document = client.get("/openapi.json").json()
        upload = document["paths"]["/import"]["post"]["requestBody"]["content"]
        upload["text/plain"] = upload.pop("application/x-ndjson")
        memory = {"$ref": "#/components/schemas/Draft"}
        upload["application/json"] = {"schema": {"type": "array", "items": memory, "minItems": 1}}
        (tmp_path / "openapi.json").write_text(json.dumps(document))
        command = [Path(sys.executable).with_name("schemathesis"), "run", "openapi.json", "--url", server.url]
        options = [*OPTIONS, f"--checks={CHECKS}", f"--header=Authorization: Bearer {ADMIN}"]
        run = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        total = read_metrics(client.get("/metrics").text)
        assert total("nearfar_errors_total", status="500") == 0
        assert total("nearfar_rows_written_total") > 0
        assert total("nearfar_recalls_total") > 0
        logged = (json.loads(line) for line in server.log().splitlines() if '"import_memories"' in line)
        imports = Counter(entry["status"] for entry in logged)
        # More than the document's one example.
        assert min(imports[200], imports[422]) > 1
        assert client.get("/keys").status_code == 200
