"""Exits with 0 when the service in this container is ready. The image has no curl."""

import os
import sys
from http.client import HTTPConnection

connection = HTTPConnection("127.0.0.1", int(os.environ["NEARFAR_PORT"]), timeout=4)
try:
    connection.request("GET", "/health/ready")
    answer = connection.getresponse()
except OSError as error:
    sys.exit(f"no answer: {error}")
print(answer.read().decode())
sys.exit(answer.status != 200)
