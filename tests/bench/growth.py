"""si-agent against itself: a long history, and sites that answer slowly."""

import json
import statistics
import time
from pathlib import Path

from report import Limit, Report, duration
from rig import HOSTS, Home, expect, write_batch
from sites import LAST_WORDS, SlowSite


def history(folder: Path) -> Report:
    job = write_batch(folder / "job.json", [])
    homes = {count: Home(folder / str(count), {"keepDays": 30}) for count in [1000, 10_000]}
    per_job = []
    for count, home in homes.items():
        began = time.perf_counter()
        for _ in range(count // 1000):
            home.run("submit", *[job] * 1000)
        home.seconds("once")
        per_job.append((time.perf_counter() - began) / count)
        expect(len(home.jobs("--state", "done")) == count, f"not all of {count} jobs are done")
    turns = [[home.seconds("once") for home in homes.values()] for _ in range(101)]
    idle = [statistics.median(times) for times in zip(*turns, strict=True)]
    figures = {"time per job": per_job, "idle `once`": idle}
    return Report(
        [["", "1,000 jobs", "10,000 jobs"], *([what, *map(duration, times)] for what, times in figures.items())],
        [Limit(f"{what}, 10,000 against 1,000", many / few, 1.5) for what, (few, many) in figures.items()],
    )


def parallel(folder: Path) -> Report:
    site, at_once = SlowSite(0.1), 32
    urls = [site.url(host, str(number)) for number in range(10) for host in HOSTS]
    job, home = write_batch(folder / "job.json", urls, parallelSites=at_once), Home(folder / "home")
    began = time.perf_counter()
    results = home.run("run", job)
    seconds = time.perf_counter() - began
    found = [(result["id"], result.get("body")) for result in json.loads(results)]
    expect(found == [(str(number), LAST_WORDS) for number in range(len(urls))], "results are missing or out of order")
    # Each site's robots.txt takes as long as a page.
    least = (len(urls) + len(HOSTS)) * site.latency / at_once
    return Report(
        [["", "time"], ["si-agent", duration(seconds)], ["the least possible", duration(least)]],
        [Limit("time against the least possible", seconds / least, 1.2)],
    )
