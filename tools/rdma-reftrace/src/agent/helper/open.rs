// SPDX-License-Identifier: GPL-2.0

//! Finds the very file that a process has mapped: in a container, replaced since, or after the
//! process has ended. No name is better than one from another file.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use object::Object;
use rustix::fs::{open, openat2, Mode, OFlags, ResolveFlags};
use serde::{Deserialize, Serialize};

use super::{now, Region, Tasks};
use crate::symbols::elf::{self, Elf};

/// Tells one version of a file from every other.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
    /// An image's files may all have one `modified`. This cannot be set, but an unlink moves it.
    changed: (i64, i64),
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Stamp {
            device: file.dev(),
            inode: file.ino(),
            size: file.size(),
            modified: (file.mtime(), file.mtime_nsec()),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }

    fn has_content_of(self, other: Stamp) -> bool {
        let changed = other.changed;
        Stamp { changed, ..self } == other
    }

    /// Whether the file has been left alone since `time`, which is by [`now`].
    fn is_older_than(self, time: u64) -> bool {
        let changed = Duration::new(self.changed.0.max(0) as u64, self.changed.1 as u32);
        let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        since.saturating_sub(changed) >= Duration::from_nanos(now().saturating_sub(time))
    }
}

/// A regular file that has been found, but not opened: opening a device can have effects.
pub struct Found {
    handle: File,
    pub stamp: Stamp,
    path: PathBuf,
    tasks: Tasks,
}

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

fn regular(handle: File) -> Option<(File, Stamp)> {
    let metadata = handle.metadata().ok().filter(Metadata::is_file)?;
    Some((handle, Stamp::of(&metadata)))
}

fn reopen(handle: &File) -> io::Result<File> {
    File::open(format!("/proc/self/fd/{}", handle.as_raw_fd()))
}

/// What is at `path` for the process, and then for us. No symbolic link leads out of its root.
fn at_path(tasks: Tasks, path: &Path) -> impl Iterator<Item = (File, Stamp)> + '_ {
    let roots = tasks.into_iter().map(|id| format!("/proc/{id}/root"));
    let theirs = roots.filter_map(move |root| {
        let root = open(root, HANDLE, Mode::empty()).ok()?;
        openat2(root, path, HANDLE, Mode::empty(), ResolveFlags::IN_ROOT).ok()
    });
    let ours = std::iter::once(path).flat_map(|path| open(path, HANDLE, Mode::empty()));
    theirs.chain(ours).map(File::from).filter_map(regular)
}

/// The file behind `region`. With `known`, it must still be that version.
pub fn mapped(tasks: Tasks, region: &Region, known: Option<Stamp>) -> Option<Found> {
    let Region { start, end, .. } = region;
    let links = tasks.map(|id| format!("/proc/{id}/map_files/{start:x}-{end:x}"));
    let handles = links.iter().flat_map(|it| open(it, HANDLE, Mode::empty()));
    let path = PathBuf::from(&region.path);
    // Inode numbers are used again, so a file at the path may be a newer one with the same number.
    let by_path = at_path(tasks, &path)
        .filter(|(_, stamp)| known.is_some() || stamp.is_older_than(region.seen));
    let (handle, stamp) = (handles.map(File::from).filter_map(regular))
        .chain(by_path)
        // overlayfs may put a layer's number into the upper bits.
        .filter(|(_, stamp)| stamp.inode as u32 == region.inode as u32)
        .find(|(_, stamp)| known.is_none_or(|known| stamp.has_content_of(known)))?;
    Some(Found {
        handle,
        stamp,
        path,
        tasks,
    })
}

impl Found {
    pub fn read(&self) -> io::Result<File> {
        reopen(&self.handle)
    }

    /// The file with the debug information that was stripped from this one, which `elf` is.
    pub fn debug_file(&self, elf: &Elf) -> Option<Elf> {
        let build_id = elf::build_id(elf).filter(|_| !elf.has_debug_symbols())?;
        (elf::separate_debug_paths(elf, &self.path).iter())
            .flat_map(|path| at_path(self.tasks, path))
            .filter_map(|(handle, _)| elf::parse(reopen(&handle).ok()?))
            .find(|it| it.has_debug_symbols() && elf::build_id(it).as_ref() == Some(&build_id))
    }
}
