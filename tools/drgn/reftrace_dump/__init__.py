# SPDX-License-Identifier: GPL-2.0
"""Writes an rdma-reftrace snapshot from a crash dump. See Documentation/crash.rst."""


class DumpError(Exception):
    """What went wrong, and what to do about it."""
