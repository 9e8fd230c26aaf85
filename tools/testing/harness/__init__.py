# SPDX-License-Identifier: GPL-2.0
"""What the tests share. See Documentation/testing.rst."""

from pathlib import Path

PROJECT = Path(__file__).resolve().parents[3]
