// SPDX-License-Identifier: GPL-2.0

//! Says what to install when frames could not be given lines.

use crate::format::library::{file_name, is_c_library, is_rdma_library};

/// How the search for one module's or one program's lines has gone. Each is better than the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    #[default]
    NoDebugInfo,
    /// A file of its name has debug information, but none of the frames fits its functions.
    OtherBuild,
    /// At least one frame got its line. Others may have none, such as those in assembly.
    Found,
}

/// For `vmlinux` and modules of the kernel `release` that have no debug information.
pub fn for_kernel(names: &[&str], release: Option<&str>) -> String {
    let release = release.unwrap_or("RELEASE");
    format!(
        "no debug information for {}; install linux-image-{release}-dbg (Debian), \
         linux-image-{release}-dbgsym (Ubuntu) or kernel-debuginfo-{release} (RPM); for a module \
         that does not come with the kernel, give its unstripped .ko file with --debug-info",
        names.join(", ")
    )
}

pub fn for_other_build(names: &[&str]) -> String {
    format!(
        "the debug information for {} is of another build; give the files that were running with \
         --debug-info",
        names.join(", ")
    )
}

/// The Debian and the RPM package that have the debug information of a library that we know.
fn packages(path: &str) -> Option<(&'static str, &'static str)> {
    let is = |name| file_name(path).starts_with(name);
    Some(match path {
        _ if is_c_library(path) => ("libc6-dbg", "glibc-debuginfo"),
        _ if !is_rdma_library(path) => return None,
        _ if is("libibverbs.") => ("libibverbs1-dbgsym", "libibverbs-debuginfo"),
        _ if is("librdmacm.") => (
            "librdmacm1t64-dbgsym or, before Debian 13, librdmacm1-dbgsym",
            "librdmacm-debuginfo",
        ),
        _ if is("libibumad.") => ("libibumad3-dbgsym", "libibumad-debuginfo"),
        _ if is("libibmad.") => ("libibmad5-dbgsym", "infiniband-diags-debuginfo"),
        _ => ("ibverbs-providers-dbgsym", "libibverbs-debuginfo"),
    })
}

/// For the program or the library at `path`.
pub fn for_program(path: &str) -> String {
    let is_packaged = ["/usr/", "/lib", "/bin/", "/sbin/"].map(|start| path.starts_with(start));
    let step = match packages(path) {
        Some((debian, rpm)) => format!("install {debian} (Debian) or {rpm} (RPM)"),
        None if is_packaged.contains(&true) && !path.starts_with("/usr/local/") => {
            "install PACKAGE-dbgsym (Debian) or PACKAGE-debuginfo (RPM), where PACKAGE is what \
             `dpkg -S` or `rpm -qf` prints for that file"
                .into()
        }
        None => "give its unstripped file with --debug-info, or build it with -g and run it again"
            .into(),
    };
    format!("no debug information for {path}; {step}")
}
