// SPDX-License-Identifier: GPL-2.0

//! Names a place in a program: by its line, or else by its function, or else by its address.

use std::collections::BTreeMap;

use object::{Object, ObjectSymbol, SymbolKind};
use serde::{Deserialize, Serialize};

use super::dwarf::{self, Layout, Lines};
use super::elf::Elf;
use crate::format::site::{demangled_name, Inlined};

/// Offsets and addresses are those of the return address, as in the kernel's stacks.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Place {
    Line { file: String, line: u32 },
    Offset { offset: u64, size: u64 },
    Address(u64),
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Name {
    /// Empty with [`Place::Address`].
    pub function: String,
    pub place: Place,
}

impl Name {
    pub fn bare(address: u64) -> Self {
        Name {
            function: String::new(),
            place: Place::Address(address),
        }
    }

    pub fn size(&self) -> usize {
        let file = match &self.place {
            Place::Line { file, .. } => file.len(),
            _ => 0,
        };
        size_of::<Self>() + self.function.len() + file
    }
}

#[derive(Default)]
pub struct Names {
    /// The size and symbol of each function, by its address.
    functions: BTreeMap<u64, (u64, &'static str)>,
    lines: Option<Lines>,
}

impl Names {
    pub fn of(elf: &Elf) -> Self {
        let mut names = Names::default();
        names.add_symbols(elf);
        names
    }

    /// Of several symbols for one function, an exported one is the one that people know.
    pub fn add_symbols(&mut self, elf: &Elf) {
        for symbol in elf.dynamic_symbols().chain(elf.symbols()) {
            if let (SymbolKind::Text, 1.., Ok(name)) = (symbol.kind(), symbol.size(), symbol.name())
            {
                let function = (symbol.size(), name);
                self.functions.entry(symbol.address()).or_insert(function);
            }
        }
    }

    pub fn add_lines(&mut self, elf: &Elf) {
        self.lines = dwarf::load(elf, &Layout::of(elf));
    }

    /// The address of `function+offset/size`, unless two functions fit.
    pub fn address_of(&self, function: &str, (offset, size): (u64, u64)) -> Option<u64> {
        let all = self.functions.iter();
        let mut fitting = all.filter(|(_, it)| it.0 == size && demangled_name(it.1) == function);
        let (start, _) = fitting.next().filter(|_| fitting.next().is_none())?;
        start.checked_add(offset)
    }

    pub fn lines_at(&self, call: u64) -> Option<Vec<Inlined>> {
        dwarf::place(self.lines.as_ref()?, call)
    }

    pub fn by_symbol(&self, call: u64) -> Option<Name> {
        let (start, &(size, symbol)) = self.functions.range(..=call).next_back()?;
        let offset = (call - start).checked_add(1)?;
        (offset <= size && !symbol.is_empty()).then(|| Name {
            function: demangled_name(symbol),
            place: Place::Offset { offset, size },
        })
    }

    /// Innermost first, and never empty.
    pub fn at(&self, call: u64) -> Vec<Name> {
        let symbol = self.by_symbol(call);
        let Some(place) = self.lines_at(call) else {
            return vec![symbol.unwrap_or(Name::bare(call.wrapping_add(1)))];
        };
        let names = place.into_iter().map(|it| Name {
            // With split DWARF, the program itself has the lines but not the functions.
            function: match (it.function.as_str(), &symbol) {
                ("?", Some(symbol)) => symbol.function.clone(),
                _ => it.function,
            },
            place: Place::Line {
                file: it.file,
                line: it.line,
            },
        });
        names.collect()
    }
}
