# SPDX-License-Identifier: GPL-2.0
"""The packages on clean Debian systems, from installation through a boot to purging.

The tests of one system follow that order and share its root. Compiling under emulation
would take hours, so only the boot is in a guest.
"""

import shutil

import pytest

from harness import PROJECT, release
from harness.clean_root import clean_root, packages
from harness.lines import one, parse
from harness.sources import in_build_root, sources
from vmlib.products import source_files
from vmlib.root import inner

pytestmark = pytest.mark.soak

NEVER_NEEDED = "rustc cargo bindgen clang"
PURGE = "apt-get purge -y rdma-reftrace rdma-reftrace-dkms"

# As installing.rst has it, for a system that takes neither kind of package.
INSTALL_ARCHIVE = """
    tar -C /usr/src -xf dist/rdma-reftrace-*.dkms.tar.gz
    dkms install $(ls /usr/src | sed -n 's,reftrace-,reftrace/,p') -k $RELEASE
    install dist/rdma-reftrace-*-x86_64 /usr/local/bin/rdma-reftrace
"""
REMOVE_ARCHIVE = """
    dkms remove $(ls /usr/src | sed -n 's,reftrace-,reftrace/,p') --all
    rm -r /usr/src/rdma-reftrace-* /usr/local/bin/rdma-reftrace
    sed -i /rdma_reftrace/d /etc/initramfs-tools/modules
    update-initramfs -u
"""


@pytest.fixture(scope="module", params=["bullseye", "bookworm", "trixie"])
def root(request):
    """Debian 11 gets the archive, and the others the packages."""
    with clean_root(request.param) as root:
        is_archive = request.param == "bullseye"
        shutil.copytree(packages("dist" if is_archive else "deb"), root.path / "root/dist")
        root.before, root.is_archive = root.files(), is_archive
        root.install(INSTALL_ARCHIVE if is_archive else "dpkg --install dist/*.deb")
        yield root


def test_installing_needs_no_rust_and_turns_nothing_on(root):
    assert root.sh(f"type -P {NEVER_NEEDED} || ls /usr/src/linux-source* 2>/dev/null || true") == ""
    assert f"{root.release}, x86_64: installed" in root.sh("dkms status")
    assert "rdma_reftrace.ko" not in root.initramfs()
    assert "rdma_reftrace" not in root.sh("modprobe -S $RELEASE -D rdma_rxe")
    assert root.sh("find /etc/systemd -name '*reftrace*'") == ""
    assert root.is_archive or (root.path / "usr/share/man/man8/rdma-reftrace.8.gz").exists()


def test_a_kernel_that_will_not_do_is_skipped(root):
    output = root.sh("""
        trap 'rm -r /lib/modules/9.9.1' EXIT
        mkdir -p /lib/modules/9.9.1
        cp -a /usr/src/linux-headers-$RELEASE /lib/modules/9.9.1/build
        sed -i /^CONFIG_DEBUG_FS=/d /lib/modules/9.9.1/build/.config
        /etc/kernel/postinst.d/dkms 9.9.1
    """)
    assert "is not supported, because it was built without CONFIG_DEBUG_FS." in output
    assert "9.9.1" not in root.sh("dkms status")


def test_dkms_finds_a_vendors_stack(root):
    command = root.sh("""
        trap 'rm -r /usr/src/ofa_kernel /lib/modules/$RELEASE/updates/vendor; depmod $RELEASE' EXIT
        install -D /dev/null /usr/src/ofa_kernel/x86_64/$RELEASE/Module.symvers
        install -D -t /lib/modules/$RELEASE/updates/vendor $(modinfo -k $RELEASE -n ib_core)
        depmod $RELEASE
        arch=x86_64 kernelver=$RELEASE source_tree=/usr/src
        . /usr/src/rdma-reftrace-*/dkms.conf
        echo "${MAKE[0]}"
    """)
    assert f" RDMA_DIR=/usr/src/ofa_kernel/x86_64/{root.release} " in command


def test_a_leak_is_diagnosed_from_the_initramfs_and_from_a_crash_dump(root):
    if root.is_archive:
        root.sh("echo rdma_reftrace >>/etc/initramfs-tools/modules")
    else:
        root.sh("sed -i 's/^#softdep/softdep/' /etc/modprobe.d/rdma-reftrace.conf")
        root.build_samples()
    files = root.diagnose("rdma_reftrace.stuck_secs=77")
    assert files["stuck_secs"] == "77\n"
    assert root.is_archive or "reftrace_sample_c " in files["modules-with-drivers"]

    script = 'tools/drgn/reftrace-snapshot "$1/vmcore" "$1/dump.snap"; cat "$1/dump.snap"'
    snapshot = in_build_root(script, str(inner(root.path / "root")), kernel="6.12")
    # A dump cannot tell that a process has ended.
    assert files["findings"].replace(" exited=1", "") in snapshot


def test_purging_leaves_nothing(root):
    root.sh(REMOVE_ARCHIVE if root.is_archive else PURGE)
    # The logs, the package cache and the signing key belong to apt and DKMS.
    theirs = ("/var/log/", "/var/lib/dkms/mok.", "/var/lib/dpkg/", "/var/cache/apt/")
    assert [name for name in root.files() ^ root.before if not name.startswith(theirs)] == []
    assert "reftrace" not in root.initramfs()
    assert "reftrace" not in root.sh("cat /lib/modules/$RELEASE/modules.dep")


@pytest.fixture(scope="module")
def debian_13():
    with clean_root("trixie") as root:
        shutil.copytree(packages("deb"), root.path / "root/dist")
        root.install("dpkg --install dist/*.deb")
        yield root


def test_the_agent_starts_whenever_the_module_does_and_outlasts_a_restart_of_openibd(debian_13):
    debian_13.sh("systemctl enable rdma-reftrace-agent")
    states = debian_13.run_under_systemd("""
        state() {
            for _ in $(seq 100); do
                systemctl -q is-active rdma-reftrace-agent && break
                sleep 0.2
            done
            systemctl is-active rdma-reftrace-agent
        }
        systemctl is-active rdma-reftrace-agent
        modprobe rdma_reftrace
        state
        /etc/infiniband/pre-stop-hook.sh >&2
        rmmod ib_core && echo unloaded
        /etc/infiniband/post-start-hook.sh
        state
        rdma-reftrace saved | grep -c openibd
    """)
    assert states.split() == ["inactive", "active", "unloaded", "active", "1"]


def test_dracut_takes_the_module_in_only_when_asked(debian_13):
    debian_13.install("apt-get update; apt-get install -y --no-install-recommends dracut-core")
    listing = """
        dracut --force --no-hostonly --no-compress --modules 'base rdma-reftrace' image $RELEASE
        lsinitrd image; lsinitrd image etc/cmdline.d/90-rdma-reftrace.conf
    """
    assert "rdma_reftrace" not in debian_13.sh(f"({listing}) 2>/dev/null || true")
    debian_13.sh("sed -i 's/^#softdep/softdep/' /etc/modprobe.d/rdma-reftrace.conf")
    files = debian_13.sh(listing)
    for text in (
        "rdma_reftrace.ko",
        "ib_core.ko",
        "rdma-reftrace.conf",
        "rd.driver.pre=rdma_reftrace",
    ):
        assert text in files


@pytest.fixture(scope="module")
def upgraded():
    """Debian 13 with the backports kernel, on which the last release was installed and set up."""
    with clean_root("trixie", for_rust_drivers=True) as root:
        shutil.copytree(packages("deb", released=True), root.path / "root/old")
        shutil.copytree(packages("deb"), root.path / "root/dist")
        root.sh("apt-get update --error-on=any", online=True)
        root.install("dpkg --install old/*.deb")
        assert release.VERSION in root.sh("dkms status")
        root.sh("sed -i 's/^#softdep/softdep/; s/^#options/options/' /etc/modprobe.d/rdma-ref*")
        root.install("dpkg --install dist/*.deb")
        yield root


def test_an_upgrade_keeps_the_settings_and_the_way_to_build_a_driver(upgraded):
    assert release.VERSION not in upgraded.sh("dkms status")
    upgraded.build_samples()
    files = upgraded.diagnose("")
    assert files["stuck_secs"] == "30\n"
    one(parse(files["status"]), "build", code="freestanding")
    for language in ("c", "rust"):
        assert f"reftrace_sample_{language} " in files["modules-with-drivers"]
        one(parse(files["findings"]), "leak", "driver", blame=f"reftrace_sample_{language}")


def test_make_install_and_uninstall(upgraded):
    """The root has no cargo, so the package's program stands in for make tool."""
    checkout = upgraded.path / "root/checkout"
    for name in [*source_files(PROJECT), *sources("tools/drgn/*.py", "Documentation/*.rst")]:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROJECT / name, checkout / name)
    make = "make -C checkout KDIR=/lib/modules/$RELEASE/build"
    upgraded.sh(f"""
        {make} -j2
        install -Dt checkout/tools/rdma-reftrace/target/static /usr/bin/rdma-reftrace
        {PURGE}
    """)
    assert [it.name for it in checkout.rglob("*.ko")] == ["rdma_reftrace.ko"]
    assert not (upgraded.path / "var/cache/rdma_reftrace").exists()

    assert "SIGN" not in upgraded.sh(f"{make} DESTDIR=/root/staged install")
    files = upgraded.sh("find staged -type f -printf '%f\\n'").split()
    wanted = "rdma_reftrace.ko.xz rdma_reftrace.symvers rdma-reftrace.8 rdma-reftrace.conf lib.rs"
    assert set(wanted.split()) <= set(files)
    upgraded.sh(f"{make} DESTDIR=/root/staged uninstall")
    assert upgraded.sh("find staged -type f ! -name 'modules.*'") == ""

    upgraded.sh(f"{make} install")
    assert "updates/rdma_reftrace.ko" in upgraded.sh("modprobe -S $RELEASE -D rdma_reftrace")
    upgraded.sh(f"{make} uninstall")
    assert "reftrace" not in upgraded.sh("cat /lib/modules/$RELEASE/modules.dep")


def test_the_rpms_have_what_the_debs_have():
    """There is no RPM-based system to install them on, so this looks inside."""
    script = """
        cd /tmp
        mkdir rpm
        for package in "$1"/*.rpm; do rpm2cpio "$package" | cpio -idm --quiet -D rpm; done
        for package in "$2"/*.deb; do dpkg-deb --extract "$package" deb; done
        for part in usr/src usr/share/rdma-reftrace usr/lib/dracut usr/lib/udev etc/modprobe.d; do
            diff -r deb/$part rpm/$part
        done
        rpm/usr/bin/rdma-reftrace --version
        query="rpm --dbpath /tmp/db --query --package $(echo "$1"/*dkms*.rpm)"
        $query --requires --configfiles
        $query --queryformat '%{PREIN}\n%{POSTTRANS}\n%{PREUN}\n' | tee scripts
        rpm --dbpath /tmp/db --query --scripts --package "$1"/*x86_64.rpm | grep 'openibd-hook link'
        grep -F +%Y%m%dT%H%M%SZ scripts
        for deb in "$2"/*.deb; do dpkg-deb --info "$deb" preinst | grep package-upgrade; done
        shellcheck --shell=sh scripts
    """
    output = in_build_root(
        script, *(str(inner(packages(it))) for it in ("rpm", "deb")), kernel="6.12"
    )
    for text in (
        "dkms\n",
        "gcc\n",
        "/etc/modprobe.d/rdma-reftrace.conf",
        "dkms install",
        "dkms remove",
    ):
        assert text in output
    assert "rustc" not in output
