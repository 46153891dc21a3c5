"""Jobs at the edge of what is promised: a million URLs, monstrous pages, and large captures."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

from report import Limit, Report, duration
from rig import HOSTS, Command, Home, Json, Service, binary, expect, need, output, status, wait_until, write_job
from sites import Nginx, nginx

THOUSAND_HOSTS = [f"127.0.{2 + number // 250}.{1 + number % 250}" for number in range(1000)]
MONSTERS = {
    "nested 100,000 deep": "<div>" * 100_000,
    "a million links": "<a href=x>" * 1_000_000,
    "one attribute of 5 MB": f'<p title="{"x" * 5_000_000}">',
    "300,000 attributes": "<p " + " ".join(f"a{number}=1" for number in range(300_000)) + ">",
    "4 MB of code in 300 lists": "<ol><li>" * 300 + "<pre>" + "a\n" * 2_000_000,
}


def processor_seconds(pid: int) -> float:
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = after_name[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


class QueuedCrawl:
    def __init__(self, folder: Path, job: Path) -> None:
        self.home = Home(folder / "home")
        self.id = self.home.run("submit", job).strip()
        self.agent = Service([binary(), "once"], folder / "agent.log", lambda: True, env=self.home.environment)

    def pages(self) -> int:
        self.agent.check()
        summary = json.loads(self.home.run("job", self.id, "--json"))
        return int(summary.get("itemsDone") or 0)

    def reach(self, pages: int) -> int:
        wait_until(lambda: self.pages() >= pages, f"{pages} pages", 600, 0.25)
        return self.pages()

    def cost_of_a_page(self, first: int, last: int) -> float:
        """In seconds of processor time, from about one page to about another."""
        pages_before = self.reach(first)
        seconds_before = processor_seconds(self.agent.process.pid)
        pages = self.reach(last) - pages_before
        return (processor_seconds(self.agent.process.pid) - seconds_before) / pages


def million(folder: Path) -> Report:
    with nginx(folder, hosts=THOUSAND_HOSTS) as site:
        # nginx ignores the query, so one file stands for all the pages.
        links = "".join(f'<a href="/product.html?number={number}">{number}</a>\n' for number in range(999))
        (site.root / "index.html").write_text(links)
        (site.root / "product.html").write_text('<h1>A pan</h1><a href="/">All pans</a>')
        job_input = {
            "start": [site.url(host, "") for host in THOUSAND_HOSTS],
            "maxPages": 1_000_000,
            "delayMs": 250,
            "rows": {"fields": {"name": "h1"}},
        }
        crawl = QueuedCrawl(folder, write_job(folder / "job.json", "crawl", job_input))
        with crawl.agent as agent:
            early = crawl.cost_of_a_page(10_000, 20_000)
            late = crawl.cost_of_a_page(90_000, 100_000)
            first_peak_mb = agent.peak_mb()
            pages_before = crawl.pages()
            agent.kill()
            began = time.perf_counter()
            agent.start()
            # Progress lags a little, so only pages well past the last count are surely new.
            crawl.reach(pages_before + 5000)
            resume_seconds = time.perf_counter() - began
            peak_mb = max(first_peak_mb, agent.peak_mb())
    return Report(
        [["", "from page 10,000", "from page 90,000"], ["processor time per page", duration(early), duration(late)]],
        [
            Limit("processor time per page, late against early", late / early, 1.25),
            Limit("peak memory", peak_mb, 256, "MB"),
            Limit("from the restart until 5,000 more pages are done", resume_seconds, 10, "s"),
        ],
    )


def seconds_to_cancel(home: Home, job: Path, after_seconds: float) -> float:
    with subprocess.Popen(
        [binary(), "run", job], env=home.environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as agent:
        time.sleep(after_seconds)
        began = time.perf_counter()
        agent.send_signal(signal.SIGINT)
    return time.perf_counter() - began


def monsters(folder: Path) -> Report:
    rows = [["page", "time", "outcome", "time to cancel"]]
    cancels = []
    with nginx(folder) as site:
        for number, (what, page) in enumerate(MONSTERS.items()):
            (site.root / "monster.html").write_text(page)
            job_input = {"start": site.url(HOSTS[0], "monster.html"), "follow": False, "extract": ["markdown", "links"]}
            job = write_job(folder / "job.json", "crawl", job_input)
            began = time.perf_counter()
            [item] = json.loads(Home(folder / f"whole-{number}").run_with_gaps("run", job))
            seconds = time.perf_counter() - began
            cancels.append(seconds_to_cancel(Home(folder / f"canceled-{number}"), job, seconds / 2))
            outcome = f"`{item['error']}`" if "error" in item else "read"
            rows.append([what, duration(seconds), outcome, duration(cancels[-1])])
    return Report(rows, [Limit("time to cancel", max(cancels), 2, "s")])


def table_job(site: Nginx, rows: int, cells: int, fields: dict[str, str]) -> Json:
    row = "<tr>" + "".join(f"<td class=c{number}>1" for number in range(cells))
    (site.root / "table.html").write_text("<table>" + row * rows)
    return {"start": site.url(HOSTS[0], "table.html"), "rows": {"each": "tr", "fields": fields}}


def counted_rows(site: Nginx, size: int) -> Json:
    return table_job(site, 8000 * size, 3, {"odd": "tr:nth-child(odd) td"})


def many_fields(site: Nginx, size: int) -> Json:
    return table_job(site, 200, 100 * size, {f"c{number}": f".c{number}" for number in range(100 * size)})


def long_links(site: Nginx, size: int) -> Json:
    """Each of the sites has one page of 600 links of 7 KB."""
    links = "".join(f'<a href="links.html?{number}={"x" * 7000}"></a>' for number in range(600))
    (site.root / "links.html").write_text(links)
    start = [site.url(host, "links.html") for host in THOUSAND_HOSTS[: 42 * size]]
    return {"start": start, "maxPages": len(start), "extract": []}


def tenfold(folder: Path) -> Report:
    need("time")
    cases = {"8,000 rows by `:nth-child`": counted_rows, "100 fields": many_fields, "42 pages of long links": long_links}
    rows = [["job", "processor time", "at ten times the size", "peak memory", "at ten times the size"]]
    limits = []
    with nginx(folder, hosts=[HOSTS[0], *THOUSAND_HOSTS[:420]]) as site:
        for what, make_input in cases.items():
            seconds, megabytes = [], []
            for size in (1, 10):
                job = write_job(folder / "job.json", "crawl", make_input(site, size))
                home, usage = Home(folder / f"{make_input.__name__}-{size}"), folder / "usage"
                timed: Command = ["/usr/bin/time", "-o", usage, "-f", "%U %S %M", binary()]
                output([*timed, "run", job, "--format", "csv"], env=home.environment)
                user, system, kilobytes = map(float, usage.read_text().split())
                seconds.append(user + system)
                megabytes.append(kilobytes / 1024)
            rows.append([what, *map(duration, seconds), *(f"{peak:.0f} MB" for peak in megabytes)])
            limits.append(Limit(f"{what}: time at ten times the size", seconds[1] / seconds[0], 20))
    return Report(rows, limits)


def captures(folder: Path) -> Report:
    need("chromium")
    count, part = 50, "x" * 5_000_000
    with nginx(folder) as site:
        (site.root / "part.txt").write_text(part)
        (site.root / "parts.html").write_text(f"""<body><script type="module">
            for (let n = 0; n < {count}; n++) await (await fetch("part.txt?" + n)).text();
            document.body.id = "loaded";</script>""")
        page = {
            "id": "parts",
            "url": site.url(HOSTS[0], "parts.html"),
            "waitForSelector": "#loaded",
            "capture": {"urlPattern": "part\\.txt", "max": count},
        }
        job, out = write_job(folder / "job.json", "browser.batch", {"pages": [page]}), folder / "out.json"
        peak_mb = 0.0
        # `time` would report the browser's peak, if that is higher.
        with subprocess.Popen([binary(), "run", job, "--out", out], env=Home(folder / "home").environment) as agent:
            while agent.poll() is None:
                with contextlib.suppress(OSError, StopIteration):
                    peak_mb = status(agent.pid, "VmHWM") / 1024
                time.sleep(0.005)
    [result] = json.loads(out.read_bytes())
    expect([capture["body"] for capture in result["captures"]] == [part] * count, "captures are missing or cut")
    results_mb = out.stat().st_size / 2**20
    return Report(
        [["", "size"], ["the results", f"{results_mb:.0f} MB"], ["the agent's peak memory", f"{peak_mb:.0f} MB"]],
        [Limit("peak memory against the results", peak_mb / results_mb, 1.25)],
    )
