"""Runs an http.batch job with Scrapy: robots.txt obeyed, the same pace, one request at a time to a site."""

import json
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from scrapy import Request, Spider, crawler  # type: ignore[import-not-found]

BATCH = json.loads(Path(sys.argv[1]).read_bytes())["input"]


class Job(Spider):  # type: ignore[misc]
    name = "job"

    async def start(self) -> AsyncIterator[Any]:
        for item in BATCH["requests"]:
            yield Request(item["url"], meta={"id": item["id"]})

    def parse(self, response: Any) -> None:
        print(json.dumps({"id": response.meta["id"], "status": response.status, "body": response.text}))


POLITE = {"ROBOTSTXT_OBEY": True, "DOWNLOAD_DELAY": BATCH["delayMs"] / 1000, "RANDOMIZE_DOWNLOAD_DELAY": False}
PARALLEL = {"CONCURRENT_REQUESTS": 200, "CONCURRENT_REQUESTS_PER_DOMAIN": 1}
QUIET = {"LOG_LEVEL": "ERROR", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
runner = crawler.CrawlerProcess(POLITE | PARALLEL | QUIET)
runner.crawl(Job)
runner.start()
