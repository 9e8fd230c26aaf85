// SPDX-License-Identifier: GPL-2.0

//! Names the frames of a program that was stripped, from a file with the same build id.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::elf::{self, Elf};
use super::names::{Names, Place};
use crate::format::site::{Inlined, Site};

fn open(path: &Path) -> Option<Elf> {
    elf::parse(File::open(path.is_file().then_some(path)?).ok()?)
}

pub fn build_id_of(path: &Path) -> Option<String> {
    elf::read_build_id(File::open(path.is_file().then_some(path)?).ok()?)
}

pub struct Programs {
    /// Where to look. It is searched when the first frame of a program comes up.
    unsearched: Vec<PathBuf>,
    paths: HashMap<String, Vec<PathBuf>>,
    names: HashMap<String, Names>,
}

impl Programs {
    pub fn new(given: &[PathBuf]) -> Self {
        Programs {
            unsearched: given.to_vec(),
            paths: HashMap::new(),
            names: HashMap::new(),
        }
    }

    fn names(&mut self, build_id: &str) -> &Names {
        for entry in self.unsearched.drain(..).flat_map(WalkDir::new).flatten() {
            if let Some(id) = build_id_of(entry.path()) {
                self.paths.entry(id).or_default().push(entry.into_path());
            }
        }
        self.names.entry(build_id.into()).or_insert_with(|| {
            let mut paths = self.paths.remove(build_id).unwrap_or_default();
            paths.extend(elf::build_id_path(build_id));
            let mut names = Names::default();
            for elf in paths.iter().filter_map(|path| open(path)) {
                names.add_symbols(&elf);
                if object::Object::has_debug_symbols(&elf) {
                    names.add_lines(&elf);
                }
            }
            names
        })
    }

    /// Gives `site` its function if it has none, and returns its lines.
    pub fn locate(&mut self, site: &mut Site) -> Option<Vec<Inlined>> {
        let is_id = |id: &&str| id.bytes().all(|it| it.is_ascii_hexdigit());
        let names = self.names(site.build_id.filter(is_id)?);
        let address = match site.address {
            Some(address) => address,
            None => names.address_of(&site.function()?, site.offset?)?,
        };
        let call = address.checked_sub(1)?;
        let name = names.by_symbol(call)?;
        if let Place::Offset { offset, size } = name.place {
            (site.named_later, site.offset) = (Some(name.function), Some((offset, size)));
        }
        names.lines_at(call)
    }
}
