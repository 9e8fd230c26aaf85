// SPDX-License-Identifier: GPL-2.0

//! Names the frames of a program that was stripped, from a file with the same build id.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::elf::{self, Elf};
use super::names::{Name, Names, Place};
use crate::format::site::{Inlined, Site};

fn open(path: &Path) -> Option<Elf> {
    elf::parse(File::open(path.is_file().then_some(path)?).ok()?)
}

pub fn build_id_of(path: &Path) -> Option<String> {
    elf::read_build_id(File::open(path.is_file().then_some(path)?).ok()?)
}

/// One program or library. Most frames come up again and again, so the answers are kept.
#[derive(Default)]
struct Program {
    names: Names,
    /// [`Names::of_size`], for the sizes that frames have had. Demangling all names takes long.
    by_size: HashMap<u64, HashMap<String, Option<u64>>>,
    /// The function and the lines of each call.
    calls: HashMap<u64, (Option<Name>, Option<Vec<Inlined>>)>,
}

impl Program {
    /// The address of `function+offset/size`, unless two functions fit.
    fn address_of(&mut self, function: &str, (offset, size): (u64, u64)) -> Option<u64> {
        let entry = self.by_size.entry(size);
        let start = entry
            .or_insert_with(|| self.names.of_size(size))
            .get(function)?;
        start.as_ref()?.checked_add(offset)
    }

    fn locate(&mut self, site: &mut Site) -> Option<Vec<Inlined>> {
        let address = match site.address {
            Some(address) => address,
            None => self.address_of(&site.function()?, site.offset?)?,
        };
        let call = address.checked_sub(1)?;
        let entry = self.calls.entry(call);
        let (name, lines) =
            entry.or_insert_with(|| (self.names.by_symbol(call), self.names.lines_at(call)));
        let name = name.as_ref()?;
        if let Place::Offset { offset, size } = name.place {
            (site.named_later, site.offset) = (Some(name.function.clone()), Some((offset, size)));
        }
        lines.clone()
    }
}

pub struct Programs {
    /// Where to look. It is searched when the first frame of a program comes up.
    unsearched: Vec<PathBuf>,
    paths: HashMap<String, Vec<PathBuf>>,
    by_build_id: HashMap<String, Program>,
}

impl Programs {
    pub fn new(given: &[PathBuf]) -> Self {
        Programs {
            unsearched: given.to_vec(),
            paths: HashMap::new(),
            by_build_id: HashMap::new(),
        }
    }

    fn program(&mut self, build_id: &str) -> &mut Program {
        for entry in self.unsearched.drain(..).flat_map(WalkDir::new).flatten() {
            if let Some(id) = build_id_of(entry.path()) {
                self.paths.entry(id).or_default().push(entry.into_path());
            }
        }
        self.by_build_id.entry(build_id.into()).or_insert_with(|| {
            let mut paths = self.paths.remove(build_id).unwrap_or_default();
            paths.extend(elf::build_id_path(build_id));
            let mut names = Names::default();
            for elf in paths.iter().filter_map(|path| open(path)) {
                names.add_symbols(&elf);
                if object::Object::has_debug_symbols(&elf) {
                    names.add_lines(&elf);
                }
            }
            Program {
                names,
                ..Program::default()
            }
        })
    }

    /// Gives `site` its function if it has none, and returns its lines.
    pub fn locate(&mut self, site: &mut Site) -> Option<Vec<Inlined>> {
        let is_id = |id: &&str| id.bytes().all(|byte| byte.is_ascii_hexdigit());
        self.program(site.build_id.filter(is_id)?).locate(site)
    }
}
