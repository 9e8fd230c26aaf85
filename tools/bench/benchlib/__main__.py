# SPDX-License-Identifier: GPL-2.0
"""On the host: builds the benchmarks, boots their guests, and prints the table."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from vmlib.cache import PROJECT
from vmlib.cli import main
from vmlib.kernels import NAMES

from . import hotspots, table
from .build import build, commit_id

VM = PROJECT / "tools/vm"
TIMEOUT_SECS = 3600

MLX5 = ("mr_churn_mlx5", "qp_churn_mlx5", "pingpong_mlx5", "cm_connect_mlx5", "nvme_read_mlx5")
UNTUNED = (
    *("pd_life", "cq_life", "srq_life", "ah_life", "mw_life", "cm_id_life", "context_life"),
    *("ready_qp_life", "process_life", "two_tenants", "kernel_client", "scatter"),
)
# Names that stand for several groups.
SETS = {
    "mr_churn": ("mr_only", "mr_hooks", "mr_agent"),
    "mlx5": MLX5,
    "untuned": UNTUNED,
    "kept": ("kept_mr", "kept_qp"),
}

# The options of each boot, and the groups that it runs.
BOOTS = {
    ("--icount",): (
        *("wrapper", "stack", "probe", "ftrace", "ref_tracker", "qp_churn", "pingpong"),
        *SETS["mr_churn"],
        *("reading", "latency", "refusals", "bpftrace", "crowd"),
        *("cm_connect", "nvme_read", *UNTUNED, *SETS["kept"]),
    ),
    ("--icount", "--adapter", "mlx5"): MLX5,
    (): ("memory", "agent_memory"),
}
GROUPS = [*(group for groups in BOOTS.values() for group in groups), "native"]
NATIVE = (
    "cargo bench --quiet --locked --manifest-path tools/testing/engine/Cargo.toml "
    '--target-dir "$REFTRACE_CARGO_DIR/engine" --bench native'
)

# Standard output is for the figures. An event is inlined whole, so lines tell more than functions.
NATIVE_PROFILE = f"""
    set -e
    samples=$(mktemp)
    trap 'rm -f "$samples" "$samples.old"' EXIT
    export CARGO_PROFILE_BENCH_DEBUG=line-tables-only
    {NATIVE} --no-run
    perf record --quiet --no-buildid-cache --event cpu-clock:u --output "$samples" {NATIVE}
    perf report --quiet --stdio --input "$samples" --hierarchy --sort comm,symbol,srcline \\
        --percent-limit 0.15 >&2
"""


def group_list(text: str) -> list[str]:
    names = text.lower().replace(",", " ").split()
    for name in names:
        if name not in (known := [*GROUPS, *SETS]):
            raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(known)}")
    return [group for name in names for group in SETS.get(name, [name])] or GROUPS


def json_path(text: str) -> Path:
    path = Path(text).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"cannot write a file at {text}")
    return path


def baseline(text: str) -> table.Results:
    try:
        return {
            key: float(value)
            for key, value in json.loads(Path(text).expanduser().read_text()).items()
        }
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise argparse.ArgumentTypeError(f"{text} is not a BENCH_JSON file: {error}") from error


def measure(command: list[str | Path], results: dict[str, float]) -> bool:
    """Runs a command that prints a key and a figure on each line."""
    child = subprocess.run(command, check=False, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    for key, value in map(str.split, child.stdout.decode().splitlines()):
        results[key] = float(value)
    return child.returncode == 0


def bench() -> int:
    parser = argparse.ArgumentParser(prog="make bench")
    parser.add_argument("--only", type=group_list, default=GROUPS, metavar="GROUPS")
    parser.add_argument("--json", type=json_path, metavar="FILE")
    parser.add_argument("--kernel", type=str.lower, choices=NAMES, default="stock")
    parser.add_argument("--profile", action="store_true")
    parser.add_argument("--commit", type=commit_id)
    parser.add_argument("--baseline", type=baseline, metavar="FILE")
    args = parser.parse_args()

    results: dict[str, float] = {}
    valid = True
    built = build(args.kernel, args.commit) if set(args.only) != {"native"} else None
    for options, groups in BOOTS.items():
        if wanted := [group for group in groups if group in args.only]:
            with tempfile.TemporaryDirectory() as folder:
                run: list[str | Path] = [VM / "run", "--timeout", str(TIMEOUT_SECS), *options]
                run += ["--kernel", args.kernel, "--dir", folder]
                guest = ["env", f"BENCH_BUILT={built}", f"PYTHONPATH={PROJECT}/tools/bench"]
                if args.profile and "--icount" in options:
                    run += ["--plugin", f"{built}/counter.so,out={folder}/counts"]
                    guest += ["BENCH_PROFILE=1"]
                guest += ["python3", "-B", "-m", "benchlib.guest"]
                valid &= measure([*run, "--", *guest, *wanted], results)
                for line in hotspots.report(Path(folder)):
                    print(line)
    if "native" in args.only and args.commit:
        print("bench: native is left out, since it can only measure the checkout", file=sys.stderr)
    elif "native" in args.only:
        print("bench: native", file=sys.stderr)
        script = NATIVE_PROFILE if args.profile else NATIVE
        valid &= measure([VM / "build", "--", "sh", "-c", script], results)

    print(*table.lines(results), sep="\n")
    if args.baseline:
        print(*table.against(results, args.baseline), sep="\n")
    if not valid:
        print("bench: some groups failed, and are left out", file=sys.stderr)
    if args.json and results:
        args.json.write_text(json.dumps(results, indent=2) + "\n")
    return 0 if valid else 1


main(bench)
