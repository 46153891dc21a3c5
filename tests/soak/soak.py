"""Runs 5,000 mixed jobs through two agents, one on its own queue and one on a hub's, while things are killed.

Every job must end as it should, and what the agents and the hub hold at rest must not grow from round to round.
"""

import sys
import tempfile
import time
from pathlib import Path

from report import table
from rig import Home, Service, need, wait_until
from servers import database, hubs
from sites import SlowSite
from worker import Worker, holdings

JOBS_EACH_ROUND = 250
# What is killed in each round, besides the browsers. The last hub lives long enough to be judged too.
VICTIMS = ["hub", "PostgreSQL", "hub PostgreSQL", "hub", "PostgreSQL", "", "PostgreSQL", "", "PostgreSQL", ""]
# How far the least of the last three rounds may stand above the most of the first four. Pools of
# connections vary a little; one thread or descriptor lost in every round still shows.
SLACK = {"KB": 1024, "threads": 2, "descriptors": 3}


def outage(services: list[Service]) -> None:
    for service in services:
        service.kill()
    time.sleep(2)
    for service in reversed(services):
        service.start()


def play_round(workers: list[Worker], victims: list[Service]) -> None:
    for worker in workers:
        worker.submit(JOBS_EACH_ROUND)
        worker.kill_browser()
    outage(victims)
    for worker in workers:
        worker.cancel_endless()
    for worker in workers:
        wait_until(worker.is_drained, f"the jobs of {worker.name} to end", seconds=300, pause=1)
        worker.check_round()


def soak(folder: Path) -> dict[tuple[str, str], list[int]]:
    site, series = SlowSite(0), dict[tuple[str, str], list[int]]()
    with database() as store, hubs(folder, store) as hub:
        url = f"http://127.0.0.1:{hub.ports[0]}"
        desk = Home(folder / "desk", None, SI_AGENT_HUB=url, SI_AGENT_TOKEN=hub.user_token)
        device = Worker("device", folder, site, desk, SI_AGENT_HUB=url, SI_AGENT_TOKEN=hub.add_device("device"))
        alone, services = Worker("alone", folder, site), {"hub": hub.services[0], "PostgreSQL": store.service}
        with alone.service, device.service:
            for number, victims in enumerate(VICTIMS, 1):
                print(f"round {number}: killing {', '.join(['the browsers', *victims.split()])}", flush=True)
                play_round([alone, device], [services[name] for name in victims.split()])
                held = {w.name: holdings(w.service) | {"temporary files": w.temporary_files()} for w in [alone, device]}
                for who, figures in (held | {"hub": holdings(services["hub"])}).items():
                    for what, value in figures.items():
                        series.setdefault((who, what), []).append(value)
    return series


def main() -> None:
    need("chromium")
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        series = soak(Path(folder))
    rows = [[" ".join(key), *map(str, values)] for key, values in series.items()]
    print(table([["after round", *(str(number + 1) for number in range(len(VICTIMS)))], *rows]))
    print(f"{2 * JOBS_EACH_ROUND * len(VICTIMS):,} jobs ended as they should in {time.monotonic() - began:.0f} s.")
    grown = [key for key, values in series.items() if min(values[-3:]) > max(values[:4]) + SLACK.get(key[1], 0)]
    if grown:
        sys.exit(f"These grew: {', '.join(map(' '.join, grown))}.")
    print("Nothing grew.")


if __name__ == "__main__":
    main()
