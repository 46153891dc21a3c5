"""Times programs in turns on the same work, and installs the peers."""

import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from report import Limit, Report, duration
from rig import ROOT, Command, Home, expect, need
from sites import LAST_WORDS
from timed import Cost

PEERS = Path(os.environ.get("PEERS", ROOT / "target/peers")).resolve()
PYTHON_PEERS = ["scrapy==2.19.0", "selectolax==1.0.2"]
NODE_PEERS = [
    "@crawlee/http@3.18.1",
    "@crawlee/cheerio@3.18.1",
    "@crawlee/playwright@3.18.1",
    "playwright@1.66.1",
    "playwright-core@1.66.1",
    "@anthropic-ai/sandbox-runtime@0.0.78",
]
US = "si-agent"


def install_peers() -> None:
    need("curl", "time", "npm", "python3-venv")
    wanted, installed = "\n".join(PYTHON_PEERS + NODE_PEERS), PEERS / "installed"
    if installed.exists() and installed.read_text() == wanted:
        return
    subprocess.run([sys.executable, "-m", "venv", PEERS / "venv"], check=True)
    subprocess.run([PEERS / "venv/bin/pip", "install", "-q", *PYTHON_PEERS], stdout=sys.stderr, check=True)
    options = ["--prefix", str(PEERS), "--no-audit", "--no-fund", "--ignore-scripts"]
    subprocess.run(["npm", "install", *options, *NODE_PEERS], stdout=sys.stderr, check=True)
    installed.write_text(wanted)


class Contest:
    """Each contestant must print `pages` whole pages of `page_bytes`."""

    def __init__(self, folder: Path, pages: int, page_bytes: int = 0, **variables: str) -> None:
        self.folder, self.pages, self.page_bytes = folder, pages, page_bytes
        self.home = Home(folder / "home", None, NODE_PATH=str(PEERS / "node_modules"), **variables)

    def hold(self, commands: Mapping[str, Command], rounds: int) -> dict[str, Cost]:
        """In turns, so that a busy moment hits everyone alike."""
        costs: dict[str, list[Cost]] = {name: [] for name in commands}
        for _ in range(rounds):
            for name, command in commands.items():
                costs[name].append(self.measure(name, command))
                # The pace outlasts a process, and this run's must not be charged to the next.
                for records in self.folder.glob("*/pace-*"):
                    shutil.rmtree(records)
        return {name: Cost(*map(statistics.median, zip(*runs, strict=True))) for name, runs in costs.items()}

    def measure(self, name: str, command: Command) -> Cost:
        out, errors, peak = (self.folder / file for file in ["out", "errors", "peak"])
        # A child of Python would inherit its peak, hence `time`; but that would swamp a run of milliseconds.
        meter: Command = ["/usr/bin/time", "-f", "%M", "-o", peak] if self.pages > 1 else []
        with out.open("wb") as stdout, errors.open("wb") as stderr:
            began = time.perf_counter()
            process = subprocess.Popen(
                [*meter, *command], stdout=stdout, stderr=stderr, cwd=self.folder, env=self.home.environment
            )
            _, process.returncode, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
        printed = out.read_bytes()
        pages = printed.count(LAST_WORDS.encode())
        is_whole = process.returncode == 0 and pages == self.pages and len(printed) >= pages * self.page_bytes
        expect(is_whole, f"{name} failed, with {pages} of {self.pages} pages: {errors.read_text()[-500:]}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, int(peak.read_text()) / 1024 if meter else math.nan)


def cost_rows(costs: dict[str, Cost]) -> list[list[str]]:
    rows = [
        [name, duration(c.seconds), duration(c.processor_seconds), f"{c.peak_mb:.1f} MB"] for name, c in costs.items()
    ]
    return [["", "time", "processor time", "peak memory"], *rows]


def against(costs: dict[str, Cost], peer: str, **most: float) -> list[Limit]:
    titles = {"seconds": "time", "processor_seconds": "processor time", "peak_mb": "peak memory"}
    ratios = {figure: getattr(costs[US], figure) / getattr(costs[peer], figure) for figure in most}
    return [Limit(f"{titles[figure]} against {peer}", ratios[figure], most[figure]) for figure in most]


def race(costs: dict[str, Cost], peer: str, most: float) -> Report:
    return Report([row[:2] for row in cost_rows(costs)], against(costs, peer, seconds=most))
