"""Tables at their stated size: 100,000 inputs, and 100,000 rows that each open a page."""

from pathlib import Path

from report import Limit, Report, duration
from rig import Json, write_job
from sites import LAST_WORDS, Nginx, nginx
from sizes import THOUSAND_HOSTS
from timed import Cost, timed_run

SIZES = [10_000, 100_000]


def with_inputs(site: Nginx, rows: int) -> Json:
    hosts = THOUSAND_HOSTS * (rows // len(THOUSAND_HOSTS))
    inputs = [{"url": site.url(host, f"pan.html?number={number}")} for number, host in enumerate(hosts)]
    return {"start": "{url}", "inputs": inputs, "rows": {"fields": {"name": "h1"}}}


def with_opened_rows(site: Nginx, rows: int) -> Json:
    numbers = range(rows // len(THOUSAND_HOSTS))
    (site.root / "list.html").write_text("".join(f'<li><a href="/pan.html?number={n}">{n}</a>' for n in numbers))
    return {
        "start": [site.url(host, "list.html") for host in THOUSAND_HOSTS],
        "rows": {"each": "li", "fields": {"number": "a"}, "open": {"link": "a", "fields": {"name": "h1"}}},
    }


def cost_of(folder: Path, job_input: Json, rows: int) -> Cost:
    job = write_job(folder / "job.json", "crawl", job_input | {"maxPages": 200_000, "delayMs": 250})
    return timed_run(folder, ["run", job, "--format", "csv"], (LAST_WORDS, rows))


def tables(folder: Path) -> Report:
    report = Report([["", "processor time per row at 10,000", "at 100,000", "peak memory at 100,000"]])
    with nginx(folder, hosts=THOUSAND_HOSTS) as site:
        (site.root / "pan.html").write_text(f"<h1>{LAST_WORDS}</h1>")
        for what, job_of in {"inputs": with_inputs, "opened rows": with_opened_rows}.items():
            costs = [cost_of(folder, job_of(site, rows), rows) for rows in SIZES]
            few, many = (cost.processor_seconds / rows for cost, rows in zip(costs, SIZES, strict=True))
            report.rows.append([what, duration(few), duration(many), f"{costs[-1].peak_mb:.0f} MB"])
            report.limits.append(Limit(f"{what}: time per row, 100,000 against 10,000", many / few, 1.5))
            report.limits.append(Limit(f"{what}: peak memory", costs[-1].peak_mb, 256, "MB"))
    return report
