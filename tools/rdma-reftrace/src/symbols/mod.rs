// SPDX-License-Identifier: GPL-2.0

//! Finds the file and line of a frame, in the debug information of the kernel, its modules and
//! programs.

mod advice;
pub mod dwarf;
pub mod elf;
pub mod names;
mod programs;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{ensure, Result};
use walkdir::WalkDir;

use self::advice::Outcome;
use self::elf::ElfFile;
use self::programs::{build_id_of, Programs};
use crate::format::site::{Inlined, Site};
use crate::format::text::decode;

const KERNEL: &str = "vmlinux";

/// The lines that an address stands for, innermost first. The last is in the frame's own function.
type Place = Vec<Inlined>;

pub struct DebugInfo {
    /// For each module, the files that may describe it, best first.
    paths: HashMap<String, Vec<PathBuf>>,
    /// The files that were opened; `None` for one that has no readable debug information.
    files: HashMap<PathBuf, Option<ElfFile>>,
    known: HashMap<(String, String, u64, u64), Option<Place>>,
    programs: Programs,
    release: Option<String>,
    /// For each module, or path of a program, that a frame was looked up in.
    outcomes: BTreeMap<String, Outcome>,
}

/// The module that a file of this name would be, or `vmlinux`.
fn module_of(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_str()?;
    let name = name.strip_suffix(".debug").unwrap_or(name);
    match name.strip_suffix(".ko") {
        Some(module) => Some(module.replace('-', "_")),
        None => (name == KERNEL || name.starts_with("vmlinux-")).then(|| KERNEL.into()),
    }
}

/// Whether `path` is a directory, or a file that frames could be looked up in.
pub fn is_usable(path: &Path) -> bool {
    path.is_dir() || module_of(path).is_some() || build_id_of(path).is_some()
}

impl DebugInfo {
    /// Searches `given`, then where distributions put the files of the kernel `release`.
    pub fn new(given: &[PathBuf], release: Option<&str>) -> Result<Self> {
        for path in given {
            ensure!(
                path.exists(),
                "{}: there is no such file; check the name",
                path.display()
            );
        }

        let release = release.filter(|release| !release.contains('/'));
        let usual = [
            "/usr/lib/debug/boot/vmlinux-",
            "/usr/lib/debug/lib/modules/",
            "/lib/modules/",
        ];
        let usual = usual
            .iter()
            .filter_map(|start| Some(format!("{start}{}", release?).into()));
        let mut paths: HashMap<String, Vec<PathBuf>> = HashMap::new();
        for top in given.iter().cloned().chain(usual) {
            for entry in WalkDir::new(top).sort_by_file_name().into_iter().flatten() {
                if let Some(module) = module_of(entry.path()) {
                    paths.entry(module).or_default().push(entry.into_path());
                }
            }
        }
        Ok(DebugInfo {
            paths,
            files: HashMap::new(),
            known: HashMap::new(),
            programs: Programs::new(given),
            release: release.map(|release| decode(release).into()),
            outcomes: BTreeMap::new(),
        })
    }

    fn locate_in_kernel(&mut self, module: &str, symbol: &str, at: (u64, u64)) -> Option<Place> {
        let (offset, size) = at;
        let place = self
            .known
            .entry((module.into(), symbol.into(), offset, size))
            .or_insert_with(|| {
                self.paths.get(module)?.iter().find_map(|path| {
                    let file = self
                        .files
                        .entry(path.clone())
                        .or_insert_with(|| ElfFile::open(path));
                    file.as_ref()?.locate(symbol, offset, size)
                })
            });
        place.clone()
    }

    fn has_debug_info(&self, module: &str) -> bool {
        let mut paths = self.paths.get(module).into_iter().flatten();
        paths.any(|path| self.files.get(path).is_some_and(Option::is_some))
    }

    /// The lines of a frame that has none yet. A program's frame may also be given its function.
    pub fn locate(&mut self, site: &mut Site) -> Option<Place> {
        if site.source.is_some() {
            return None;
        }
        let module = site.module.unwrap_or(KERNEL);
        let place = match site.is_in_program() {
            true => self.programs.locate(site),
            false => self.locate_in_kernel(module, site.symbol?, site.offset?),
        };
        let outcome = match place {
            Some(_) => Outcome::Found,
            None if self.has_debug_info(module) => Outcome::OtherBuild,
            None => Outcome::NoDebugInfo,
        };
        let best = self.outcomes.entry(module.into()).or_default();
        *best = outcome.max(*best);
        place
    }

    /// What to do about the files in which no frame has got a line so far.
    pub fn advice(&self) -> Vec<String> {
        let with = |outcome| {
            let fitting = self
                .outcomes
                .iter()
                .filter(move |entry| *entry.1 == outcome);
            fitting.map(|(name, _)| name.as_str())
        };
        let (programs, modules): (Vec<_>, Vec<_>) =
            with(Outcome::NoDebugInfo).partition(|name| name.starts_with('/'));
        let others = Vec::from_iter(with(Outcome::OtherBuild));
        let mut sentences = Vec::new();
        if !modules.is_empty() {
            sentences.push(advice::for_kernel(&modules, self.release.as_deref()));
        }
        if !others.is_empty() {
            sentences.push(advice::for_other_build(&others));
        }
        let paths = programs.into_iter().map(decode);
        sentences.extend(paths.map(|path| advice::for_program(&path)));
        sentences
    }
}
