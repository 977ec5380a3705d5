#!/usr/bin/env python3
"""Runs engines in turn on the same jobs, and prints each one's medians with their ratios to the first engine's.

    bench/compare.py                                          the whole comparison of docs/performance.md
    bench/compare.py --jobs join,latency streams freshet      some of it, against another peer
    bench/compare.py --jobs join flink freshet -- -skew 1.2   flags after -- go to the harness

An engine is freshet, a name that peers/run knows, or a command. The exit code is 1 if any run failed.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

HERE = Path(__file__).resolve().parent
FIGURES = ["events_per_s", "p50_ms", "p99_ms", "outage_s", "engine_cpu_s", "broker_cpu_s", "broker_written_mb", "peak_rss_mb"]
PEERS = ["flink", "flink-combiner", "streams", "streams-combiner", "spark", "spark-combiner", "storm"]

# Each job's flags for the harness, and the peers that do best at it.
JOBS = {
    "convert": ("-job convert", ["flink"]),
    "milestones": ("-job milestones", ["flink"]),
    "join": ("-job join", ["flink"]),
    "wordcount": ("-job wordcount", ["flink-combiner"]),
    "latency": ("-mode latency -scale 0.5", ["streams", "flink"]),
    "crash": ("-mode crash -job join -scale 0.2", ["streams", "flink"]),
}

Figures = dict[str, float]


def prepare(engine: str, built: Path) -> list[str]:
    """Builds an engine, so that no run waits for that, and returns its command."""
    if engine == "freshet":
        return [build("jobs", built)]
    if engine in PEERS:
        subprocess.run([HERE / "peers/run", "build", engine], check=True)
        return [str(HERE / "peers/run"), engine]
    return shlex.split(engine)


def build(package: str, built: Path) -> str:
    subprocess.run(["go", "build", "-buildvcs=false", "-o", built / package, f"./{package}"], cwd=HERE, check=True)
    return str(built / package)


def measure(label: str, command: list[str]) -> Figures | None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    print(label, done.stdout.strip() or done.stderr, file=sys.stderr, flush=True)
    return json.loads(done.stdout) if done.returncode == 0 else None


def show(job: str, runs: dict[str, list[Figures | None]]) -> None:
    first: Figures = {}
    for engine, results in runs.items():
        passed = [r for r in results if r]
        cells = [] if len(passed) == len(results) else [f"FAILED {len(results) - len(passed)} of {len(results)}"]
        for figure in (f for f in FIGURES if passed and f in passed[0]):
            median = statistics.median(r[figure] for r in passed)
            base = first.setdefault(figure, median)
            cells.append(f"{figure} {median:,.8g} ({median / base:.2f}x)" if base else f"{figure} {median:,.8g}")
        print(" | ".join([job, engine, *cells]), flush=True)


def main() -> int:
    cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--jobs", default=",".join(JOBS), help="default: %(default)s")
    parser.add_argument("--port", default="19492", help="for the broker that it starts, which also takes the next one")
    parser.add_argument("--broker", metavar="HOST:PORT", help="use this one, from bench/kafka, and start none")
    parser.add_argument("engines", nargs="*", help="default: each job's best peers, then freshet")
    args = parser.parse_args(sys.argv[1:cut])
    jobs = args.jobs.split(",")
    if unknown := [job for job in jobs if job not in JOBS]:
        parser.error(f"there is no job {unknown[0]}; there are {', '.join(JOBS)}")
    engines = {job: args.engines or [*JOBS[job][1], "freshet"] for job in jobs}

    failed = False
    with ExitStack() as cleanup:
        built = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        harness = [build("yardstick", built), "-broker", args.broker or f"127.0.0.1:{args.port}"]
        commands = {engine: prepare(engine, built) for engine in {e for each in engines.values() for e in each}}
        if not args.broker:
            cleanup.callback(lambda: subprocess.run([HERE / "kafka", "stop", args.port], check=False))
            subprocess.run([HERE / "kafka", "start", args.port], stdout=subprocess.DEVNULL, check=True)
        for job in jobs:
            runs: dict[str, list[Figures | None]] = {engine: [] for engine in engines[job]}
            for _ in range(args.rounds):
                for engine, results in runs.items():
                    command = [*harness, *JOBS[job][0].split(), *sys.argv[cut + 1 :], "--", *commands[engine]]
                    results.append(measure(f"{job} {engine}", command))
                    failed |= results[-1] is None
            show(job, runs)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
