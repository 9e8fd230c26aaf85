// SPDX-License-Identifier: GPL-2.0

//! One `vmlinux` or module: which function a frame is in, and which line of it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSymbol, ReadCache, SymbolKind};

use super::dwarf::{self, Layout, Lines};
use super::Place;

/// Where distributions install debug information.
const DEBUG_DIR: &str = "/usr/lib/debug";

/// The kernel's size of a function runs to the next symbol, so it includes up to this much padding.
const MAX_PADDING: u64 = 63;

pub type Elf = object::File<'static, &'static ReadCache<File>>;

struct Function {
    address: u64,
    size: u64,
}

pub struct ElfFile {
    /// Static functions of different source files can share a name.
    functions: HashMap<&'static str, Vec<Function>>,
    lines: Lines,
}

/// Reads the headers now and each section when it is asked for.
///
/// What is read is never freed: the DWARF reader borrows it, and is kept until the program ends.
fn parse(path: &Path) -> Option<Elf> {
    let cache: &ReadCache<File> = Box::leak(Box::new(ReadCache::new(File::open(path).ok()?)));
    Elf::parse(cache).ok()
}

/// Where the debug information that was stripped from `elf` may be, by its build id or by the name
/// in its `.gnu_debuglink` section.
fn separate_debug_paths(elf: &Elf, path: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if let Ok(Some([first, rest @ ..])) = elf.build_id() {
        let start = format!("{DEBUG_DIR}/.build-id/{first:02x}/");
        let name = rest
            .iter()
            .fold(start, |name, byte| name + &format!("{byte:02x}"));
        paths.push((name + ".debug").into());
    }
    if let (Ok(Some((name, _))), Ok(path)) = (elf.gnu_debuglink(), path.canonicalize()) {
        let beside = path.with_file_name(OsStr::from_bytes(name));
        let hidden = path.with_file_name(".debug").join(OsStr::from_bytes(name));
        let installed = Path::new(DEBUG_DIR).join(beside.strip_prefix("/").unwrap_or(&beside));
        paths.extend([beside, hidden, installed]);
    }
    paths
}

/// The file at `path`, or else the one that has its debug information.
fn with_debug_info(path: &Path) -> Option<Elf> {
    let elf = parse(path)?;
    if elf.has_debug_symbols() {
        return Some(elf);
    }
    separate_debug_paths(&elf, path)
        .iter()
        .filter_map(|path| parse(path))
        .find(|other| other.has_debug_symbols() && other.build_id() == elf.build_id())
}

impl ElfFile {
    /// `None` if the file is not ELF, is damaged, or has no debug information.
    pub fn open(path: &Path) -> Option<Self> {
        let elf = with_debug_info(path)?;
        let layout = Layout::of(&elf);
        let mut functions: HashMap<_, Vec<_>> = HashMap::new();
        for symbol in elf.symbols() {
            if let (SymbolKind::Text, Ok(name)) = (symbol.kind(), symbol.name()) {
                functions.entry(name).or_default().push(Function {
                    address: layout.address(&symbol),
                    size: symbol.size(),
                });
            }
        }
        let lines = dwarf::load(&elf, &layout)?;
        Some(ElfFile { functions, lines })
    }

    /// The place of the frame `symbol+offset/size`.
    pub fn locate(&self, symbol: &str, offset: u64, size: u64) -> Option<Place> {
        // A function of another size is from another build, and its lines would mislead.
        let fits = |function: &&Function| {
            let padding = size.checked_sub(function.size);
            padding.is_some_and(|padding| padding <= MAX_PADDING)
        };
        let mut candidates = self.functions.get(symbol)?.iter().filter(fits);
        let (Some(function), None) = (candidates.next(), candidates.next()) else {
            return None;
        };
        // A frame is a return address, so the call is the byte before it.
        let call = function.address.checked_add(offset.saturating_sub(1))?;
        dwarf::place(&self.lines, call)
    }
}
