# SPDX-License-Identifier: GPL-2.0
"""Runs today's rdma-reftrace on the host, in the build root."""

import json
from typing import Any

from harness.sources import in_build_root
from vmlib.kernels import kernel
from vmlib.products import staged

# Status 1 means that something was found. A NUL goes before and after each output.
SCRIPT = r"""
PATH="$REFTRACE_OUT/stage/bin:$PATH"
for words; do
    printf '\0'
    eval "rdma-reftrace $words" || [ $? = 1 ]
done
printf '\0'
"""


def outputs(*commands: str) -> list[str]:
    """What each command prints. A command is the shell words after the program's name."""
    staged(kernel("stock"))
    return in_build_root(SCRIPT, *commands).split("\0")[1:-1]


def answers(*commands: str) -> list[Any]:
    """The JSON that each command prints."""
    return [json.loads(text) for text in outputs(*(f"{words} --json" for words in commands))]
