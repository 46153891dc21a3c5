"""si-agent beside other programs on the same work."""

import os
import shutil
import subprocess
from json import dumps
from pathlib import Path

from contest import PEERS, US, Contest, against, cost_rows, install_peers, race
from report import Limit, Report
from rig import HOSTS, Command, Home, binary, need, write_batch, write_job
from sites import LAST_WORDS, PAGE_BYTES, Nginx, SlowSite, catalogue, manual_pages, nginx
from timed import Cost

SCRIPTS = Path(__file__).resolve().parent / "peers"
PYTHON = PEERS / "venv/bin/python"
# Ten requests to a site have nine waits between them.
PACE_SECONDS = 9 * 0.25
QUIET_FLAGS = [
    *["--headless", "--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-first-run"],
    *["--no-sandbox", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*"],
]


def frameworks(job: Path) -> dict[str, Command]:
    return {"Scrapy": [PYTHON, SCRIPTS / "with_scrapy.py", job], "Crawlee": ["node", SCRIPTS / "crawlee.cjs", job]}


def fetch(folder: Path, site: Nginx, name: str, urls: list[str]) -> dict[str, Cost]:
    install_peers()
    job = write_batch(folder / "job.json", urls)
    trust = {name: str(site.certificate) for name in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"] if site.certificate}
    contest = Contest(folder, len(urls), PAGE_BYTES[name], **trust)
    # Taking the sites in turn, curl would shake hands anew for every page.
    curl: Command = ["--compressed", "--cacert", site.certificate, *sorted(urls)] if site.certificate else urls
    close = contest.hold({US: [binary(), "run", job], "curl": ["curl", "-q", "-sS", *curl]}, 5)
    return close | contest.hold(frameworks(job), 1)


def ten_pages_each(site: Nginx | SlowSite) -> list[str]:
    return [site.url(host, f"page.html?{number}") for number in range(10) for host in HOSTS]


def http(folder: Path, *, secure: bool = False) -> Report:
    with nginx(folder, secure=secure) as site:
        costs = fetch(folder, site, "page.html", ten_pages_each(site))
    # No limit for the time over TLS: the pace alone leaves out 200 handshakes, and the server's half of each.
    pace = [] if secure else [Limit("time against the pace alone", costs[US].seconds / PACE_SECONDS, 1.2)]
    return Report(cost_rows(costs), [*pace, *against(costs, "curl", processor_seconds=1.6, peak_mb=1.0)])


def tls(folder: Path) -> Report:
    return http(folder, secure=True)


def big(folder: Path) -> Report:
    with nginx(folder) as site:
        costs = fetch(folder, site, "big.html", [site.url(host, "big.html") for host in HOSTS[:50]])
    return Report(cost_rows(costs), against(costs, "curl", seconds=2.4, peak_mb=1.6))


def slow(folder: Path) -> Report:
    install_peers()
    site = SlowSite(0.1, catalogue(PAGE_BYTES["page.html"]))
    urls = ten_pages_each(site)
    job = write_batch(folder / "job.json", urls, parallelSites=len(HOSTS))
    contest = Contest(folder, len(urls), PAGE_BYTES["page.html"])
    costs = contest.hold({US: [binary(), "run", job]}, 3) | contest.hold(frameworks(job), 1)
    # A site answers eleven times, since its robots.txt is as slow as a page.
    least = PACE_SECONDS + 11 * site.latency
    return Report(cost_rows(costs), [Limit("time against the least possible", costs[US].seconds / least, 1.2)])


def built_spider() -> Path:
    """It is built in a copy, so that its lock file stays with the peers."""
    copy = shutil.copytree(SCRIPTS / "spider", PEERS / "spider", dirs_exist_ok=True)
    subprocess.run(["cargo", "build", "-q", "--release", "--examples", "--target-dir", "target"], cwd=copy, check=True)
    return copy / "target/release/examples/with_spider"


def crawl(folder: Path) -> Report:
    install_peers()
    with nginx(folder) as site:
        pages = manual_pages(site.root)
        job_input = {
            "start": [site.url(host, pages[0].name) for host in HOSTS],
            "only": "/chapter-",
            "maxPages": len(HOSTS) * len(pages),
            "delayMs": 250,
            "rows": {"each": "h1, h2, dt", "fields": {"text": {}}},
        }
        job = write_job(folder / "job.json", "crawl", job_input)
        contest = Contest(folder, len(HOSTS) * len(pages))
        close: dict[str, Command] = {
            US: [binary(), "run", job],
            "lexbor": [PYTHON, SCRIPTS / "with_lexbor.py", job, *pages],
            "spider": [built_spider(), job],
        }
        far: dict[str, Command] = {
            "Scrapy": [PYTHON, SCRIPTS / "with_scrapy.py", job],
            "Crawlee": ["node", SCRIPTS / "crawlee-cheerio.cjs", job],
        }
        costs = contest.hold(close, 3) | contest.hold(far, 1)
    limits = against(costs, "lexbor", processor_seconds=2.8, peak_mb=3)
    return Report(cost_rows(costs), limits + against(costs, "spider", processor_seconds=0.8, peak_mb=0.9))


def queued(folder: Path) -> Report:
    need("time")
    with nginx(folder) as site:
        job = write_batch(folder / "job.json", ten_pages_each(site))
        through_queue = 'id=$("$0" submit "$1") && "$0" once && "$0" result "$id"'
        commands: dict[str, Command] = {
            "`run`": [binary(), "run", job],
            "`submit`, `once` and `result`": ["sh", "-c", through_queue, binary(), job],
        }
        contest = Contest(folder, 10 * len(HOSTS), PAGE_BYTES["page.html"])
        costs = contest.hold(commands, 3)
    return Report(cost_rows(costs))


def installed_browser() -> str:
    need("chromium")
    return os.environ.get("SI_AGENT_CHROME") or shutil.which("chromium") or "google-chrome"


def page(folder: Path) -> Report:
    install_peers()
    browser, flags = installed_browser(), QUIET_FLAGS
    with nginx(folder) as site:
        url = site.url(HOSTS[0], "page.html")
        job = write_job(folder / "job.json", "browser.batch", {"pages": [{"id": "a", "url": url, "extract": ["html"]}]})
        channels: dict[str, Command] = {}
        for channel in ["websocket", "pipe"]:
            home = Home(folder / channel, {"devtools": channel})
            channels[f"{US}, {channel}"] = ["env", f"SI_AGENT_HOME={home.path}", binary(), "run", job]
        commands: dict[str, Command] = channels | {
            "Playwright": ["node", SCRIPTS / "playwright.cjs", browser, url, *flags],
            "`chromium --dump-dom`": [browser, *flags, "--dump-dom", url],
        }
        contest = Contest(folder, 1, PAGE_BYTES["page.html"], SI_AGENT_CHROME=browser)
        costs = contest.hold(commands, 9)
    limits = [
        Limit(f"{name}: time against Playwright", costs[name].seconds / costs["Playwright"].seconds, 0.6)
        for name in channels
    ]
    return Report([row[:2] for row in cost_rows(costs)], limits)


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
    return race(contest.hold(commands, 41) | contest.hold({"sandbox-runtime": runtime}, 5), "bubblewrap", 3.2)


def idle(folder: Path) -> Report:
    commands: dict[str, Command] = {US: [binary(), "once"], "`true`": [shutil.which("true") or "true"]}
    return race(Contest(folder, 0).hold(commands, 201), "`true`", 2.2)
