"""Simulated devices and users, light enough that thousands share one thread. They speak `docs/openapi.json`."""

import asyncio
import collections
import json
import secrets
import time
from collections.abc import Iterable
from typing import Any, Self

from rig import Json, Wrong, expect

JOB = json.dumps({"type": "http.batch", "input": {"requests": [{"id": "a", "url": "http://a.invalid/"}]}}).encode()
RESULTS = b'[{"id":"a","status":200,"body":""}]'
REPORT = {"version": "0", "platform": "simulated", "capabilities": ["http"]}
ABILITIES = {"browser": False, "sandbox": False, "restricted": False}


class Busy(Wrong):
    """The hub has answered 503."""


class Client:
    """One connection to a hub. A refusal or a broken connection is an exception."""

    def __init__(self, port: int, token: str) -> None:
        self.port, self.token = port, token

    async def connect(self) -> None:
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", self.port, limit=1 << 20)

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.writer.close()

    async def send(self, method: str, path: str, parts: Iterable[bytes], length: int) -> int:
        """Gives the length of the answer, which is left to be read. A path that is not absolute is under /v1."""
        target = path if path.startswith("/") else f"/v1/{path}"
        head = f"{method} {target} HTTP/1.1\r\nHost: hub\r\nAuthorization: Bearer {self.token}\r\n"
        unsent = f"{head}Content-Length: {length}\r\n\r\n".encode()
        for part in parts:
            self.writer.write(unsent + part)
            unsent = b""
            await self.writer.drain()
        answer = (await self.reader.readuntil(b"\r\n\r\n")).lower()
        length = int(answer.partition(b"content-length:")[2].split()[0])
        if answer.startswith(b"http/1.1 2"):
            return length
        refusal = Busy if answer.startswith(b"http/1.1 503") else Wrong
        raise refusal(f"{method} {path} was answered with {await self.reader.readexactly(length)!r}")

    async def call(self, method: str, path: str, body: bytes = b"") -> Any:
        return json.loads(await self.reader.readexactly(await self.send(method, path, [body], len(body))))

    async def seconds(self, path: str) -> float:
        began = time.perf_counter()
        await self.reader.readexactly(await self.send("GET", path, [b""], 0))
        return time.perf_counter() - began

    async def submit(self) -> str:
        return str((await self.call("POST", "jobs", JOB))["id"])

    async def poll(self, wait_ms: int) -> Json | None:
        poll = {"claim": secrets.token_hex(16), "run": "r", "waitMs": wait_ms, "report": REPORT | ABILITIES}
        lease: Json | None = (await self.call("POST", "device/poll", json.dumps(poll).encode()))["job"]
        return lease

    async def hand_back(self, lease: Json, parts: Iterable[bytes], length: int) -> None:
        path = f"device/jobs/{lease['id']}/result?state=done&claim={lease['claim']}"
        await self.reader.readexactly(await self.send("PUT", path, parts, length))

    async def jobs(self) -> list[Json]:
        pages = [await self.call("GET", "jobs")]
        while "next" in pages[-1]:
            pages.append(await self.call("GET", f"jobs?after={pages[-1]['next']}"))
        return [job for page in pages for job in page["jobs"]]


class Fleet:
    """Devices that claim a job, fetch its input and hand back its results at once."""

    def __init__(self) -> None:
        self.polling = self.finished = self.turned_away = 0
        self.submitted_at: dict[str, float] = {}
        self.claimed_at: collections.defaultdict[str, list[float]] = collections.defaultdict(list)

    async def poll(self, client: Client, wait_ms: int) -> Json | None:
        """As a real device does, it comes back later to a hub that is busy."""
        while True:
            try:
                return await client.poll(wait_ms)
            except Busy:
                self.turned_away += 1
                client.writer.close()
                await asyncio.sleep(1)
                await client.connect()

    async def device(self, client: Client) -> None:
        async with client:
            await self.poll(client, 0)
            self.polling += 1
            while True:
                if lease := await self.poll(client, 4000):
                    self.claimed_at[lease["id"]].append(time.perf_counter())
                    given = await client.call("GET", f"device/jobs/{lease['id']}/input?claim={lease['claim']}")
                    expect(given == json.loads(JOB), "a job's input changed on the way")
                    await client.hand_back(lease, [RESULTS], len(RESULTS))
                    self.finished += 1

    async def user(self, client: Client, jobs: int, pause: float) -> None:
        async with client:
            for _ in range(jobs):
                began = time.perf_counter()
                self.submitted_at[await client.submit()] = began
                await asyncio.sleep(pause)

    async def work(self, users: list[Client], jobs_each: int, pause: float = 0) -> float:
        """The seconds per job, until the last has been handed back."""
        began = time.perf_counter()
        await asyncio.gather(*(self.user(client, jobs_each, pause) for client in users))
        while self.finished < len(self.submitted_at):
            await asyncio.sleep(0.005)
        return (time.perf_counter() - began) / (len(users) * jobs_each)
