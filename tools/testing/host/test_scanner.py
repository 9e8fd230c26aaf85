# SPDX-License-Identifier: GPL-2.0
"""The scanner for refcount_t operations, against objdump, on every RDMA module of the x86 kernels.

The debug kernel is built by clang, and Debian's by GCC.
"""

import re
from pathlib import Path

import pytest

from harness.sources import cargo, in_build_root
from vmlib.kernels import kernel
from vmlib.root import inner

CORE = {"ib_core", "ib_cm", "iw_cm", "rdma_cm", "ib_uverbs"}

# Guards against checking nothing. The debug kernel, which has the fewest modules, has about 380.
FEWEST_SITES = 300

# In the order of the scanner's Helper.
HELPERS = [
    "refcount_warn_saturate",
    "refcount_dec_if_one",
    "refcount_dec_not_one",
    "refcount_dec_and_lock",
    "refcount_dec_and_lock_irqsave",
    "refcount_dec_and_mutex_lock",
]
START, ELSEWHERE = 0x1000_0000, 0x3000_0000
ADDRESSES = {name: 0x2000_0000 + 0x100 * index for index, name in enumerate(HELPERS)}

# By their numbers in the instruction set. The last two are the scanner's for none, and for %rip.
REGISTERS = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di", *map(str, range(8, 16)), None, "ip"]

# It links each module as the kernel would, with all its code in one piece and its imports far away.
SCAN = r"""
    cd "$(mktemp -d)"
    known=$1 numbers=$2
    shift 2
    for module; do
        echo "module $module"
        nm --undefined-only --just-symbols "$module" | sed "s/$/ = ELSEWHERE;/" >script
        echo "$known" >>script
        ld --script script --noinhibit-exec --strip-debug -o linked "$module" 2>/dev/null
        objcopy -O binary -j .text linked code
        "$REFTRACE_CARGO_DIR/engine/debug/examples/scan" code $numbers
        objdump --disassemble --insn-width=15 -j .text linked >listing
        grep -E '(xadd|cmpxchg) |<refcount_' listing || true
        cut -sd: -f1 listing | tr -d ' ' | paste -sd ' ' | sed 's/^/starts /'
    done
"""
LINKER_SCRIPT = (
    f"ELSEWHERE = {ELSEWHERE};"
    + "".join(f"{name} = {address};" for name, address in ADDRESSES.items())
    + f"SECTIONS {{ . = {START}; .text : {{ *(.text .text.* .exit.text .init.text) }} }}"
)

ATOMIC = re.compile(
    r"^ *(\w+):\t([^\t]+)\tlock (xadd|cmpxchg) +%(?:e(\w\w)|r(\d+)d),"
    r"(-?0x\w+)?(?:\((?:%r(\w+))?(?:,%r(\w+),(\d))?\))?",
    re.MULTILINE,
)


def rdma_modules(name):
    """The core, and every module that depends on it."""
    modules = kernel(name).modules
    lines = (line.split(":") for line in (modules / "modules.dep").read_text().splitlines())
    stems = {path: {Path(each).stem for each in [path, *needs.split()]} for path, needs in lines}
    return [str(inner(modules / path)) for path in stems if stems[path] & CORE]


def atomics(text):
    """What objdump says of each locked 32-bit xadd and cmpxchg, in the scanner's words."""
    found = {}
    for at, code, name, low, high, offset, base, index, scale in ATOMIC.findall(text):
        displacement = (int(offset or "0", 16) + 2**31) % 2**32 - 2**31
        registers = [REGISTERS.index(each or None) for each in (low or high, base, index)]
        shift = int(scale or "1").bit_length() - 1
        fields = [name, len(code.split()), registers[0], displacement, *registers[1:], shift]
        found[at] = " ".join(map(str, fields))
    return found


def check(text):
    """Returns how many sites the module has, and what is wrong."""
    starts = set(re.search(r"^starts (.*)", text, re.MULTILINE)[1].split())

    def reported(word):
        """A kprobe is refused where no instruction starts, so those addresses do not count."""
        found = re.findall(rf"^{word} (\w+) ?(.*)", text, re.MULTILINE)
        return {at: rest for at, rest in found if at in starts}

    calls = dict(re.findall(r"^ *(\w+):\t.*\t(?:call|j\w+) +\w+ <(refcount_\w+)>", text, re.M))
    calls = {at: name for at, name in calls.items() if name in HELPERS}
    warnings = {at for at, name in calls.items() if name == HELPERS[0]}
    sites, truth = reported("atomic"), atomics(text)
    faults = [f"no site leads to the warning at {at}" for at in warnings - set(reported("reached"))]
    faults += [f"calls differ: {each}" for each in calls.items() ^ reported("call").items()]
    faults += [f"{at} is {truth.get(at)}, not {said}" for at, said in sites.items() - truth.items()]
    return len(sites), faults


@pytest.mark.parametrize(
    "name",
    ["stock", "debug", "6.12", "5.10"]
    + [pytest.param(name, marks=pytest.mark.soak) for name in ("previous", "6.1", "6.12-rt")],
)
def test_each_warning_has_its_site_and_each_site_is_decoded_right(name, record_property):
    cargo("tools/testing/engine", "build --locked --example scan")
    numbers = " ".join(f"{address:x}" for address in [START, *ADDRESSES.values()])
    output = in_build_root(SCAN, LINKER_SCRIPT, numbers, *rdma_modules(name))
    parts = re.split(r"^module (.*)\n", output, flags=re.MULTILINE)[1:]
    results = {
        Path(path).name: check(text) for path, text in zip(parts[::2], parts[1::2], strict=True)
    }
    assert {module: faults for module, (_, faults) in results.items() if faults} == {}
    sites = sum(count for count, _ in results.values())
    assert sites >= FEWEST_SITES
    record_property("sites", f"{sites} in {len(results)} modules")
