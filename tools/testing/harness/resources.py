# SPDX-License-Identifier: GPL-2.0
"""Compares our ledger with the kernel's own, as `rdma resource` shows it."""

import re
from collections.abc import Collection
from contextlib import suppress

from .features import LISTED_SRQS
from .guest import WAIT_SECS
from .lines import select
from .rig import Rig

# Our category, the tool's name for it, and the key of its id.
KINDS = (
    ("context", "ctx", "ctxn"),
    ("pd", "pd", "pdn"),
    ("cq", "cq", "cqn"),
    ("qp", "qp", "lqpn"),
    ("srq", "srq", "srqn"),
    ("mr", "mr", "mrn"),
    ("cm", "cm_id", "cm-idn"),
)

Ids = dict[str, list[int]]


def kinds(rig: Rig) -> list[tuple[str, str, str]]:
    """Contexts came to `rdma resource` together with SRQs."""
    return [it for it in KINDS if it[0] not in ("context", "srq") or rig.guest.has(LISTED_SRQS)]


def kernels_ids(rig: Rig) -> Ids:
    """From the text output, because the tool's JSON for some kinds is malformed."""
    # mlx5's own types of QP are listed only with the driver's details.
    show = "rdma -dd resource show" if rig.dev.startswith("mlx5") else "rdma resource show"
    text = rig.sh("\n".join(f"{show} {kind}" for _, kind, _ in kinds(rig))).stdout
    # A line has its own id first, and then those of its parents.
    ids = "|".join(key for _, _, key in kinds(rig))
    found = re.findall(rf"^(?:dev|link) {rig.dev}\b.*? ({ids}) (\d+)", text, re.MULTILINE)
    return {
        category: sorted(int(number) for name, number in found if name == key)
        for category, _, key in kinds(rig)
    }


def our_ids(rig: Rig, hidden: Collection[str]) -> Ids:
    objects = [line for line in rig.objects() if line.kind != "qp" or line["id"] not in hidden]
    return {
        kind: sorted(int(line["id"]) for line in select(objects, kind)) for kind, _, _ in kinds(rig)
    }


def assert_agrees(rig: Rig, hidden: Collection[str] = ()) -> Ids:
    """`hidden` are our ids of the QPs that the driver keeps out of `rdma resource`.

    The two are not read at one instant, so this allows a teardown time to settle.
    """
    theirs: Ids = {}
    ours: Ids = {}

    def agree() -> bool:
        theirs.update(kernels_ids(rig))
        ours.update(our_ids(rig, hidden))
        return ours == theirs

    with suppress(TimeoutError):
        rig.guest.wait_for(agree, timeout=WAIT_SECS / 2)
    assert ours == theirs, f"objects has {ours}\nbut rdma resource has {theirs}"
    return ours
