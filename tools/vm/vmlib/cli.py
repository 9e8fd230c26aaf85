# SPDX-License-Identifier: GPL-2.0
"""The command lines of tools/vm/run and tools/vm/build."""

import argparse
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from .guest import ADAPTER_MEMORY_MIB, Run, execute
from .kernels import NAMES, kernel
from .products import build_env, start_building
from .root import sandboxed
from .step import VmError, say

OUR_FAILURE = 125


def directory(text: str) -> Path:
    path = Path(text).resolve()
    if not path.is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a directory")
    if path == Path("/") or path.parts[1] in ("usr", "etc", "proc", "sys", "dev"):
        raise argparse.ArgumentTypeError(f"{path} would hide a part of the Debian root")
    return path


def new_file(text: str) -> Path:
    path = Path(text).resolve()
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write {text}")
    return path


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"{text} is not above zero")
    return float(text)


def parser(description: str) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(
        description=description,
        epilog=f"Exit status: COMMAND's own, or {OUR_FAILURE} if set-up or the kernel failed.",
    )
    result.add_argument("--kernel", type=str.lower, choices=NAMES, default="stock")
    result.add_argument("--dir", type=directory, default=".", help="where to work, read-write")
    result.add_argument("command", nargs="*", metavar="-- COMMAND", help="by default, a shell")
    return result


def run() -> int:
    options = parser("Runs COMMAND as root in a guest that has Soft-RoCE and our modules.")
    options.add_argument("--icount", action="store_true", help="one CPU; 1 ns is 1 instruction")
    options.add_argument("--parallel", action="store_true", help="emulated CPUs run at once")
    options.add_argument("--timeout", type=positive, metavar="S", help="exit 124 after S seconds")
    options.add_argument("--memory", type=positive, default=2048, metavar="MIB")
    options.add_argument(
        "--adapter",
        type=str.lower,
        choices=["mlx5"],
        help="also mlx5_0 (InfiniBand) and mlx5_1 (RoCE): the real drivers, on a model",
    )
    options.add_argument("--plugin", metavar="FILE,OPTIONS", help="a QEMU plugin to load")
    options.add_argument("--append", default="", metavar="WORDS", help="kernel parameters")
    options.add_argument(
        "--vmcore", type=new_file, metavar="FILE", help="dump the memory here if the kernel crashes"
    )
    args = options.parse_args()
    if args.vmcore and not args.command:
        options.error("--vmcore needs a COMMAND")
    if args.adapter and args.memory < ADAPTER_MEMORY_MIB.stop:
        options.error(f"--adapter needs --memory {ADAPTER_MEMORY_MIB.stop} or more")
    start_building()
    return execute(
        Run(
            kernel=kernel(args.kernel),
            command=args.command,
            directory=args.dir,
            icount=args.icount,
            parallel=args.parallel,
            timeout=args.timeout,
            memory_mib=int(args.memory),
            append=args.append,
            vmcore=args.vmcore,
            plugin=args.plugin,
            adapter=args.adapter,
        )
    )


def build() -> int:
    args = parser("Runs COMMAND in the Debian 13 build root, with KDIR set.").parse_args()
    target = kernel(args.kernel)
    command = sandboxed(
        args.command or ["bash"], directory=args.dir, env=build_env(target), mounts=target.mounts
    )
    os.execvp(command[0], command)


def main(tool: Callable[[], int]) -> NoReturn:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(tool())
    except VmError as error:
        say(str(error))
        sys.exit(OUR_FAILURE)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
