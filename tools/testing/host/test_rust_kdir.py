# SPDX-License-Identifier: GPL-2.0
"""scripts/rust-kdir refuses a kernel or compiler that will not do, in one sentence."""

import os
import subprocess

import pytest

from harness import PROJECT

OPTIONS = ("RUST", "FPROBE", "STACKDEPOT", "DEBUG_FS", "KALLSYMS", "INFINIBAND")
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


@pytest.mark.parametrize("option", OPTIONS)
def test_a_kernel_that_lacks_an_option(kdir, option):
    config = kdir / ".config"
    config.write_text(config.read_text().replace(f"CONFIG_{option}=y\n", ""))
    assert_refused(rust_kdir(kdir), 77, f"without CONFIG_{option}:", "backports")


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
    (kdir / "drivers/infiniband/core").mkdir(parents=True)
    (kdir / "drivers/infiniband/core/cache.c").touch()
    result = rust_kdir(kdir)
    assert (result.returncode, result.stdout, result.stderr) == (0, f"{kdir}\n", "")


def test_make_stops_at_the_sentence(kdir):
    result = run(kdir, ["make", f"KDIR={kdir}"], "rustc 1.99.0")
    sentence, makes_own = result.stderr.splitlines()
    assert result.returncode == 2
    assert "rustc 1.99.0" in sentence
    assert makes_own.startswith("make: ***")
