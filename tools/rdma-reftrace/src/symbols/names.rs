// SPDX-License-Identifier: GPL-2.0

//! Names a place in a program: by its line, or else by its function, or else by its address.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::dwarf::{self, Layout, Lines};
use super::elf::{self, Elf, Function};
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
    /// Sorted by address, with one for each.
    functions: Vec<Function>,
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
        let functions = elf::functions(elf, &Layout::of(elf)).into_iter();
        (self.functions).extend(functions.filter(|function| function.size > 0));
        self.functions.sort_by_key(|function| function.address);
        self.functions.dedup_by_key(|function| function.address);
    }

    pub fn add_lines(&mut self, elf: &Elf) {
        self.lines = dwarf::load(elf, &Layout::of(elf));
    }

    /// The address of each function of this size, by its name. A name that two share has `None`.
    pub fn of_size(&self, size: u64) -> HashMap<String, Option<u64>> {
        let mut addresses = HashMap::new();
        for function in self
            .functions
            .iter()
            .filter(|function| function.size == size)
        {
            let entry = addresses.entry(demangled_name(function.symbol));
            entry
                .and_modify(|address| *address = None)
                .or_insert(Some(function.address));
        }
        addresses
    }

    pub fn lines_at(&self, call: u64) -> Option<Vec<Inlined>> {
        dwarf::place(self.lines.as_ref()?, call)
    }

    pub fn by_symbol(&self, call: u64) -> Option<Name> {
        let next = (self.functions).partition_point(|function| function.address <= call);
        let Function {
            symbol,
            address,
            size,
        } = self.functions[next.checked_sub(1)?];
        let offset = (call - address).checked_add(1)?;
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
        let names = place.into_iter().map(|line| Name {
            // With split DWARF, the program itself has the lines but not the functions.
            function: match (line.function.as_str(), &symbol) {
                ("?", Some(symbol)) => symbol.function.clone(),
                _ => line.function,
            },
            place: Place::Line {
                file: line.file,
                line: line.line,
            },
        });
        names.collect()
    }
}
