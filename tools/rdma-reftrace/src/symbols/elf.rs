// SPDX-License-Identifier: GPL-2.0

//! One `vmlinux` or module: which function a frame is in, and which line of it.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::elf::{FileHeader, Sym};
use object::{Object, ObjectSection, ObjectSymbol, ReadCache, SymbolKind};

use super::dwarf::{self, Layout, Lines};
use super::Place;

/// Where distributions install debug information.
const DEBUG_DIR: &str = "/usr/lib/debug";

/// The kernel's size of a function runs to the next symbol, so it includes up to this much padding.
const MAX_PADDING: u64 = 63;

/// A longer symbol is passed over. This bounds the search for its end in a damaged file.
const MAX_SYMBOL: usize = 4096;

type Reader = &'static ReadCache<File>;
pub type Elf = object::File<'static, Reader>;

#[derive(Clone, Copy)]
pub struct Function {
    pub symbol: &'static str,
    pub address: u64,
    pub size: u64,
}

pub struct ElfFile {
    /// Sorted by symbol. Static functions of different source files can share one.
    functions: Vec<Function>,
    lines: Lines,
}

/// Reads the headers now and each section when it is asked for.
///
/// What is read is never freed: the DWARF reader borrows it, and is kept until the program ends.
pub fn parse(file: File) -> Option<Elf> {
    let cache: &ReadCache<File> = Box::leak(Box::new(ReadCache::new(file)));
    Elf::parse(cache).ok()
}

fn functions_of_class<Header: FileHeader>(
    elf: &object::read::elf::ElfFile<'static, Header, Reader>,
    layout: &Layout,
) -> Vec<Function> {
    let mut functions = Vec::new();
    for (symbols, table) in [
        (elf.dynamic_symbols(), elf.elf_dynamic_symbol_table()),
        (elf.symbols(), elf.elf_symbol_table()),
    ] {
        // The names are read at once. `ObjectSymbol::name` would make two system calls for each.
        let section = elf.section_by_index(table.string_section());
        let names = section.and_then(|section| section.data()).unwrap_or(&[]);
        let code = symbols.filter(|symbol| symbol.kind() == SymbolKind::Text);
        functions.extend(code.filter_map(|symbol| {
            let name = names.get(symbol.elf_symbol().st_name(elf.endian()) as usize..)?;
            let name = CStr::from_bytes_until_nul(&name[..name.len().min(MAX_SYMBOL)]).ok()?;
            Some(Function {
                symbol: name.to_str().ok()?,
                address: layout.address(&symbol),
                size: symbol.size(),
            })
        }));
    }
    functions
}

/// Those of the dynamic symbol table come first.
pub fn functions(elf: &Elf, layout: &Layout) -> Vec<Function> {
    match elf {
        Elf::Elf32(elf) => functions_of_class(elf, layout),
        Elf::Elf64(elf) => functions_of_class(elf, layout),
        _ => Vec::new(),
    }
}

/// In hexadecimal. `None` also for one of a length that no linker's hash has.
pub fn build_id<'data>(elf: &impl Object<'data>) -> Option<String> {
    let bytes = elf
        .build_id()
        .ok()?
        .filter(|bytes| (2..=32).contains(&bytes.len()))?;
    let digits = bytes.iter().map(|byte| format!("{byte:02x}"));
    Some(digits.collect::<Vec<_>>().concat())
}

/// Unlike [`parse`], this keeps neither the file nor its headers.
pub fn read_build_id(file: File) -> Option<String> {
    build_id(&object::File::parse(&ReadCache::new(file)).ok()?)
}

/// Where the debug information with this build id is installed.
pub fn build_id_path(build_id: &str) -> Option<PathBuf> {
    let (first, rest) = build_id.split_at_checked(2)?;
    Some(format!("{DEBUG_DIR}/.build-id/{first}/{rest}.debug").into())
}

/// Where the debug information that was stripped from `elf` may be, by its build id or by the name
/// in its `.gnu_debuglink` section. `path` is that of `elf`, without symbolic links.
pub fn separate_debug_paths(elf: &Elf, path: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(build_id(elf).and_then(|id| build_id_path(&id)));
    if let Ok(Some((name, _))) = elf.gnu_debuglink() {
        let beside = path.with_file_name(OsStr::from_bytes(name));
        let hidden = path.with_file_name(".debug").join(OsStr::from_bytes(name));
        let installed = Path::new(DEBUG_DIR).join(beside.strip_prefix("/").unwrap_or(&beside));
        paths.extend([beside, hidden, installed]);
    }
    paths
}

/// The file at `path`, or else the one that has its debug information.
fn with_debug_info(path: &Path) -> Option<Elf> {
    let elf = parse(File::open(path).ok()?)?;
    if elf.has_debug_symbols() {
        return Some(elf);
    }
    separate_debug_paths(&elf, &path.canonicalize().ok()?)
        .iter()
        .filter_map(|path| parse(File::open(path).ok()?))
        .find(|other| other.has_debug_symbols() && other.build_id() == elf.build_id())
}

impl ElfFile {
    /// `None` if the file is not ELF, is damaged, or has no debug information.
    pub fn open(path: &Path) -> Option<Self> {
        let elf = with_debug_info(path)?;
        let layout = Layout::of(&elf);
        let mut functions = functions(&elf, &layout);
        functions.sort_unstable_by_key(|function| (function.symbol, function.address));
        functions.dedup_by_key(|function| (function.symbol, function.address));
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
        let first = (self.functions).partition_point(|function| function.symbol < symbol);
        let rest = self.functions[first..].iter();
        let mut candidates = rest
            .take_while(|function| function.symbol == symbol)
            .filter(fits);
        let (Some(function), None) = (candidates.next(), candidates.next()) else {
            return None;
        };
        // A frame is a return address, so the call is the byte before it.
        let call = function.address.checked_add(offset.saturating_sub(1))?;
        dwarf::place(&self.lines, call)
    }
}
