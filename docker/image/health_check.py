"""Exits with 0 when the service in this container is ready. The image has no curl."""

import os
import sys
from http.client import HTTPConnection

# Kubernetes puts an address here for a Service named nearfar, and the server then takes its default.
port = os.environ["NEARFAR_PORT"]
connection = HTTPConnection("127.0.0.1", 8000 if "://" in port else int(port), timeout=4)
try:
    connection.request("GET", "/health/ready")
    answer = connection.getresponse()
except OSError as error:
    sys.exit(f"no answer: {error}")
print(answer.read().decode())
sys.exit(answer.status != 200)
