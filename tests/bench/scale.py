"""The hub under a large fleet, and under a large result."""

import asyncio
import contextlib
import hashlib
import random
import re
import resource
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from devices import Client, Fleet
from report import Report, Target, duration
from rig import Wrong, expect, output
from servers import Hubs, database, hubs, postgres_program

DEVICES, USERS, SINGLE_JOBS = 1000, 20, 500
# Whether it is on PostgreSQL, and how many hubs there are.
SETUPS = {"folder": (False, 1), "PostgreSQL": (True, 1), "two hubs on PostgreSQL": (True, 2)}
BARE_TABLE = """CREATE TABLE queue (id bigserial PRIMARY KEY, state text NOT NULL DEFAULT 'queued');
CREATE INDEX ON queue (id) WHERE state = 'queued';
INSERT INTO queue SELECT FROM generate_series(1, 100)"""
BARE_JOB = """INSERT INTO queue DEFAULT VALUES;
UPDATE queue SET state = 'running'
    WHERE id = (SELECT id FROM queue WHERE state = 'queued' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id \\gset
UPDATE queue SET state = 'done' WHERE id = :id;
"""


@contextlib.contextmanager
def set_up(folder: Path, name: str) -> Iterator[Hubs]:
    on_postgres, count = SETUPS[name]
    (folder / name).mkdir()
    with database() if on_postgres else contextlib.nullcontext() as store, hubs(folder / name, store, count) as running:
        yield running


async def load(hub: Hubs, tokens: list[str]) -> tuple[float, float, float]:
    """Seconds per job at 1,000 and at 10,000 jobs, and the 99th percentile of the wait for a single job."""

    def clients(tokens: list[str]) -> list[Client]:
        return [Client(hub.ports[number % len(hub.ports)], token) for number, token in enumerate(tokens)]

    fleet, users = Fleet(), clients([hub.user_token] * USERS)
    async with asyncio.timeout(600), asyncio.TaskGroup() as group:
        devices = []
        for client in clients(tokens):
            devices.append(group.create_task(fleet.device(client)))
            # A real fleet's polls are not in step.
            await asyncio.sleep(4 / DEVICES)
        while fleet.polling < DEVICES:
            await asyncio.sleep(0.05)
        few, many = await fleet.work(users, 1000 // USERS), await fleet.work(users, 10_000 // USERS)
        await fleet.work(users[:1], SINGLE_JOBS, pause=0.02)
        for device in devices:
            device.cancel()
    async with users[0] as user:
        listed = {job["id"]: (job["state"], job["attempts"]) for job in await user.jobs()}
    expect(listed == dict.fromkeys(fleet.submitted_at, ("done", 1)), "a job was lost, or took a second attempt")
    expect(all(len(fleet.claimed_at[job]) == 1 for job in listed), "a job was handed out twice")
    waits = [fleet.claimed_at[job][0] - began for job, began in fleet.submitted_at.items()][-SINGLE_JOBS:]
    return few, many, statistics.quantiles(waits, n=100)[-1]


def bare_jobs_per_second() -> float:
    with database() as store:
        output([postgres_program("psql"), "-X", "-c", BARE_TABLE, store.url])
        options = ["--no-vacuum", "--protocol=prepared", "--client=8", "--time=10", "--file=-"]
        said = output([postgres_program("pgbench"), *options, store.url], input=BARE_JOB)
    if rate := re.search(r"tps = ([\d.]+)", said):
        return float(rate[1])
    raise Wrong(f"pgbench gave no rate: {said}")


def fleet(folder: Path) -> Report:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    report = Report([["", "jobs a second", "per job at 1,000", "per job at 10,000", "wait, p99", "peak memory"]])
    for name in SETUPS:
        with set_up(folder, name) as hub:
            few, many, wait = asyncio.run(load(hub, [hub.add_device(f"d{number}") for number in range(DEVICES)]))
            peak = max(service.peak_mb() for service in hub.services)
        report.rows.append([name, f"{1 / many:,.0f}", *map(duration, [few, many, wait]), f"{peak:.0f} MB"])
        report.targets += [
            Target(f"{name}: time per job, 10,000 against 1,000", many / few, 1.5),
            Target(f"{name}: wait, p99", wait, 1, "s"),
            Target(f"{name}: peak memory", peak, 256, "MB"),
        ]
    report.rows.append(["bare `SKIP LOCKED` under pgbench", f"{bare_jobs_per_second():,.0f}", "", "", "", ""])
    return report


async def pass_gigabyte(hub: Hubs) -> tuple[float, float]:
    """The seconds up and down."""
    noise, sent, received = random.Random(0).randbytes(1 << 19).hex().encode(), hashlib.sha256(), hashlib.sha256()

    def megabytes() -> Iterator[bytes]:
        for number in range(1024):
            sent.update(part := noise[number:] + noise[:number])
            yield part

    async with asyncio.timeout(600):
        async with Client(hub.ports[0], hub.user_token) as user:
            job = await user.submit()
        async with Client(hub.ports[0], hub.add_device("only")) as device:
            lease, began = await device.poll(0), time.perf_counter()
            if not lease:
                raise Wrong("the device got no job")
            await device.hand_back(lease, megabytes(), 1 << 30)
        async with user:
            stored = time.perf_counter()
            left = await user.send("GET", f"jobs/{job}/result", [b""], 0)
            while left and (part := await user.reader.read(left)):
                received.update(part)
                left -= len(part)
    expect(received.digest() == sent.digest(), "the result changed on the way")
    return stored - began, time.perf_counter() - stored


def gigabyte(folder: Path) -> Report:
    report = Report([["", "upload", "download"]])
    for name in ["folder", "PostgreSQL"]:
        with set_up(folder, name) as hub:
            report.rows.append([name, *map(duration, asyncio.run(pass_gigabyte(hub)))])
            report.targets.append(Target(f"{name}: peak memory", hub.services[0].peak_mb(), 64, "MB"))
    return report
