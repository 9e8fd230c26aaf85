# SPDX-License-Identifier: GPL-2.0
"""The check that the kernel log and the tool open a finding with the same sentence."""

import re

from harness.guest import Guest

IN_TOOL = re.compile(r"^Finding (\d+) \(.*?\): (.*?)\nAt ", re.MULTILINE | re.DOTALL)
IN_LOG = re.compile(r"^rdma_reftrace: finding (\d+): .*\nrdma_reftrace: +(.*)$", re.MULTILINE)

# The log tells of a fault as it happens. By the time that the tool is asked, it may be over.
PAST = {"is": "was", "has": "had", "holds": "held", "keep": "kept", "use": "used", "uses": "used"}


def timeless(sentence: str) -> str:
    words = re.sub(r"\(at\sleast\s\d+\)", "", sentence).split()
    return " ".join(PAST.get(word, word) for word in words)


def assert_sentences_are_logged(guest: Guest) -> None:
    """For findings that are few enough for the log's rate limit, and whose names need no escape."""

    def sentences(pattern: re.Pattern[str], command: str) -> dict[str, str]:
        found = pattern.findall(guest.sh(command, check=False).stdout)
        return {number: timeless(sentence) for number, sentence in found}

    printed = sentences(IN_TOOL, "rdma-reftrace findings")
    assert printed, "the tool prints no finding"
    # A finding can reach the log a moment after it reaches debugfs.
    guest.wait_for(lambda: printed.items() <= sentences(IN_LOG, "dmesg --notime").items())
