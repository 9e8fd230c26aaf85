# SPDX-License-Identifier: GPL-2.0
#
# build-rpm defines "project", the checkout, which nothing here writes to.

# The Rust objects are for the kernel's linker, and must reach it as they are.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none

Name: rdma-reftrace
Version: %{project_version}
Release: 1
Summary: Flight recorder for references on RDMA objects (tool and driver API)
License: GPL-2.0-only
AutoReqProv: no
Recommends: rdma-reftrace-dkms

%description
The rdma-reftrace program asks the rdma_reftrace kernel module who holds an
RDMA object. This package also has the C headers and the Rust crate with which
a driver records its own references.

%package dkms
Summary: Flight recorder for references on RDMA objects (kernel module)
BuildArch: noarch
AutoReqProv: no
Requires: dkms, gcc, make
Recommends: rdma-reftrace

%description dkms
rdma_reftrace records who creates, holds and releases the objects of the
kernel's RDMA stack, and names the holder when a teardown fails or hangs.

DKMS builds the module for each kernel whose kernel-devel package is installed.
Nothing loads the module until you ask.

%global _binaries_in_noarch_packages_terminate_build 0
%define save_snapshot %(cat %{project}/tools/packaging/save-snapshot)
%global project_make make -C %{project} O=%{_builddir} PREFIX=/usr

%build
%{project_make} tool

%install
%{project_make} DESTDIR=%{buildroot} tool_install api_install dkms_install dracut_install
strip %{buildroot}/usr/bin/rdma-reftrace
install -D -m 644 %{project}/tools/packaging/modprobe.conf %{buildroot}/etc/modprobe.d/rdma-reftrace.conf
install -D -m 644 -t %{buildroot}/usr/share/doc/rdma-reftrace %{project}/Documentation/*.rst

%pre
%{save_snapshot}

%post
/usr/share/rdma-reftrace/openibd-hook link || :

%preun
[ "$1" != 0 ] || /usr/share/rdma-reftrace/openibd-hook unlink || :

%pre dkms
%{save_snapshot}

# This runs after an older version has gone. A kernel that will not do fails nothing.
%posttrans dkms
dkms add -m rdma-reftrace -v %{version} --rpm_safe_upgrade || :
for build in /lib/modules/*/build; do
	kernel=${build%/build}
	[ ! -e "$build" ] || dkms install -m rdma-reftrace -v %{version} -k "${kernel##*/}" || :
done

%preun dkms
dkms remove -m rdma-reftrace -v %{version} --all --rpm_safe_upgrade || :

%files
/usr/bin/rdma-reftrace
/usr/lib/systemd/system/rdma-reftrace-*
/usr/lib/udev/rules.d/90-rdma-reftrace.rules
/usr/share/bash-completion/completions/rdma-reftrace
/usr/share/fish/vendor_completions.d/rdma-reftrace.fish
/usr/share/zsh/site-functions/_rdma-reftrace
/usr/share/rdma-reftrace
%doc /usr/share/doc/rdma-reftrace
%doc /usr/share/man/man7/rdma-reftrace-reports.7
%doc /usr/share/man/man8/rdma-reftrace*.8

%files dkms
/usr/src/rdma-reftrace-%{version}
/usr/lib/dracut/modules.d/90rdma-reftrace
%config(noreplace) /etc/modprobe.d/rdma-reftrace.conf
