# SPDX-License-Identifier: GPL-2.0
"""The build refuses a kernel or a compiler that will not do, in one sentence."""

import os
import subprocess

import pytest

from harness import PROJECT

NEEDED = ("MODULES", "SYSFS", "DEBUG_FS", "KALLSYMS", "STACKTRACE", "INFINIBAND")
OPTIONS = ("RUST", "X86_64", "KRETPROBES", *NEEDED)
VERSION = "rustc 1.85.1 (the kernel's)"


@pytest.fixture
def kdir(tmp_path):
    """Headers as Debian ships them, with no Rust metadata."""
    lines = ["# Linux/x86 7.3.8 Kernel Configuration", f'CONFIG_RUSTC_VERSION_TEXT="{VERSION}"']
    lines += [f"CONFIG_{option}=y" for option in OPTIONS]
    (tmp_path / ".config").write_text("\n".join(lines) + "\n")
    (tmp_path / "Module.symvers").touch()
    (tmp_path / "include/generated").mkdir(parents=True)
    (tmp_path / "include/generated/utsrelease.h").write_text('#define UTS_RELEASE "7.3.8-x"\n')
    return tmp_path


def run(kdir, command, version=VERSION):
    rustc = kdir / "rustc"
    if version:
        rustc.write_text(f'#!/bin/sh\necho "{version}"\n')
        rustc.chmod(0o755)
    env = {
        "PATH": os.environ["PATH"],
        "RUSTC": rustc,
        "KERNEL_SOURCE": kdir / "absent.tar.xz",
        "XDG_CACHE_HOME": kdir / "cache",
    }
    return subprocess.run(command, cwd=PROJECT, env=env, capture_output=True, text=True)


def rust_kdir(kdir, version=VERSION):
    return run(kdir, ["scripts/rust-kdir", kdir], version)


def assert_refused(result, status, *texts):
    assert (result.returncode, result.stdout) == (status, "")
    [sentence] = result.stderr.splitlines()
    assert sentence.endswith(".")
    assert [text for text in (*texts, ": install ") if text not in sentence] == []


def without(kdir, option):
    config = kdir / ".config"
    config.write_text(config.read_text().replace(f"CONFIG_{option}=y\n", ""))
    return kdir


def check_kernel(*arguments):
    result = run(arguments[0], ["scripts/check-kernel", *arguments])
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == (result.returncode != 0)
    return result.returncode, result.stderr


@pytest.mark.parametrize(
    ("option", "reason"),
    [
        *((option, f"without CONFIG_{option}.") for option in NEEDED),
        ("KRETPROBES", "without CONFIG_KPROBES."),
        ("X86_64", "neither x86-64 nor arm64."),
    ],
)
def test_a_kernel_that_lacks_an_option(kdir, option, reason):
    status, sentence = check_kernel(without(kdir, option))
    assert status == 77
    assert reason in sentence


@pytest.mark.parametrize(
    ("release", "status"),
    [("4.18.0-553.el8_10.x86_64", 77), ("5.4.0-200", 77), ("5.10.0-9", 0), ("5.14.0-427.el9", 0)],
)
def test_a_kernel_that_is_too_old_whatever_its_rdma_core(kdir, release, status):
    (kdir / "include/generated/utsrelease.h").write_text(f'#define UTS_RELEASE "{release}"\n')
    found, sentence = check_kernel(kdir)
    assert found == status
    assert (f"it is Linux {release.partition('-')[0]}," in sentence) == (status == 77)


def test_the_recorder_needs_no_rust_but_a_rust_driver_does(kdir):
    assert check_kernel(without(kdir, "RUST")) == (0, "")
    assert_refused(rust_kdir(kdir), 77, "without CONFIG_RUST,", "backports")


@pytest.mark.parametrize(("result", "status"), [("int", 0), ("void", 77)])
def test_another_stack_stands_in_for_the_kernels_unless_it_is_too_old(kdir, result, status):
    header = kdir / "vendor/include/rdma/ib_verbs.h"
    header.parent.mkdir(parents=True)
    header.write_text(f"{result} ib_dealloc_pd_user(struct ib_pd *pd, struct ib_udata *udata);\n")
    assert check_kernel(without(kdir, "INFINIBAND"), kdir / "vendor")[0] == status


def test_no_headers(kdir):
    (kdir / ".config").unlink()
    assert_refused(rust_kdir(kdir), 1, "not a kernel build tree", "linux-headers-")


def test_the_wrong_rustc(kdir):
    assert_refused(rust_kdir(kdir, "rustc 1.99.0"), 1, VERSION, "rustc 1.99.0")


def test_no_rustc(kdir):
    assert_refused(rust_kdir(kdir, None), 1, VERSION, "no rustc")


def test_no_source_to_make_the_metadata_from(kdir):
    assert_refused(rust_kdir(kdir), 1, "no Rust metadata", "linux-source-7.3")


def test_a_tree_with_metadata_is_used_as_it_is(kdir):
    (kdir / "rust").mkdir()
    (kdir / "rust/libkernel.rmeta").touch()
    result = rust_kdir(kdir)
    assert (result.returncode, result.stdout, result.stderr) == (0, f"{kdir}\n", "")


def test_make_stops_at_the_sentence(kdir):
    result = run(without(kdir, "DEBUG_FS"), ["make", f"KDIR={kdir}"])
    sentence, makes_own = result.stderr.splitlines()
    assert result.returncode == 2
    assert "CONFIG_DEBUG_FS" in sentence
    assert makes_own.startswith("make: ***")
