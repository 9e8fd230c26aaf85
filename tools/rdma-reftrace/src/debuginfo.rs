// SPDX-License-Identifier: GPL-2.0

//! Finds the file and line of a frame, with binutils.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{ensure, Context, Result};
use walkdir::WalkDir;

use crate::format::site::Site;
use crate::output::note;

const KERNEL: &str = "vmlinux";

type Place = (String, u32);

pub struct DebugInfo {
    /// For each module, the files that may describe it, best first.
    paths: HashMap<String, Vec<PathBuf>>,
    files: HashMap<PathBuf, ElfFile>,
    known: HashMap<(String, String, u64, u64), Option<Place>>,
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

impl DebugInfo {
    /// Searches `given`, then where distributions put the files of the kernel `release`.
    pub fn new(given: &[PathBuf], release: Option<&str>) -> Result<Self> {
        for path in given {
            ensure!(
                path.exists(),
                "{}: there is no such file; check the name",
                path.display()
            );
            if !path.is_dir() && module_of(path).is_none() {
                note(format_args!(
                    "{} is not used; give an uncompressed file named vmlinux or MODULE.ko",
                    path.display()
                ));
            }
        }
        let probe = Command::new("addr2line").arg("--version").output();
        probe.context("cannot run addr2line; install binutils to get files and lines")?;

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
        })
    }

    pub fn locate(&mut self, site: &Site) -> Option<Place> {
        let (symbol, (offset, size)) = (site.symbol?, site.offset?);
        let module = site.module.unwrap_or(KERNEL);
        let place = self
            .known
            .entry((module.into(), symbol.into(), offset, size))
            .or_insert_with(|| {
                self.paths.get(module)?.iter().find_map(|path| {
                    let file = self
                        .files
                        .entry(path.clone())
                        .or_insert_with(|| ElfFile::open(path));
                    file.locate(symbol, offset, size)
                })
            });
        place.clone()
    }
}

struct Function {
    section: String,
    address: u64,
    size: u64,
}

struct ElfFile {
    path: PathBuf,
    functions: HashMap<String, Vec<Function>>,
    /// An addr2line for each section, since all sections of a module start at 0.
    readers: HashMap<String, Option<Child>>,
}

/// Parses `0000000000000010 l     F .text<tab>0000000000000045 name`, from `objdump --syms`.
fn function(line: &str) -> Option<(&str, Function)> {
    let (left, right) = line.split_once('\t')?;
    let (flags, section) = left.rsplit_once(" F ")?;
    let leading_hex = |text: &str| u64::from_str_radix(text.split(' ').next()?, 16).ok();
    let (address, size) = (leading_hex(flags)?, leading_hex(right)?);
    Some((
        right.rsplit(' ').next()?,
        Function {
            section: section.into(),
            address,
            size,
        },
    ))
}

impl ElfFile {
    fn open(path: &Path) -> Self {
        let table = Command::new("objdump")
            .args(["--syms", "--"])
            .arg(path)
            .output();
        let table = table.map(|output| output.stdout).unwrap_or_default();
        let mut functions: HashMap<String, Vec<Function>> = HashMap::new();
        for (name, function) in String::from_utf8_lossy(&table).lines().filter_map(function) {
            functions.entry(name.into()).or_default().push(function);
        }
        ElfFile {
            path: path.into(),
            functions,
            readers: HashMap::new(),
        }
    }

    fn locate(&mut self, symbol: &str, offset: u64, size: u64) -> Option<Place> {
        // The kernel's size runs to the next symbol, so it includes padding. A function of any
        // other size is from another build, and its lines would mislead.
        let fits =
            |function: &&Function| size.checked_sub(function.size).is_some_and(|pad| pad < 64);
        let mut candidates = self.functions.get(symbol)?.iter().filter(fits);
        let (Some(function), None) = (candidates.next(), candidates.next()) else {
            return None;
        };
        let reader = self
            .readers
            .entry(function.section.clone())
            .or_insert_with(|| {
                let mut command = Command::new("addr2line");
                command
                    .args(["--addresses", "--inlines", "--exe"])
                    .arg(&self.path);
                if module_of(&self.path).as_deref() != Some(KERNEL) {
                    command.args(["--section", &function.section]);
                }
                command
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .stderr(Stdio::null())
                    .spawn()
                    .ok()
            });
        // A frame is a return address, so the call is the byte before it.
        ask(
            reader.as_mut()?,
            function.address.checked_add(offset.saturating_sub(1))?,
        )
    }
}

/// The outermost of the places that are inlined at `address`: the one in the named function.
fn ask(reader: &mut Child, address: u64) -> Option<Place> {
    // The answer has any number of lines. That to a second, impossible address marks its end.
    writeln!(reader.stdin.as_mut()?, "{address:#x}\n{:#x}", u64::MAX).ok()?;
    let mut lines = BufReader::new(reader.stdout.as_mut()?)
        .lines()
        .map_while(Result::ok);
    let outermost = lines
        .by_ref()
        .skip(1)
        .take_while(|line| !line.starts_with("0x"))
        .last();
    lines.next()?;
    let outermost = outermost?;
    let place = outermost.split(" (discriminator").next()?;
    let (file, line) = place.rsplit_once(':')?;
    Some((
        file.to_owned(),
        line.parse().ok().filter(|&line| line != 0)?,
    ))
}
