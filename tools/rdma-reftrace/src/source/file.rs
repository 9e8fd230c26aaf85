// SPDX-License-Identifier: GPL-2.0

//! Files that appear whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

/// `path`, unless it is the `-` that stands for a standard stream.
pub fn named(path: &Path) -> Option<&Path> {
    (path != Path::new("-")).then_some(path)
}

fn fill(
    file: &File,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::new(file);
    write(&mut out)?;
    out.flush()
}

/// Gives `path` new contents. If that fails, it keeps the old ones.
pub fn replace(
    path: &Path,
    mode: u32,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    let attempt = || {
        // Renaming over a pipe or a device would remove it.
        if fs::metadata(path).is_ok_and(|old| !old.is_file()) {
            return fill(&File::options().write(true).open(path)?, write);
        }
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let dir = path.parent().unwrap_or(&path);
        fs::metadata(dir)?;
        let new = tempfile::Builder::new()
            .prefix(".rdma-reftrace")
            .tempfile_in(dir)?;
        fill(new.as_file(), write)?;
        new.as_file()
            .set_permissions(Permissions::from_mode(mode))?;
        new.as_file().sync_all()?;
        new.persist(&path)?;
        File::open(dir)?.sync_all()
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}
