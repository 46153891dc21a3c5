"""Crawling again: what the cache spares and costs, and `--changes` at a million rows."""

import statistics
from pathlib import Path

from report import Limit, Report, duration
from rig import HOSTS, Command, write_job
from sites import LAST_WORDS, SlowSite, manual_pages, nginx
from timed import timed_run

PAGES, CHANGED = 2000, 20


def refresh(folder: Path) -> Report:
    """The pages stand on 200 addresses, so that filling the cache does not take the eight minutes of one site."""
    site = SlowSite(0, f"<h1>{LAST_WORDS}</h1>".encode())
    urls = [site.url(HOSTS[number % len(HOSTS)], f"page-{number}") for number in range(PAGES)]
    with nginx(folder, hosts=HOSTS[:1]) as lister:
        job_input = {"start": urls[0], "sitemaps": lister.url(HOSTS[0], "sitemap.xml"), "hosts": HOSTS, "cache": True}
        job = write_job(folder / "job.json", "crawl", job_input | {"maxPages": PAGES, "delayMs": 250})
        rows, requests = [["", "page requests", "time"]], 0
        for what, changed in {"first run": 0, f"after {CHANGED} changes": CHANGED}.items():
            # The start page is asked for in any case, before the sitemap, so it is among those that change.
            times = (f"2024-05-06T07:08:0{int(number < changed)}Z" for number in range(PAGES))
            entries = (f"<url><loc>{u}</loc><lastmod>{t}</lastmod></url>" for u, t in zip(urls, times, strict=True))
            (lister.root / "sitemap.xml").write_text(f"<urlset>{''.join(entries)}</urlset>")
            site.seen.clear()
            cost = timed_run(folder, ["run", job], (LAST_WORDS, PAGES))
            requests = site.seen.total() - site.seen["/robots.txt"]
            rows.append([what, str(requests), duration(cost.seconds)])
    return Report(rows, [Limit("page requests of the second run", requests, CHANGED + 1, "")])


def cache(folder: Path) -> Report:
    """The pages of `crawl` as Markdown, each time into an empty home. Three runs of each, in turns."""
    seconds: dict[bool, list[float]] = {False: [], True: []}
    with nginx(folder) as site:
        pages = manual_pages(site.root)
        job_input = {"start": [site.url(host, pages[0].name) for host in HOSTS], "only": "/chapter-", "delayMs": 250}
        for number, has_cache in enumerate([False, True] * 3):
            job = write_job(folder / "job.json", "crawl", job_input | {"maxPages": PAGES, "cache": has_cache})
            cost = timed_run(folder, ["run", job], ('"status":200', PAGES), f"home-{number}")
            seconds[has_cache].append(cost.processor_seconds)
    without, with_cache = (statistics.median(runs) for runs in seconds.values())
    rows = [["", "without a cache", "filling it"], ["processor time", duration(without), duration(with_cache)]]
    return Report(rows, [Limit("processor time, with against without", with_cache / without, 4 / 3)])


def changes(folder: Path) -> Report:
    """Each of 200 sites has 5,000 rows. Then one row in a hundred gets a new price."""
    rows, peaks = [["", "time", "peak memory"]], []
    with nginx(folder) as site:
        start = [site.url(host, f"{host}.json") for host in HOSTS]
        job = write_job(folder / "job.json", "crawl", {"start": start, "rows": {"from": "json", "each": "*"}})
        command: Command = ["run", job, "--changes", folder / "state", "--key", "link", "--format", "csv"]
        for change, count, rise in [("added", 1_000_000, 0), ("changed", 10_000, 1)]:
            for host in HOSTS:
                pans = (
                    f'{{"link": "https://{host}/pans/{n}", "name": "Pan {n}", "price": {30 + rise * (n % 100 == 0)}}}'
                    for n in range(5000)
                )
                (site.root / f"{host}.json").write_text(f"[{','.join(pans)}]")
            cost = timed_run(folder, command, (f"\n{change},", count))
            rows.append([f"{count:,} {change}", duration(cost.seconds), f"{cost.peak_mb:.0f} MB"])
            peaks.append(cost.peak_mb)
    return Report(rows, [Limit("peak memory", max(peaks), 256, "MB")])
