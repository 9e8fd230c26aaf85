# SPDX-License-Identifier: GPL-2.0
"""Runs today's rdma-reftrace, or the release's, in the build root."""

import json
from pathlib import Path
from typing import Any

from harness.sources import in_build_root
from vmlib.kernels import kernel
from vmlib.products import staged
from vmlib.root import inner

# Status 1 means that something was found. A NUL goes before and after each output.
SCRIPT = r"""
program=$1
shift
for words; do
    printf '\0'
    eval "$program $words" || [ $? = 1 ]
done
printf '\0'
"""


def todays() -> Path:
    return inner(staged(kernel("stock"))) / "bin/rdma-reftrace"


def outputs(program: Path, *commands: str) -> list[str]:
    """What each command prints. A command is the shell words after the program's name."""
    return in_build_root(SCRIPT, str(program), *commands).split("\0")[1:-1]


def answers(program: Path, *commands: str) -> list[Any]:
    """The JSON that each command prints."""
    texts = outputs(program, *(f"{words} --json 2>/dev/null" for words in commands))
    return [json.loads(text) for text in texts]
