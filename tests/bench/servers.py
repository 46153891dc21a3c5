"""A throwaway PostgreSQL, and hubs on either store."""

import contextlib
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rig import ENVIRONMENT, Home, Service, binary, free_port, is_listening, need, output


@dataclass
class Database:
    url: str
    service: Service


def postgres_program(name: str) -> Path:
    need("postgresql")
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return installed[-1] if installed else Path(shutil.which(name) or name)


@contextlib.contextmanager
def database() -> Iterator[Database]:
    """With the default settings, so every commit is synced."""
    initdb, postgres, is_ready = map(postgres_program, ["initdb", "postgres", "pg_isready"])
    with tempfile.TemporaryDirectory(prefix="si-agent-postgres-") as name:
        folder, port, password = Path(name), free_port(), secrets.token_hex()
        (folder / "password").write_text(password)
        options: dict[str, Any] = {"cwd": folder, "env": ENVIRONMENT}
        if os.geteuid() == 0:
            options |= {"user": "postgres", "group": "postgres", "extra_groups": []}
            for path in folder, folder / "password":
                shutil.chown(path, "postgres")
        login = ["--username=hub", "--pwfile=password", "--auth=scram-sha-256"]
        output([initdb, "data", "--no-sync", "--no-locale", "--encoding=UTF8", *login], **options)
        address = ["-h", "127.0.0.1", "-p", str(port)]

        def answers() -> bool:
            return subprocess.run([is_ready, "-q", *address], check=False).returncode == 0

        with Service([postgres, "-D", "data", "-k", "", *address], folder / "log", answers, **options) as service:
            yield Database(f"postgres://hub:{password}@127.0.0.1:{port}/postgres", service)


@dataclass
class Hubs:
    """`serve` processes on one store."""

    home: Home
    ports: list[int]
    services: list[Service]
    user_token: str

    def add_device(self, name: str) -> str:
        return self.home.run("device", "add", name, "--capabilities", "http,browser,exec").strip()


@contextlib.contextmanager
def hubs(folder: Path, store: Database | None, count: int = 1, home: Home | None = None) -> Iterator[Hubs]:
    home = home or Home(folder / "hub", None, SI_AGENT_DATABASE_URL=store.url if store else "")
    token = home.run("token", "create", "user", "--scopes", "jobs:read,jobs:write,agents:write").strip()

    # As docs/hub.md advises for a large fleet.
    environment = {**home.environment, "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}

    def serve(port: int) -> Service:
        command = [str(binary()), "serve", "--listen", f"127.0.0.1:{port}"]
        # Linux shares the CPU between sessions, so the hub's thousands of threads do not starve its callers' one.
        options = {"env": environment, "start_new_session": True}
        return Service(command, folder / "hub.log", lambda: is_listening("127.0.0.1", port), **options)

    with contextlib.ExitStack() as stack:
        ports = [free_port() for _ in range(count)]
        yield Hubs(home, ports, [stack.enter_context(serve(port)) for port in ports], token)
