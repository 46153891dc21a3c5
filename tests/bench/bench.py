"""Measures si-agent, prints each figure beside its limit, and exits with 1 if one is past it."""

import argparse
import os
import platform
import re
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path

import contests
import growth
import large_tables
import rendered
import scale
import sizes
import watching
from report import Report
from rig import binary

ALL: list[Callable[[Path], Report]] = [
    *[contests.crawl, contests.slow, contests.http, contests.tls, contests.big],
    *[contests.page, rendered.rendered, contests.sandbox, contests.idle],
    *[sizes.million, sizes.monsters, sizes.tenfold, sizes.captures],
    *[large_tables.tables, watching.refresh, watching.cache, watching.changes],
    *[contests.queued, growth.parallel, growth.history, scale.fleet, scale.crowd, scale.stored, scale.gigabyte],
]
BENCHMARKS = {benchmark.__name__: benchmark for benchmark in ALL}


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    system, kernel = platform.freedesktop_os_release()["PRETTY_NAME"], ".".join(platform.release().split(".")[:2])
    return (
        f"Measured on {os.cpu_count()} cores ({model[1] if model else platform.machine()}) with {memory:.0f} GB, "
        f"{system}, Linux {kernel}. The binary has {binary().stat().st_size / 2**20:.1f} MB.\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is called {' or '.join(unknown)}; see --help")
    print(machine())
    short = []
    for name in arguments.names or BENCHMARKS:
        print(f"## {name}\n", flush=True)
        try:
            with tempfile.TemporaryDirectory(prefix="si-agent-bench-") as folder:
                report = BENCHMARKS[name](Path(folder))
        except Exception:  # noqa: BLE001 (the other benchmarks are still worth having)
            traceback.print_exc()
            short.append(f"{name}: did not finish")
            continue
        print(report.markdown(), flush=True)
        short += [f"{name}: missed {limit.what}" for limit in report.limits if not limit.holds()]
    print("\n".join(short) or "Every figure is within its limit.")
    sys.exit(bool(short))


if __name__ == "__main__":
    main()
