// SPDX-License-Identifier: GPL-2.0

//! The cgroup of `run --cgroup`, which need not exist until the command makes it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::model::job::is_named_by;

pub struct Cgroup {
    /// Its id in cgroup v2, or 0. Only by this can the module find a path of a cgroup namespace.
    pub id: u64,
    /// A path from the root of a hierarchy, or any part of one.
    pub words: String,
}

/// Where each hierarchy is mounted, and whether it is cgroup v2.
fn mounts() -> Vec<(PathBuf, bool)> {
    let table = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let mount = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, path, kind @ ("cgroup" | "cgroup2"), ..] => Some((path.into(), kind == "cgroup2")),
        _ => None,
    };
    table.lines().filter_map(mount).collect()
}

impl Cgroup {
    pub fn named(text: &str) -> Self {
        if !text.starts_with('/') {
            let words = text.into();
            return Cgroup { id: 0, words };
        }
        // Through a link such as /sys/fs/cgroup/cpu, if the user gave the directory.
        let (path, mounts) = (Path::new(text), mounts());
        let resolved = fs::canonicalize(path).unwrap_or(path.into());
        let roots = mounts.iter().map(|(root, _)| root.as_path());
        let below = (roots.chain([Path::new("/sys/fs/cgroup")]))
            .filter_map(|root| resolved.strip_prefix(root).ok())
            .min_by_key(|below| below.as_os_str().len())
            .unwrap_or(Path::new(text.trim_start_matches('/')));
        let unified = mounts.iter().filter(|(_, is_unified)| *is_unified);
        let mut directories = unified.flat_map(|(root, _)| fs::metadata(root.join(below)));
        Cgroup {
            id: directories.next().map_or(0, |directory| directory.ino()),
            words: format!("/{}", below.display()),
        }
    }

    pub fn exists(&self) -> bool {
        let has_it = |root: &Path| {
            let tree = WalkDir::new(root).into_iter();
            let mut directories = tree
                .filter_entry(|entry| entry.file_type().is_dir())
                .flatten();
            directories.any(|directory| {
                let below = directory.path().strip_prefix(root).unwrap_or(root);
                is_named_by(&below.to_string_lossy(), &self.words)
            })
        };
        self.id != 0 || mounts().iter().any(|(root, _)| has_it(root))
    }
}
