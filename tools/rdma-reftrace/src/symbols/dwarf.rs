// SPDX-License-Identifier: GPL-2.0

//! Loads the DWARF of an ELF file, and looks up addresses in it.
//!
//! A module is a relocatable file: each of its sections starts at address 0, and its DWARF has
//! blanks where addresses and offsets go. So we do what the kernel does when it loads one. We give
//! each section an address of its own, and fill in the blanks from the relocations.

use std::borrow::Cow;
use std::collections::HashMap;

use addr2line::gimli::{Dwarf, EndianSlice, RunTimeEndian, SectionId};
use object::elf::SHF_ALLOC;
use object::{
    Object, ObjectKind, ObjectSection, ObjectSymbol, Relocation, RelocationKind, RelocationTarget,
    SectionFlags, SectionIndex,
};

use super::elf::Elf;
use super::Place;
use crate::format::site::{demangled_name, Inlined};

pub type Lines = addr2line::Context<EndianSlice<'static, RunTimeEndian>>;

/// The gap before each section. In DWARF, code at address 0 is code that the linker discarded.
const GAP: u64 = 0x1000;

/// The address that we give to each loadable section. A linked file needs none.
pub struct Layout(HashMap<SectionIndex, u64>);

impl Layout {
    pub fn of(elf: &Elf) -> Self {
        let mut starts = HashMap::new();
        let mut next = GAP;
        for section in elf.sections() {
            let is_loaded = matches!(
                section.flags(),
                SectionFlags::Elf { sh_flags } if sh_flags & u64::from(SHF_ALLOC) != 0
            );
            if is_loaded && elf.kind() == ObjectKind::Relocatable {
                starts.insert(section.index(), next);
                next = next.saturating_add(section.size()).saturating_add(GAP);
            }
        }
        Layout(starts)
    }

    /// For a symbol in a DWARF section, this is its offset in that section.
    pub fn address<'a>(&self, symbol: &impl ObjectSymbol<'a>) -> u64 {
        let start = symbol.section_index().and_then(|index| self.0.get(&index));
        symbol.address().wrapping_add(*start.unwrap_or(&0))
    }
}

/// Fills in the blank at the start of `bytes`. `None` if the relocation is damaged.
fn relocate(elf: &Elf, layout: &Layout, relocation: &Relocation, bytes: &mut [u8]) -> Option<()> {
    let target = match relocation.target() {
        RelocationTarget::Symbol(index) => layout.address(&elf.symbol_by_index(index).ok()?),
        _ => 0,
    };
    let blank = bytes.get_mut(..usize::from(relocation.size() / 8))?;
    if !elf.is_little_endian() {
        blank.reverse();
    }
    let mut implicit_addend = [0; 8];
    if relocation.has_implicit_addend() {
        implicit_addend
            .get_mut(..blank.len())?
            .copy_from_slice(blank);
    }
    let value = target
        .wrapping_add_signed(relocation.addend())
        .wrapping_add(u64::from_le_bytes(implicit_addend));
    blank.copy_from_slice(value.to_le_bytes().get(..blank.len())?);
    if !elf.is_little_endian() {
        blank.reverse();
    }
    Some(())
}

/// A DWARF section, decompressed and relocated. `None` if it cannot be read rightly.
fn section_data(elf: &Elf, layout: &Layout, id: SectionId) -> Option<&'static [u8]> {
    // The locations of variables are large, and say nothing about lines.
    let is_needed = !matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists);
    let Some(section) = elf.section_by_name(id.name()).filter(|_| is_needed) else {
        return Some(&[]);
    };
    let mut data = section.uncompressed_data().ok()?;
    // A vmlinux may keep its relocations, but the linker has applied them.
    if elf.kind() == ObjectKind::Relocatable {
        for (offset, relocation) in section.relocations() {
            if relocation.kind() == RelocationKind::Absolute {
                let bytes = data.to_mut().get_mut(usize::try_from(offset).ok()?..)?;
                relocate(elf, layout, &relocation, bytes)?;
            } else if id == SectionId::DebugLine {
                // Such as RISC-V's sums and differences. No line is better than a wrong one.
                return None;
            }
        }
    }
    Some(match data {
        Cow::Borrowed(bytes) => bytes,
        Cow::Owned(bytes) => bytes.leak(),
    })
}

/// `None` if the DWARF is damaged.
pub fn load(elf: &Elf, layout: &Layout) -> Option<Lines> {
    let endian = match elf.is_little_endian() {
        true => RunTimeEndian::Little,
        false => RunTimeEndian::Big,
    };
    let dwarf = Dwarf::load(|id| match section_data(elf, layout, id) {
        Some(bytes) => Ok(EndianSlice::new(bytes, endian)),
        None => Err(()),
    });
    Lines::from_dwarf(dwarf.ok()?).ok()
}

pub fn place(lines: &Lines, address: u64) -> Option<Place> {
    let mut frames = lines.find_frames(address).skip_all_loads().ok()?;
    let (mut place, mut is_whole) = (Place::new(), false);
    while let Some(frame) = frames.next().ok()? {
        let name = frame.function.as_ref().and_then(|it| it.raw_name().ok());
        let line = frame.location.and_then(|it| {
            Some(Inlined {
                function: demangled_name(&name.unwrap_or("?".into())),
                file: it.file?.to_owned(),
                line: it.line.filter(|&line| line != 0)?,
            })
        });
        is_whole = line.is_some();
        place.extend(line);
    }
    is_whole.then_some(place)
}
