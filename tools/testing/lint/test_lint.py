# SPDX-License-Identifier: GPL-2.0
"""make lint. Each check is a test, so that one run reports them all."""

import re
from pathlib import Path

import pytest

from harness import PROJECT
from harness.sources import TOOL, cargo, crates, in_build_root, sources, stable_crates, succeed
from lint import layers
from vmlib.cache import CACHE
from vmlib.kernels import kernel
from vmlib.products import staged

VENV = PROJECT / "tools/testing/venv"
PYTHON = sources("*.py", interpreter="python3")

# X-macro lists cannot meet the first three, nor prototypes for Rust the fourth, nor a
# test that a lock is held the fifth, nor a header that includes none the sixth.
UNMEETABLE = (
    "COMPLEX_MACRO,TRAILING_SEMICOLON,MACRO_ARG_UNUSED,AVOID_EXTERNS,USE_LOCKDEP,NEW_TYPEDEFS"
)
# In a benchmark the model adapter polls for work, and yields the CPU between polls.
MODEL = "tools/vm/connectx/"


def test_every_file_has_a_licence():
    def licensed(name):
        return b"SPDX-License-Identifier: " in (PROJECT / name).read_bytes()[:400]

    patterns = ("*.[ch]", "*.rs", "*.py", "*.rst", "*.mk", "*.toml", "*Kbuild", "*Makefile")
    assert [name for name in sources(*patterns, interpreter=r"\w+") if not licensed(name)] == []


def test_imports_run_one_way():
    names = [name for name in sources("rust/*/*.rs") if not name.startswith("rust/driver/")]
    code = {name.removeprefix("rust/"): (PROJECT / name).read_text() for name in names}
    assert [fault for name in code for fault in layers.faults(name, code[name])] == []


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("os/work.rs", "use crate::{\n    os::cpu,\n    module::control, //\n};"),
        ("engine/base/lock.rs", "use super::super::ledger::Ledger;"),
        ("engine/ledger/mod.rs", "fn f() { crate::engine::verdict::g() }"),
        ("engine/recorder.rs", "use crate::os::{platform::{Os, Ticks}, clock};"),
        ("api/counts.rs", "use crate::report::Live;"),
        ("observe/gid.rs", "static SEEN: AtomicBool = AtomicBool::new(false);"),
        ("report/live.rs", "use kernel::prelude::*;"),
        ("report/objects.rs", 'write!(out, " colour={colour}")'),
        ("report/status.rs", 'out.write_str("older=1")'),
        ("engine/verdict/leaks.rs", "if category == Category::Mr {}"),
    ],
)
def test_a_breach_of_the_layers_is_caught(name, code):
    assert len(layers.faults(name, code)) == 1


def test_the_tools_imports_run_one_way():
    top = f"{TOOL}/src/"
    code = {name.removeprefix(top): (PROJECT / name).read_text() for name in sources(f"{top}*.rs")}
    assert [fault for name in code for fault in layers.tool_faults(name, code[name])] == []


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("symbols/mod.rs", "use crate::render::note;"),
        ("format/damage.rs", "use crate::{format::line, model::ledger::Object};"),
        ("render/json.rs", "fn f() { crate::commands::main() }"),
        ("analysis/growth/tally.rs", "use super::super::super::agent::News;"),
        ("source/mod.rs", "use super::model::ports;"),
        ("model/job.rs", "use crate::*;"),
        ("model/job.rs", "use crate::main;"),
        ("loose.rs", ""),
    ],
)
def test_a_breach_of_the_tools_layers_is_caught(name, code):
    assert len(layers.tool_faults(name, code)) == 1


def test_the_categories_that_drivers_can_name_begin_the_table_of_kinds():
    """A new kind needs no edit of the driver APIs, but the numbers that they have must agree."""

    def names(file, start, pattern):
        text = (PROJECT / file).read_text().partition(start)[2].partition("\n}")[0]
        return [name.lower() for name in re.findall(pattern, text, re.MULTILINE)]

    table = names("rust/shared/kinds.rs", "\nkinds! {", r'= "(\w+)"')
    header = names("include/rdma/reftrace_types.h", "enum reftrace_category {", r"REFTRACE_(\w+),")
    crate = names("rust/driver/message.rs", "pub enum Category {", r"^ +(\w+),")
    assert header
    assert header == crate == table[: len(header)]


def test_rustfmt():
    in_crates = tuple(f"{crate}/" for crate in crates())
    files = [name for name in sources("*.rs") if not name.startswith(in_crates)]
    in_build_root('rustfmt --check --config-path "$KDIR/.rustfmt.toml" "$@"', *files)
    for crate in crates():
        cargo(crate, "fmt --check")


def test_clippy_on_the_kernel_code():
    """The debug kernel's configuration is the one that compiles the KUnit suites too."""
    staged(kernel("debug"))
    in_build_root(
        'make -C "$REFTRACE_OUT/../source" -j"$(nproc)" O="$REFTRACE_OUT-clippy" '
        "CLIPPY=1 KRUSTFLAGS=-Dwarnings guest-samples guest-driver-modules",
        kernel="debug",
    )


@pytest.mark.parametrize("crate", stable_crates())
def test_clippy(crate):
    cargo(crate, "clippy --locked --release --all-targets -- -D warnings")


def test_checkpatch():
    checkpatch = '"$KDIR/scripts/checkpatch.pl" --no-tree --terse --show-types --file'
    script = f'printf "%s\\0" "$@" | xargs -0 -n4 -P"$(nproc)" {checkpatch} --ignore {UNMEETABLE}'
    in_build_root(script, *(name for name in sources("*.[ch]") if not name.startswith(MODEL)))
    in_build_root(f"{script},YIELD", *sources(f"{MODEL}*.[ch]"))


def test_shellcheck():
    in_build_root('shellcheck "$@"', *sources("*.sh", "*.bash", interpreter="sh|bash"))


def test_ruff():
    succeed(VENV, "ruff", "check", "--no-cache", *PYTHON)


def test_ruff_format():
    succeed(VENV, "ruff", "format", "--no-cache", "--diff", *PYTHON)


def test_mypy():
    files = [name for name in PYTHON if not Path(name).name.startswith("test_")]
    # drgn is only in the build root, and has no types for a kernel's objects.
    options = ("--strict", "--scripts-are-modules", "--ignore-missing-imports")
    succeed(VENV, "mypy", *options, "--cache-dir", CACHE / "mypy", *files)


def test_rst_syntax():
    script = 'for page; do rst2html --report=warning --exit-status=warning "$page" /dev/null; done'
    in_build_root(script, *sources("*.rst"))
