# SPDX-License-Identifier: GPL-2.0
"""The kernel's own modules, each built with one scripted edit that plants a bug."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.guest import Guest
from harness.rig import Rig
from harness.sources import in_build_root
from vmlib.cache import cached, key
from vmlib.kernels import SERIES, kernel
from vmlib.root import inner

CORE = "drivers/infiniband/core"
RPING = "modprobe rdma_ucm; rping_briefly"

BUILD = r"""
    cd "$1"
    module=$3 file=$4 function=$5 change=$6 folder=$(dirname "$4")
    tar -xf /usr/src/linux-source-"$2".tar.xz --strip-components=1 --wildcards \
        "*/${folder%/*}/*" '*/include/rdma'
    cp "$file" unedited
    sed -i "/^[a-z].*[ *]$function(.*[,)]$/,/^}/$change" "$file"
    [ "$(diff unedited "$file" | grep -c '^>')" = 1 ]
    { echo "obj-m := $module.o"; echo "ccflags-y := -I$PWD/include/rdma -I$PWD/$folder"; } >own
    sed 's/^obj-/unused-/' "$folder/Makefile" | cat - own >"$folder/Kbuild"
    make -C "$KDIR" M="$PWD/$folder" -j"$(nproc)" CONFIG_DEBUG_INFO_BTF_MODULES= KCFLAGS=-w
    mv "$folder/$module.ko" .
    rm -r "${file%%/*}" include
"""


def dropped(call: str) -> str:
    """Takes out the statement that begins with `call`."""
    return f"s/{call}.*;/;/"


def doubled(call: str) -> str:
    return f"s/{call}.*;/{{ & & }}/"


@dataclass(frozen=True)
class Edit:
    module: str
    file: str
    function: str
    change: str
    """A command for sed, which changes one line of `function`."""
    guilty: str
    """The function that drops a reference too many, or that takes one or an object and keeps it.

    If several functions do, they are separated by spaces.
    """
    workload: str
    before: str = "true"
    """What makes way for the edited module."""
    driver: str = "rxe"

    def build(self) -> Path:
        """The path of the edited module in a guest."""
        arguments = (self.module, self.file, self.function, self.change)

        def build(folder: Path) -> None:
            in_build_root(BUILD, str(inner(folder)), SERIES["stock"], *arguments)

        name = f"edited-{key(kernel('stock').release, BUILD, *arguments)}"
        return inner(cached(name, build)) / f"{self.module}.ko"

    def start(self, boot: Callable[[], Guest]) -> Rig:
        """A guest of its own that has the edited module, a device and the recorder."""
        path, rig = self.build(), Rig(boot())
        rig.record()
        rig.sh(f"""
            {self.before}
            modprobe --all $(modinfo -F depends {path} | tr , ' ')
            insmod {path}
        """)
        rig.add_link(self.driver)
        return rig

    def findings(self, rig: Rig) -> Any:
        return json.loads(rig.tool(f"findings --json --debug-info {self.build()}").stdout)[
            "findings"
        ]

    def is_named_by(self, finding: Any) -> bool:
        return bool(set(self.guilty.split()) & first_functions(finding))


def first_functions(finding: Any) -> set[str]:
    """The blamed function, and those that the compiler has inlined into it at the blamed call."""
    lines = finding["lines"]
    while holders := [it for it in lines[0]["lines"] if it["kind"].startswith("held-")]:
        lines = holders
    lines = [it for it in finding["lines"] if it["kind"] == "culprit"] or lines
    blamed = finding.get("blame_function")
    frames = [it for it in lines[0]["frames"] if it["function"].partition(".")[0] == blamed]
    return {blamed, *(it["function"] for frame in frames[:1] for it in frame["inlined"])}
