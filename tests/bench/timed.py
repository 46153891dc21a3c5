"""One run of si-agent with its cost, for the benchmarks that have no peer."""

import subprocess
from pathlib import Path
from typing import NamedTuple

from rig import ENVIRONMENT, Command, binary, expect, need


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_mb: float


def timed_run(folder: Path, arguments: Command, expected: tuple[str, int], home: str = "home") -> Cost:
    """The run counts only if it prints the `expected` text so many times. A `home` lasts from run to run."""
    need("time")
    out, times = folder / "out", folder / "times"
    command: Command = ["/usr/bin/time", "-f", "%e %U %S %M", "-o", times, binary(), *arguments]
    with out.open("wb") as stdout:
        subprocess.run(command, stdout=stdout, env=ENVIRONMENT | {"SI_AGENT_HOME": str(folder / home)}, check=True)
    text, count = expected
    found = out.read_bytes().count(text.encode())
    expect(found == count, f"si-agent printed {text} {found} times, and not {count}")
    seconds, user, system, peak_kb = map(float, times.read_text().split())
    return Cost(seconds, user + system, peak_kb / 1024)
