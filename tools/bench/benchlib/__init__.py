# SPDX-License-Identifier: GPL-2.0
"""make bench. See Documentation/performance.rst, and ../keys.txt for the figures' names."""

from collections.abc import Iterator

Figures = Iterator[tuple[str, float]]


class Invalid(Exception):
    """A benchmark did not measure what it claims to."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Invalid(f"{what}: found {found}, expected {wanted}")
