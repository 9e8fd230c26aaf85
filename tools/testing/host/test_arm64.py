# SPDX-License-Identifier: GPL-2.0
"""The module and the samples build for Debian's arm64 kernel, with every symbol resolved."""

import pytest

from harness.sources import in_build_root
from vmlib.cache import cached
from vmlib.kernels import kernel
from vmlib.products import checkout_dir, staged
from vmlib.root import inner

pytestmark = pytest.mark.soak

FETCH = """
    cd "$1"
    options="-o Dir::State::Lists=/tmp -o Dir::Cache=/tmp -o APT::Sandbox::User=root"
    apt-get $options -o APT::Architectures=arm64 -o APT::Architecture=arm64 update --error-on=any
    apt-get $options -o APT::Architectures=arm64 -o APT::Architecture=arm64 download "$2"
    dpkg-deb --extract ./*.deb .
"""
BUILD = """
    make -C "$2/source" -j"$(nproc)" O="$2/arm64" KDIR="$1" ARCH=arm64 LLVM=1 samples
    llvm-readelf --file-header "$2"/arm64/*.ko "$2"/arm64/tools/samples/*.ko
"""


def test_cross_build():
    stock = kernel("stock")
    staged(stock)
    package = f"linux-headers-{stock.release.replace('amd64', 'arm64')}"
    headers = cached(package, lambda target: in_build_root(FETCH, str(inner(target)), package))
    kdir = inner(headers) / "usr/src" / package
    output = in_build_root(BUILD, str(kdir), str(inner(checkout_dir())))
    assert output.count("AArch64") == 3
