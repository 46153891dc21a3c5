"""The hub under a large fleet, a long history and a large result."""

import asyncio
import contextlib
import gzip
import hashlib
import json
import random
import re
import resource
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from devices import RESULTS, Client, Fleet
from report import Limit, Report, duration
from rig import Home, Wrong, binary, expect, need, output
from servers import Hubs, database, hubs, postgres_program

DEVICES, USERS, SINGLE_JOBS = 1000, 20, 500
CROWD, HISTORY = 10_000, 100_000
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
    return few, many, await check_fleet(fleet, users[0])


async def check_fleet(fleet: Fleet, user: Client) -> float:
    """Gives the 99th percentile of the wait for the last jobs, which came one at a time."""
    async with user:
        listed = {job["id"]: (job["state"], job["attempts"]) for job in await user.jobs()}
    expect(listed == dict.fromkeys(fleet.submitted_at, ("done", 1)), "a job was lost, or took a second attempt")
    expect(all(len(fleet.claimed_at[job]) == 1 for job in listed), "a job was handed out twice")
    waits = [fleet.claimed_at[job][0] - began for job, began in fleet.submitted_at.items()][-SINGLE_JOBS:]
    return statistics.quantiles(waits, n=100)[-1]


def bare_jobs_per_second() -> float:
    with database() as store:
        output([postgres_program("psql"), "-X", "-c", BARE_TABLE, store.url])
        options = ["--no-vacuum", "--protocol=prepared", "--client=8", "--time=10", "--file=-"]
        said = output([postgres_program("pgbench"), *options, store.url], input=BARE_JOB)
    if rate := re.search(r"tps = ([\d.]+)", said):
        return float(rate[1])
    raise Wrong(f"pgbench gave no rate: {said}")


def allow_many_files() -> int:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    return most_files


def fleet(folder: Path) -> Report:
    allow_many_files()
    report = Report([["", "jobs a second", "per job at 1,000", "per job at 10,000", "wait, p99", "peak memory"]])
    for name in SETUPS:
        with set_up(folder, name) as hub:
            few, many, wait = asyncio.run(load(hub, [hub.add_device(f"d{number}") for number in range(DEVICES)]))
            peak = max(service.peak_mb() for service in hub.services)
        report.rows.append([name, f"{1 / many:,.0f}", *map(duration, [few, many, wait]), f"{peak:.0f} MB"])
        report.limits += [
            Limit(f"{name}: time per job, 10,000 against 1,000", many / few, 1.5),
            Limit(f"{name}: wait, p99", wait, 1, "s"),
            Limit(f"{name}: peak memory", peak, 256, "MB"),
        ]
    report.rows.append(["bare `SKIP LOCKED` under pgbench", f"{bare_jobs_per_second():,.0f}", "", "", "", ""])
    return report


async def join_all(hub: Hubs, count: int) -> list[str]:
    invite = hub.home.run("device", "invite", "--uses", str(count)).strip()
    async with Client(hub.ports[0], invite) as client:
        names = (json.dumps({"name": f"d{number}"}).encode() for number in range(count))
        return [(await client.call("POST", "join", name))["token"] for name in names]


async def load_crowd(hub: Hubs) -> tuple[float, float, float, int]:
    """Seconds per job in a burst, the 99th percentiles of a job's wait and of a user's call, and the refused polls."""
    fleet, port = Fleet(), hub.ports[0]
    users = [Client(port, hub.user_token) for _ in range(USERS)]
    tokens, calls = await join_all(hub, CROWD), []

    async def onlooker() -> None:
        while True:
            # A new connection each time, as a command line makes, which needs a free seat.
            async with Client(port, hub.user_token) as user:
                calls.append(await user.seconds("jobs?order=newest&limit=20&state=done"))
            await asyncio.sleep(0.1)

    async with asyncio.timeout(600), asyncio.TaskGroup() as group:
        tasks = []
        for number, token in enumerate(tokens):
            tasks.append(group.create_task(fleet.device(Client(port, token))))
            if number % 10 == 0:
                await asyncio.sleep(0.012)
        while fleet.polling < CROWD:
            await asyncio.sleep(0.05)
        tasks.append(group.create_task(onlooker()))
        burst = await fleet.work(users, 2000 // USERS)
        await fleet.work(users[:1], SINGLE_JOBS, pause=0.04)
        for task in tasks:
            task.cancel()
    return burst, await check_fleet(fleet, users[0]), statistics.quantiles(calls, n=100)[-1], fleet.turned_away


def crowd(folder: Path) -> Report:
    expect(allow_many_files() >= 19_456, "this needs a hard limit of 19,456 open files")
    report = Report([["", "jobs a second", "wait, p99", "a user's call, p99", "polls told 503", "peak memory"]])
    for name in ["folder", "PostgreSQL"]:
        with set_up(folder, name) as hub:
            burst, wait, call, refused = asyncio.run(load_crowd(hub))
            peak = hub.services[0].peak_mb()
        report.rows.append([name, f"{1 / burst:,.0f}", duration(wait), duration(call), str(refused), f"{peak:.0f} MB"])
        report.limits += [Limit(f"{name}: wait, p99", wait, 5, "s"), Limit(f"{name}: peak memory", peak, 512, "MB")]
    return report


def write_history(folder: Path) -> Path:
    """An export of many ended jobs, which are copies of one that a hub has really stored."""

    async def run_one(hub: Hubs) -> None:
        async with Client(hub.ports[0], hub.user_token) as user, Client(hub.ports[0], hub.add_device("d")) as device:
            await user.submit()
            await device.hand_back(await device.poll(0) or {}, [RESULTS], len(RESULTS))

    (folder / "seed").mkdir()
    with hubs(folder / "seed", None) as hub:
        asyncio.run(run_one(hub))
        hub.home.run("export", folder / "seed.gz")
    with gzip.open(folder / "seed.gz") as seed, gzip.open(folder / "history.gz", "wb", 1) as out:
        out.write(seed.readline())
        job = json.loads(next(line for line in seed if line.startswith(b'{"job"')))
        rest = seed.read(job["job"]["bytes"]) + seed.readline() + RESULTS
        record = job["job"]["record"]
        for number in range(HISTORY):
            record |= {"id": f"{number:016x}", "name": f"nightly-{number % 1000}"}
            record["outcome"]["httpErrors"] = int(number % 500 == 0)
            out.write(json.dumps(job).encode() + b"\n" + rest)
        out.write(b'"end"\n')
    return folder / "history.gz"


def seconds_and_peak(home: Home, *arguments: str | Path) -> tuple[float, float]:
    figures = home.path.with_name("figures")
    output(["/usr/bin/time", "-f", "%e %M", "-o", figures, binary(), *arguments], env=home.environment)
    seconds, kilobytes = map(float, figures.read_text().split())
    return seconds, kilobytes / 1024


async def slowest(hub: Hubs, paths: list[str]) -> float:
    """Of the medians of five calls to each."""
    async with Client(hub.ports[0], hub.user_token) as user:
        return max([statistics.median([await user.seconds(path) for _ in range(5)]) for path in paths])


def stored(folder: Path) -> Report:
    need("time")
    history = write_history(folder)
    filters = ["name=nightly-7", "name=none", "trouble=true", "type=exec", "state=failed", "device=d", "group=0"]
    report = Report([["", "`/metrics`", "slowest filtered page", "import", "export", "the hub's peak memory"]])
    for name in ["folder", "PostgreSQL"]:
        (folder / name).mkdir()
        with database() if SETUPS[name][0] else contextlib.nullcontext() as store:
            home = Home(folder / name / "hub", None, SI_AGENT_DATABASE_URL=store.url if store else "")
            moves = {"import": seconds_and_peak(home, "import", history)}
            with hubs(folder / name, store, home=home) as hub:
                metrics = asyncio.run(slowest(hub, ["/metrics"]))
                page = asyncio.run(slowest(hub, [f"jobs?{query}" for query in filters]))
                moves["export"] = seconds_and_peak(home, "export", folder / "again.gz")
                peak = hub.services[0].peak_mb()
        cells = [f"{duration(seconds)}, {megabytes:.0f} MB" for seconds, megabytes in moves.values()]
        report.rows.append([name, duration(metrics), duration(page), *cells, f"{peak:.0f} MB"])
        report.limits += [
            Limit(f"{name}: `/metrics`", metrics * 1000, 100, "ms"),
            Limit(f"{name}: a filtered page", page * 1000, 100, "ms"),
            *(Limit(f"{name}: memory of {what}", megabytes, 32, "MB") for what, (_, megabytes) in moves.items()),
        ]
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
            report.limits.append(Limit(f"{name}: peak memory", hub.services[0].peak_mb(), 64, "MB"))
    return report
