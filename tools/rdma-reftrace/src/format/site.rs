// SPDX-License-Identifier: GPL-2.0

//! A place in the code, in any of the forms that the module prints.

use std::borrow::Cow;
use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};
use serde::Serialize;

use super::library::file_name;
use super::text::decode;

/// A line in a function that the compiler has copied into its caller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Inlined {
    pub function: String,
    pub file: String,
    pub line: u32,
}

/// A symbol as the module printed it, made readable.
pub fn demangled(symbol: &str) -> String {
    demangled_name(&decode(symbol))
}

/// A Rust or C++ symbol as its path, without hash or parameters. Any other stays as it is.
pub fn demangled_name(symbol: &str) -> String {
    if let Ok(name) = rustc_demangle::try_demangle(symbol) {
        return format!("{name:#}");
    }
    let brief = DemangleOptions::new().no_params().no_return_type();
    // To the C++ demangler a plain `f` is the type `float`.
    let cpp = symbol.starts_with("_Z").then(|| Symbol::new(symbol).ok());
    let name = cpp.flatten().map(|it| it.demangle_with_options(&brief));
    name.and_then(Result::ok).unwrap_or_else(|| symbol.into())
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Site<'a> {
    /// As the kernel has it: a Rust symbol is still mangled.
    pub symbol: Option<&'a str>,
    /// The offset into the symbol, and the symbol's size.
    pub offset: Option<(u64, u64)>,
    pub source: Option<(Cow<'a, str>, u32)>,
    /// What is inlined at `source`, innermost first.
    pub inlined: Vec<Inlined>,
    /// A kernel module, or the path of a program or library.
    pub module: Option<&'a str>,
    pub build_id: Option<&'a str>,
    /// The place in a program's file, where no function is known.
    pub address: Option<u64>,
    /// The function at `address`, from a file that was at hand only later.
    pub named_later: Option<String>,
}

fn frame(text: &str) -> Option<(&str, (u64, u64))> {
    let (symbol, numbers) = text.rsplit_once("+0x")?;
    let (offset, size) = numbers.split_once("/0x")?;
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    Some((symbol, (hex(offset)?, hex(size)?)))
}

fn with_line(text: &str) -> Option<(&str, u32)> {
    let (name, line) = text.rsplit_once(':')?;
    Some((name, line.parse().ok()?))
}

impl<'a> Site<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut site = Site::default();
        let mut place = text;
        if let Some((rest, module)) = text.strip_suffix(']').and_then(|t| t.rsplit_once(" [")) {
            let mut words = module.split(' ');
            (site.module, site.build_id) = (words.next(), words.next());
            place = rest;
        }
        let (first, function) = match place.split_once(' ') {
            Some((first, function)) => (first, Some(function)),
            None => (place, None),
        };
        let is_file = |name: &str| [".c", ".h", ".rs"].iter().any(|end| name.ends_with(end));
        let digits = place.strip_prefix("0x").filter(|_| site.is_in_program());
        if let Some(address) = digits.and_then(|it| u64::from_str_radix(it, 16).ok()) {
            site.address = Some(address);
        } else if let Some((symbol, offset)) = frame(place) {
            site.symbol = Some(symbol);
            site.offset = Some(offset);
        } else if let Some((name, line)) = with_line(first) {
            let (file, symbol) = match function.is_some() || is_file(name) {
                true => (name, function),
                false => ("", Some(name)),
            };
            site.source = Some((file.into(), line));
            site.symbol = symbol;
        } else if place != "?" {
            site.symbol = Some(place);
        }
        site
    }

    pub fn is_in_program(&self) -> bool {
        self.module.is_some_and(|it| it.starts_with('/'))
    }

    pub fn briefly(mut self) -> Self {
        if self.is_in_program() {
            self.module = self.module.map(file_name);
            self.source =
                (self.source).map(|(file, line)| (file_name(&file).to_owned().into(), line));
        }
        self
    }

    pub fn function(&self) -> Option<String> {
        self.named_later.clone().or(self.symbol.map(demangled))
    }

    /// A message's site has a line but no file.
    pub fn file(&self) -> Option<Cow<'_, str>> {
        let (file, _) = self.source.as_ref()?;
        (!file.is_empty()).then(|| decode(file))
    }
}

impl fmt::Display for Site<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let function = self.function();
        let address = self.address.map(|address| format!("{address:#x}"));
        let name = function.as_deref().or(address.as_deref()).unwrap_or("?");
        let line = self.source.as_ref().map(|&(_, line)| line);
        let source = self
            .file()
            .zip(line)
            .map(|(file, line)| format!("{file}:{line}"));
        match (self.offset, &source, line) {
            (Some((offset, size)), _, _) => write!(f, "{name}+{offset:#x}/{size:#x}")?,
            (None, Some(source), _) if function.is_some() => write!(f, "{source} {name}")?,
            (None, Some(source), _) => write!(f, "{source}")?,
            (None, None, Some(line)) => write!(f, "{name}:{line}")?,
            (None, None, None) => write!(f, "{name}")?,
        }
        // The build id is what it takes to name a bare address later.
        match (self.module, self.build_id.filter(|_| function.is_none())) {
            (Some(module), Some(id)) => write!(f, " [{} {}]", decode(module), decode(id))?,
            (Some(module), None) => write!(f, " [{}]", decode(module))?,
            (None, _) => {}
        }
        let Some(source) = self.offset.and(source) else {
            return Ok(());
        };
        write!(f, " (")?;
        for it in &self.inlined {
            write!(f, "{}:{} {}, inlined at ", it.file, it.line, it.function)?;
        }
        write!(f, "{source})")
    }
}
