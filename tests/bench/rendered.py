"""Crawls of pages that scripts draw, beside Crawlee on the same browser."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from contest import PEERS, US, install_peers
from contests import QUIET_FLAGS, SCRIPTS, installed_browser
from report import Report, duration
from rig import HOSTS, Command, Home, binary, descendants, expect, write_job
from sites import LAST_WORDS, catalogue, nginx

SITES = 40
# The pace allows a site one page in 5 s, so each page has a site of its own.
APPLICATION = """<!doctype html><title>Catalogue</title><link rel="icon" href="data:,"><div id="app"></div>
<script>fetch("list.txt").then((reply) => reply.text()).then((html) => (app.innerHTML = html))</script>"""
# Becomes the parent of orphans, and waits for them all. Otherwise the time of the browser's processes is lost.
REAPER = """import contextlib, ctypes, os, subprocess, sys
PR_SET_CHILD_SUBREAPER = 36
ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
status = subprocess.call(sys.argv[1:])
with contextlib.suppress(ChildProcessError):
    while True:
        os.wait()
sys.exit(status)"""


def memory_mb(pid: int) -> float:
    """Of all the descendants of a process, with the pages that they share counted once."""
    total = 0
    for child in descendants(pid):
        try:
            lines = Path(f"/proc/{child}/smaps_rollup").read_text().splitlines()
        except OSError:
            continue
        total += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return total / 1024


def measure(home: Home, name: str, command: Command) -> list[str]:
    out = home.path.parent / "out"
    shutil.rmtree(home.path / "pace-browser", ignore_errors=True)
    began, peak = time.perf_counter(), 0.0
    with out.open("wb") as stdout:
        reaped: Command = ["python3", "-c", REAPER, *command]
        process = subprocess.Popen(reaped, stdout=stdout, cwd=home.path.parent, env=home.environment)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, memory_mb(process.pid))
            time.sleep(0.25)
    _, process.returncode, usage = ended
    pages = out.read_text().count(LAST_WORDS)
    expect(process.returncode == 0 and pages == SITES, f"{name} failed, with {pages} of {SITES} pages")
    return [name, duration(time.perf_counter() - began), duration(usage.ru_utime + usage.ru_stime), f"{peak:.0f} MB"]


def rendered(folder: Path) -> Report:
    install_peers()
    browser = installed_browser()
    home = Home(folder / "home", None, NODE_PATH=str(PEERS / "node_modules"), SI_AGENT_CHROME=browser)
    rows = [["rendered", "", "time", "processor time", "peak memory"]]
    with nginx(folder) as site:
        offers = catalogue(20_000).replace(f"</ul>{LAST_WORDS}".encode(), f"<li>{LAST_WORDS}</ul>".encode())
        (site.root / "list.txt").write_bytes(offers)
        (site.root / "plain.html").write_bytes(offers)
        (site.root / "app.html").write_text(APPLICATION)
        for share, step in [("all", 1), ("one in ten", 10)]:
            start = [site.url(HOSTS[n], "plain.html" if n % step else "app.html") for n in range(SITES)]
            job_input = {"start": start, "follow": False, "rows": {"each": "li", "fields": {"text": {}}}}
            job = write_job(folder / "job.json", "crawl", job_input)
            commands: dict[str, Command] = {US: [binary(), "run", job]}
            for name, mode in [("PlaywrightCrawler", "always"), ("AdaptivePlaywrightCrawler", "adaptive")]:
                commands[name] = ["node", SCRIPTS / "crawlee-playwright.cjs", mode, job, browser, *QUIET_FLAGS]
            rows += [[share, *measure(home, name, command)] for name, command in commands.items()]
    return Report(rows)
