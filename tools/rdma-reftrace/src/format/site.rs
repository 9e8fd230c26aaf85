// SPDX-License-Identifier: GPL-2.0

//! A place in the code, in any of the forms that the module prints.

use std::borrow::Cow;
use std::fmt;

use serde::Serialize;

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
    format!("{:#}", rustc_demangle::demangle(&decode(symbol)))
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
    pub module: Option<&'a str>,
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
            // A kernel with CONFIG_STACKTRACE_BUILD_ID may put a build id after the name.
            site.module = module.split(' ').next();
            place = rest;
        }
        let (first, function) = match place.split_once(' ') {
            Some((first, function)) => (first, Some(function)),
            None => (place, None),
        };
        let is_file = |name: &str| [".c", ".h", ".rs"].iter().any(|end| name.ends_with(end));
        if let Some((symbol, offset)) = frame(place) {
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

    pub fn function(&self) -> Option<String> {
        self.symbol.map(demangled)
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
        let name = function.as_deref().unwrap_or("?");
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
        if let Some(module) = self.module {
            write!(f, " [{}]", decode(module))?;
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
