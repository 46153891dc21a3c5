"""Builds the libFuzzer binary on stable Rust and runs its targets under a cap on memory and time."""

import os
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORK = HERE / "target"
TARGETS = tomllib.loads((HERE / "targets.toml").read_text(encoding="utf-8"))
COVERAGE = ["level=4", "inline-8bit-counters", "pc-table", "trace-compares"]
LIMITS = ["-rss_limit_mb=1024", "-timeout=60", "-max_len=4096"]


def build() -> Path:
    # Naming the platform keeps the instrumentation out of build scripts.
    platform = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()
    flags = ["--cfg=fuzzing", "-Cpasses=sancov-module", *(f"-Cllvm-args=-sanitizer-coverage-{c}" for c in COVERAGE)]
    command = ["cargo", "build", "--release", "--example", "fuzz", "--target", platform, "--target-dir", str(WORK)]
    subprocess.run(command, cwd=HERE, env=os.environ | {"RUSTFLAGS": " ".join(flags)}, check=True)
    return WORK / platform / "release/examples/fuzz"


def fuzz(binary: Path, name: str) -> bool:
    """The corpus stays, so the next run goes on from this one."""
    folder = WORK / "runs" / name
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[name]["seeds"]):
        (folder / f"corpus/seed-{number}").write_bytes(seed.encode())
    words = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in TARGETS[name]["words"].split())
    (folder / "words").write_text("".join(f'"{word}"\n' for word in words))

    seconds = os.environ.get("FUZZ_SECONDS", "300")
    command = [str(binary), "corpus", "-dict=words", f"-max_total_time={seconds}", "-print_final_stats=1", *LIMITS]
    with (folder / "log").open("wb") as log:
        done = subprocess.run(command, cwd=folder, env=os.environ | {"FUZZ_TARGET": name}, stderr=log, check=False)
    runs = re.search(rb"number_of_executed_units: (\d+)", (folder / "log").read_bytes())
    verdict = f"FAILED: see {folder / 'log'}" if done.returncode else "ok"
    print(f"{name:14}{int(runs[1]) if runs else 0:12,} inputs  {verdict}", flush=True)
    return done.returncode == 0


def main() -> None:
    names = sys.argv[1:] or list(TARGETS)
    if not set(names) <= set(TARGETS):
        sys.exit(f"the targets are: {' '.join(TARGETS)}")
    binary = build()
    with ThreadPoolExecutor(int(os.environ.get("FUZZ_JOBS", "0")) or os.cpu_count()) as pool:
        passed = list(pool.map(lambda name: fuzz(binary, name), names))
    if not all(passed):
        sys.exit(f"to repeat a failure: FUZZ_TARGET=NAME {binary} {WORK}/runs/NAME/crash-...")


if __name__ == "__main__":
    main()
