# SPDX-License-Identifier: GPL-2.0
"""The packages on a clean Debian 13, from installation through a boot to purging.

The tests follow that order and share one root. Compiling under emulation would take
hours, so only the boot is in a guest.
"""

import shutil
import tempfile
from pathlib import Path

import pytest

from harness import PROJECT
from harness.clean_root import CleanRoot
from harness.lines import one, parse
from harness.sources import in_build_root, succeed
from vmlib.cache import CACHE
from vmlib.guest import KERNEL_FAULT
from vmlib.products import source_files
from vmlib.root import inner

pytestmark = pytest.mark.soak

BOOT = r"""
set -ex
export PATH=/usr/sbin:/usr/bin
cd /root
cp /proc/modules modules-at-init
cat /sys/module/rdma_reftrace/parameters/stuck_secs >stuck_secs
mount -t debugfs none /sys/kernel/debug
modprobe --all ib_uverbs rdma_rxe
modprobe dummy numdummies=0
ip link add d0 type dummy
ip address add 192.0.2.1/24 dev d0
ip link set d0 up
rdma link add rxe0 type rxe netdev d0
cat /sys/kernel/debug/rdma_reftrace/history/all >history
./leaky mr || true
cat /sys/kernel/debug/rdma_reftrace/findings >findings
rdma-reftrace findings >diagnosis || true
insmod driver/reftrace_sample_c.ko
insmod driver/reftrace_sample_rust.ko
cp /proc/modules modules-with-drivers
rmmod reftrace_sample_c reftrace_sample_rust
rdma link delete rxe0
rmmod rdma_rxe rdma_reftrace
modprobe rdma_rxe
cp /proc/modules modules-after-rxe
sync
"""


@pytest.fixture(scope="module")
def root():
    with tempfile.TemporaryDirectory(prefix="packages-", dir=CACHE) as folder:
        root = CleanRoot(Path(folder))
        settings = root.path / "etc/initramfs-tools"
        (settings / "modules").write_text("virtio_pci\n9pnet_virtio\n9p\n")
        (settings / "conf.d/small").write_text("MODULES=list\n")
        yield root


@pytest.fixture(scope="module")
def before(root, tmp_path_factory):
    """Installs the packages, and returns the files that were there before."""
    output = tmp_path_factory.mktemp("deb")
    succeed("make", f"O={output}", "deb")
    shutil.copytree(output / "dist", root.path / "root/dist")
    root.sh("apt-get update --error-on=any", online=True)
    files = root.files()
    install = "apt-get install -y --no-install-recommends ./dist/*.deb"
    root.sh(f"{install} || {{ cat /var/lib/dkms/*/*/build/make.log; false; }}", online=True)
    return files


@pytest.fixture(scope="module")
def installed(root, before):
    return root


@pytest.fixture(scope="module")
def make(installed):
    """Builds a checkout, and returns the command that runs make in it.

    The root has no cargo, so the package's program stands in for make tool.
    """
    checkout = installed.path / "root/checkout"
    for name in source_files(PROJECT):
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROJECT / name, checkout / name)
    command = f"make -C checkout KDIR=/lib/modules/{installed.release}/build"
    installed.sh(f"{command} -j2")
    installed.sh("install -Dt checkout/tools/rdma-reftrace/target/release /usr/bin/rdma-reftrace")
    return command


@pytest.fixture(scope="module")
def purged(installed):
    installed.sh("apt-get purge -y rdma-reftrace rdma-reftrace-dkms")
    return installed


def in_initramfs(root):
    return root.sh(f"lsinitramfs /boot/initrd.img-{root.release}")


def test_installing_builds_the_module_and_turns_nothing_on(installed):
    assert installed.sh("dkms status").strip().endswith(f"{installed.release}, x86_64: installed")
    assert "rdma_reftrace.ko" not in in_initramfs(installed)
    assert "rdma_reftrace" not in installed.sh(f"modprobe -S {installed.release} -D rdma_rxe")
    assert installed.sh("find /etc/systemd -name '*reftrace*'") == ""
    assert (installed.path / "usr/share/man/man8/rdma-reftrace.8.gz").exists()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("/^CONFIG_RUST=y/d", "without CONFIG_RUST"),
        (r"s/ [0-9.]* Kernel Conf/ 9.9.1 Kernel Conf/", "install linux-source-9.9"),
    ],
)
def test_a_kernel_that_will_not_do_is_skipped(installed, change, reason):
    output = installed.sh(f"""
        trap 'rm -r /lib/modules/9.9.1' EXIT
        mkdir -p /lib/modules/9.9.1
        cp -a /usr/src/linux-headers-{installed.release} /lib/modules/9.9.1/build
        sed -i '{change}' /lib/modules/9.9.1/build/.config
        /etc/kernel/postinst.d/dkms 9.9.1
    """)
    assert reason in output
    assert "9.9.1" not in installed.sh("dkms status")


def test_drivers_build_against_what_was_installed(installed):
    shutil.copytree(PROJECT / "tools/samples", installed.path / "root/driver")
    kdir = f"/lib/modules/{installed.release}/build"
    installed.sh(f"make -C /usr/share/rdma-reftrace M=$PWD/driver KDIR={kdir}")
    for language in ("c", "rust"):
        depends = installed.sh(f"modinfo -F depends driver/reftrace_sample_{language}.ko")
        assert "rdma_reftrace" in depends
    assert not (installed.path / "root/.cache").exists()


def test_recording_from_the_initramfs(installed):
    home = installed.path / "root"
    compile_leaky = 'gcc -O2 -o "$1" tools/testing/programs/leaky.c -libverbs -lrdmacm'
    in_build_root(compile_leaky, str(inner(home / "leaky")))
    installed.sh("sed -i 's/^#softdep/softdep/' /etc/modprobe.d/rdma-reftrace.conf")
    installed.sh("update-initramfs -u")

    console = installed.boot(BOOT, "rdma_reftrace.stuck_secs=77")
    assert not KERNEL_FAULT.search(console), console
    assert (home / "modules-after-rxe").exists(), console
    assert "rdma_reftrace " in (home / "modules-at-init").read_text()
    assert (home / "stuck_secs").read_text() == "77\n"
    one(parse((home / "history").read_text()), "device", "create", dev="rxe0")
    one(parse((home / "findings").read_text()), "busy", "pd", blame="leaky")
    assert "leaky" in (home / "diagnosis").read_text()
    assert "reftrace_sample_rust " in (home / "modules-with-drivers").read_text()
    assert "rdma_reftrace " in (home / "modules-after-rxe").read_text()


def test_make_install_and_uninstall(installed, make):
    built = (installed.path / "root/checkout").rglob("*.ko")
    assert [it.name for it in built] == ["rdma_reftrace.ko"]

    assert "SIGN" not in installed.sh(f"{make} DESTDIR=/root/staged install")
    files = installed.sh("find staged -type f -printf '%f\\n'").split()
    wanted = "rdma_reftrace.ko.xz rdma_reftrace.symvers rdma-reftrace.8 rdma-reftrace.conf lib.rs"
    assert set(wanted.split()) <= set(files)
    installed.sh(f"{make} DESTDIR=/root/staged uninstall")
    assert installed.sh("find staged -type f ! -name 'modules.*'") == ""


def test_purging_leaves_nothing(purged, before):
    # The logs, the package cache and the signing key belong to apt and DKMS.
    theirs = ("/var/log/", "/var/cache/apt/", "/var/lib/dkms/mok.")
    assert [name for name in purged.files() ^ before if not name.startswith(theirs)] == []
    assert "reftrace" not in in_initramfs(purged)
    assert "reftrace" not in purged.sh(f"cat /lib/modules/{purged.release}/modules.dep")


def test_modprobe_finds_what_make_installs(make, purged):
    """DKMS's module has to have gone, or modprobe could find that."""
    purged.sh(f"{make} install")
    found = purged.sh(f"modprobe -S {purged.release} -D rdma_reftrace")
    assert "updates/rdma_reftrace.ko" in found
    purged.sh(f"{make} uninstall")
    assert "reftrace" not in purged.sh(f"cat /lib/modules/{purged.release}/modules.dep")
