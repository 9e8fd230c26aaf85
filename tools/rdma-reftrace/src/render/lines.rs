// SPDX-License-Identifier: GPL-2.0

//! The debug information behind `--lines`, and the notes about what it lacks.

use std::path::PathBuf;

use anyhow::Result;

use super::note;
use crate::format::site::{Inlined, Site};
use crate::symbols::{is_usable, DebugInfo};

pub struct Lines(DebugInfo);

impl Lines {
    /// `given` are the paths of `--debug-info`, and `release` is the kernel's.
    pub fn new(given: &[PathBuf], release: Option<&str>) -> Result<Self> {
        let debug_info = DebugInfo::new(given, release)?;
        for path in given.iter().filter(|path| !is_usable(path)) {
            note(format_args!(
                "{} is not used; give an uncompressed file named vmlinux or MODULE.ko, or a \
                 program that has a build id",
                path.display()
            ));
        }
        Ok(Lines(debug_info))
    }

    pub fn locate(&mut self, site: &mut Site) -> Option<Vec<Inlined>> {
        self.0.locate(site)
    }
}

/// What was missing is known only when a command has printed all its frames.
impl Drop for Lines {
    fn drop(&mut self) {
        self.0.advice().into_iter().for_each(note);
    }
}
