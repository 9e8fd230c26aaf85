// SPDX-License-Identifier: GPL-2.0

//! Tells the system's libraries from a program's own code, by the path of a frame's file.

/// The libraries of rdma-core, with the providers that programs also link to directly. The other
/// providers have `-rdmav` in their names, as in `librxe-rdmav34.so`.
const RDMA_LIBRARIES: [&str; 10] = [
    "libibverbs",
    "librdmacm",
    "libibumad",
    "libibmad",
    "libmlx4",
    "libmlx5",
    "libefa",
    "libmana",
    "libhns",
    "libionic",
];

/// `libfoo.so.1` for `/usr/lib/libfoo.so.1`.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `libfoo` for `/usr/lib/libfoo.so.1`. Empty for a file that is not a shared library.
fn stem(path: &str) -> &str {
    let parts = file_name(path).split_once(".so");
    parts.map_or("", |(stem, _)| stem)
}

pub fn is_rdma_library(path: &str) -> bool {
    let stem = stem(path);
    RDMA_LIBRARIES.contains(&stem) || stem.contains("-rdmav")
}

/// The C library, its threads or its dynamic loader.
pub fn is_c_library(path: &str) -> bool {
    let stem = stem(path);
    let is_versioned = ["libc-2.", "libpthread-2.", "ld-"].map(|start| stem.starts_with(start));
    matches!(stem, "libc" | "libpthread") || is_versioned.contains(&true)
}
