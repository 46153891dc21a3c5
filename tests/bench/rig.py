"""What the benchmarks and the soak share: the binary, homes for it, and the processes that they start."""

import contextlib
import functools
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parents[2]
HOSTS = [f"127.0.1.{number}" for number in range(1, 201)]
# Debian keeps nginx off an ordinary user's PATH.
os.environ["PATH"] += ":/usr/sbin"
# No proxy, hub or database of the caller's may take part.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name == "SI_AGENT_CHROME" or not (name.lower().endswith("_proxy") or name.startswith(("SI_AGENT_", "PG")))
}
# nginx needs several descriptors for each of up to 1,000 sites.
_, MOST_DESCRIPTORS = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (min(MOST_DESCRIPTORS, 16384), MOST_DESCRIPTORS))
# So that a terminated run still stops what it started.
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))

Command = Sequence[str | Path]
Json = dict[str, Any]


class Wrong(Exception):
    """Something under test did not do its work, so no figure counts."""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Wrong(otherwise)


def need(*packages: str) -> None:
    subprocess.run([ROOT / ".ci/need", *packages], check=True)


@functools.cache
def binary() -> Path:
    if given := os.environ.get("AGENT"):
        return Path(given).resolve()
    subprocess.run(["make", "dist", "FEATURES=postgres"], cwd=ROOT, stdout=sys.stderr, check=True)
    return ROOT / "target/dist/si-agent"


def output(command: Command, **options: Any) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False, **options)
    expect(
        done.returncode == 0, f"{' '.join(map(str, command[:2]))} exited with {done.returncode}: {done.stderr[-500:]}"
    )
    return str(done.stdout)


def wait_until(holds: Callable[[], object], what: str, seconds: float = 60, pause: float = 0.05) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        expect(time.monotonic() < deadline, f"waited {seconds} s in vain for {what}")
        time.sleep(pause)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def is_listening(host: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def write_job(path: Path, kind: str, job_input: Json) -> Path:
    path.write_text(json.dumps({"type": kind, "input": job_input}))
    return path


def write_batch(path: Path, urls: Sequence[str], **options: int) -> Path:
    requests = [{"id": str(number), "url": url} for number, url in enumerate(urls)]
    return write_job(path, "http.batch", {"requests": requests, "delayMs": 250, **options})


class Home:
    """A fresh state folder, and the binary run in it."""

    def __init__(self, path: Path, settings: Json | None = None, **variables: str) -> None:
        path.mkdir()
        if settings:
            (path / "config.json").write_text(json.dumps(settings))
        self.path = path
        self.environment = ENVIRONMENT | {"SI_AGENT_HOME": str(path)} | variables

    def run(self, *arguments: str | Path) -> str:
        return output([binary(), *arguments], env=self.environment)

    def run_with_gaps(self, *arguments: str | Path) -> str:
        """For a job that may have gaps, and so exit with 3."""
        command: Command = [binary(), *arguments]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, check=False)
        expect(done.returncode in (0, 3), f"si-agent exited with {done.returncode}: {done.stderr[-500:]}")
        return done.stdout

    def seconds(self, *arguments: str | Path) -> float:
        """For a command that should be silent."""
        command: Command = [binary(), *arguments]
        began = time.perf_counter()
        subprocess.run(command, env=self.environment, stderr=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    def jobs(self, *arguments: str) -> list[Json]:
        return list(json.loads(self.run("jobs", "--json", *arguments)))


def status(pid: int, field: str) -> int:
    """A number in /proc/PID/status; memory is in KB."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def descendants(pid: int) -> Iterator[int]:
    """Parents come before their children."""
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                for child in map(int, (thread / "children").read_text().split()):
                    yield child
                    yield from descendants(child)


class Service:
    """A process that runs until its `with` block ends, and may be killed and started again on the way."""

    def __init__(self, command: Command, log: Path, is_ready: Callable[[], object], **options: Any) -> None:
        self.command, self.log, self.is_ready, self.options = command, log, is_ready, options

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.kill()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self.options)
        try:
            wait_until(lambda: self.process.poll() is not None or self.is_ready(), f"{self.command[0]} to start")
            self.check()
        except Wrong:
            self.kill()
            raise

    def check(self) -> None:
        expect(self.process.poll() is None, f"{self.command[0]} has ended: {self.log.read_text()[-500:]}")

    def kill(self) -> None:
        """As a power cut would: all of its processes, without warning."""
        children = list(descendants(self.process.pid)) if self.process.poll() is None else []
        self.process.kill()
        for child in children:
            with contextlib.suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)
        self.process.wait()

    def peak_mb(self) -> float:
        return status(self.process.pid, "VmHWM") / 1024
