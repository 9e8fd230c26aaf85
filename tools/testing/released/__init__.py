# SPDX-License-Identifier: GPL-2.0
"""What earlier releases offered, which every later release must offer too."""

from harness import PROJECT

FOLDER = PROJECT / "tools/testing/released"

# These come from real guests. Never change them: every release must go on reading them.
SNAPSHOTS = PROJECT / "tools/rdma-reftrace/tests/data"
RELEASE_SNAPSHOT = SNAPSHOTS / "release-0.1.0.snap"
OLDEST_SNAPSHOT = SNAPSHOTS / "version-1.snap"
# This one also has programs' stacks.
LATEST_SNAPSHOT = SNAPSHOTS / "release-0.2.0.snap"
