"""si-agent beside other programs on the same work."""

import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping
from json import dumps
from pathlib import Path
from typing import NamedTuple

from report import Report, Target, duration
from rig import HOSTS, ROOT, Command, Home, binary, expect, need, write_batch, write_job
from sites import LAST_WORDS, PAGE_BYTES, Nginx, nginx

PEERS = Path(os.environ.get("PEERS", ROOT / "target/peers")).resolve()
SCRIPTS = Path(__file__).resolve().parent / "peers"
PYTHON_PEERS = ["scrapy==2.19.0"]
NODE_PEERS = ["@crawlee/http@3.18.1", "playwright-core@1.66.1", "@anthropic-ai/sandbox-runtime@0.0.78"]
# Ten requests to a site have nine waits between them.
PACE_SECONDS = 9 * 0.25
US = "si-agent"


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_mb: float


def install_peers() -> None:
    need("curl", "time", "npm", "python3-venv")
    if not (PEERS / "venv/bin/scrapy").exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS / "venv"], check=True)
        subprocess.run([PEERS / "venv/bin/pip", "install", "-q", *PYTHON_PEERS], stdout=sys.stderr, check=True)
    if not (PEERS / "node_modules/.bin/srt").exists():
        options = ["--prefix", str(PEERS), "--no-audit", "--no-fund", "--ignore-scripts"]
        subprocess.run(["npm", "install", *options, *NODE_PEERS], stdout=sys.stderr, check=True)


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
                for records in self.home.path.glob("pace-*"):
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


def against(costs: dict[str, Cost], peer: str, **most: float) -> list[Target]:
    titles = {"seconds": "time", "processor_seconds": "processor time", "peak_mb": "peak memory"}
    ratios = {figure: getattr(costs[US], figure) / getattr(costs[peer], figure) for figure in most}
    return [Target(f"{titles[figure]} against {peer}", ratios[figure], most[figure]) for figure in most]


def race(costs: dict[str, Cost], peer: str, most: float) -> Report:
    return Report([row[:2] for row in cost_rows(costs)], against(costs, peer, seconds=most))


def fetch(folder: Path, site: Nginx, name: str, urls: list[str]) -> dict[str, Cost]:
    install_peers()
    job = write_batch(folder / "job.json", urls)
    trust = {name: str(site.certificate) for name in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"] if site.certificate}
    contest = Contest(folder, len(urls), PAGE_BYTES[name], **trust)
    # Taking the sites in turn, curl would shake hands anew for every page.
    curl: Command = ["--compressed", "--cacert", site.certificate, *sorted(urls)] if site.certificate else urls
    close = contest.hold({US: [binary(), "run", job], "curl": ["curl", "-q", "-sS", *curl]}, 5)
    scrapy: Command = [PEERS / "venv/bin/python", SCRIPTS / "with_scrapy.py", job]
    return close | contest.hold({"Scrapy": scrapy, "Crawlee": ["node", SCRIPTS / "crawlee.cjs", job]}, 1)


def crawl_urls(site: Nginx) -> list[str]:
    return [site.url(host, f"page.html?{number}") for number in range(10) for host in HOSTS]


def http(folder: Path, *, secure: bool = False) -> Report:
    with nginx(folder, secure=secure) as site:
        costs = fetch(folder, site, "page.html", crawl_urls(site))
    # No target for the time over TLS: the pace alone leaves out 200 handshakes, and the server's half of each.
    pace = [] if secure else [Target("time against the pace alone", costs[US].seconds / PACE_SECONDS, 1.10)]
    return Report(cost_rows(costs), [*pace, *against(costs, "curl", processor_seconds=1.5, peak_mb=1.5)])


def tls(folder: Path) -> Report:
    return http(folder, secure=True)


def big(folder: Path) -> Report:
    with nginx(folder) as site:
        costs = fetch(folder, site, "big.html", [site.url(host, "big.html") for host in HOSTS[:50]])
    return Report(cost_rows(costs), against(costs, "curl", seconds=2, peak_mb=3))


def queued(folder: Path) -> Report:
    need("time")
    with nginx(folder) as site:
        job = write_batch(folder / "job.json", crawl_urls(site))
        through_queue = 'id=$("$0" submit "$1") && "$0" once && "$0" result "$id"'
        commands: dict[str, Command] = {
            "`run`": [binary(), "run", job],
            "`submit`, `once` and `result`": ["sh", "-c", through_queue, binary(), job],
        }
        contest = Contest(folder, 10 * len(HOSTS), PAGE_BYTES["page.html"])
        costs = contest.hold(commands, 3)
    return Report(cost_rows(costs))


def page(folder: Path) -> Report:
    need("chromium")
    install_peers()
    browser = os.environ.get("SI_AGENT_CHROME") or shutil.which("chromium") or "google-chrome"
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-first-run"]
    flags += ["--no-sandbox", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*"]
    with nginx(folder) as site:
        url = site.url(HOSTS[0], "page.html")
        job = write_job(folder / "job.json", "browser.batch", {"pages": [{"id": "a", "url": url, "extract": ["html"]}]})
        commands: dict[str, Command] = {
            US: [binary(), "run", job],
            "Playwright": ["node", SCRIPTS / "playwright.cjs", browser, url, *flags],
            "`chromium --dump-dom`": [browser, *flags, "--dump-dom", url],
        }
        costs = Contest(folder, 1, PAGE_BYTES["page.html"], SI_AGENT_CHROME=browser).hold(commands, 9)
    return race(costs, "Playwright", 0.55)


def sandbox(folder: Path) -> Report:
    need("bubblewrap", "socat", "ripgrep")
    install_peers()
    contest, echo = Contest(folder, 1), f"echo {LAST_WORDS}"
    (contest.home.path / "config.json").write_text(dumps({"capabilities": ["exec"], "allowlist": HOSTS[:1]}))
    network = {"allowedDomains": HOSTS[:1], "deniedDomains": []}
    files: dict[str, list[str]] = {"denyRead": [], "allowWrite": [], "denyWrite": []}
    (folder / "srt.json").write_text(dumps({"network": network, "filesystem": files}))
    commands: dict[str, Command] = {
        US: [binary(), "run", write_job(folder / "job.json", "exec", {"command": echo})],
        "bubblewrap": ["bwrap", "--unshare-all", "--dev-bind", "/", "/", "sh", "-c", echo],
    }
    runtime: Command = [PEERS / "node_modules/.bin/srt", "--settings", "srt.json", "-c", echo]
    return race(contest.hold(commands, 41) | contest.hold({"sandbox-runtime": runtime}, 5), "bubblewrap", 3)


def idle(folder: Path) -> Report:
    commands: dict[str, Command] = {US: [binary(), "once"], "`true`": [shutil.which("true") or "true"]}
    return race(Contest(folder, 0).hold(commands, 201), "`true`", 2)
