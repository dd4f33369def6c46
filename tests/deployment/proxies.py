"""nginx in front of the replicas, and PgBouncer behind them."""

import socketserver
import struct
import threading
from collections.abc import Mapping
from pathlib import Path

from tests.deployment.programs import ROOT, debian_program, hand_over, listens
from tests.support.servers import UNPRIVILEGED, Postgres, Process, answers, conda_prefix

NGINX_CONF = ROOT / "docker" / "nginx" / "nginx.conf"
REPLICAS = ("nearfar:8000", "nearfar-2:8000", "nearfar-3:8000")


class _LoopbackForEveryName(socketserver.BaseRequestHandler):
    """Stands in for Docker's name server."""

    def handle(self) -> None:
        query, connection = self.request
        header = query[:2] + struct.pack(">5H", 0x8180, 1, 1, 0, 0)
        record = struct.pack(">3HIH4B", 0xC00C, 1, 1, 60, 4, 127, 0, 0, 1)
        connection.sendto(header + query[12:] + record, self.client_address)


class Nginx(Process):
    """The shipped configuration with only its ports and folders changed.

    `ports` gives the real port of each `name:port`; a replica that it leaves out is taken off the ring.
    """

    def __init__(self, ports: Mapping[str, int], config: Path = NGINX_CONF) -> None:
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        self._names = socketserver.UDPServer(("127.0.0.1", 0), _LoopbackForEveryName)
        threading.Thread(target=self._names.serve_forever, args=(0.05,), daemon=True).start()
        changes = {
            "/tmp/": f"{self.folder}/",
            "listen 8080": f"listen 127.0.0.1:{self.port}",
            "127.0.0.11:53": f"127.0.0.1:{self._names.server_address[1]}",
        }
        for address in REPLICAS:
            name = address.partition(":")[0]
            changes[f"server {address}"] = f"server {name}:{ports[address]}" if address in ports else "#"
        text = config.read_text()
        for old, new in changes.items():
            assert old in text, f"{config} no longer has {old}"
            text = text.replace(old, new)
        (self.folder / "nginx.conf").write_text(text)
        hand_over(self.folder)

    def start(self) -> None:
        program = conda_prefix("nginx") / "sbin" / "nginx"
        command = [str(program), "-e", "stderr", "-c", f"{self.folder}/nginx.conf", "-g", "daemon off;"]
        self.launch(command, lambda: answers(f"{self.url}/health/live"), **UNPRIVILEGED)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._names.shutdown()
        self._names.server_close()


class PgBouncer(Process):
    """In transaction mode, with so few server connections that every client has to share them."""

    def __init__(self, postgres: Postgres) -> None:
        super().__init__()
        self._postgres = postgres
        (self.folder / "users").write_text(f'"{postgres.role}" "{postgres.password}"\n')
        (self.folder / "pgbouncer.ini").write_text(f"""
[databases]
* = host=127.0.0.1 port={postgres.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {self.port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 6
server_round_robin = 1
server_login_retry = 1
max_client_conn = 200
""")
        hand_over(self.folder)

    def url(self, direct_url: str) -> str:
        return direct_url.replace(f":{self._postgres.port}/", f":{self.port}/")

    def start(self) -> None:
        command = [*debian_program("pgbouncer", "pgbouncer"), "pgbouncer.ini"]
        self.launch(command, lambda: listens(self.port), **UNPRIVILEGED)
