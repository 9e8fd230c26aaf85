// SPDX-License-Identifier: GPL-2.0

//! How to get from a frame to its caller's, by a file's call frame information.
//!
//! `gimli` runs the tables. We keep of each row what is needed for the next frame's.

use addr2line::gimli::{
    self, BaseAddresses, CfaRule, DebugFrame, EhFrame, EhFrameHdr, Encoding, EndianSlice,
    FrameDescriptionEntry, NativeEndian, Operation, Register, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection,
};
use object::{Object, ObjectSection};
use serde::{Deserialize, Serialize};

use crate::symbols::elf::Elf;

type Bytes = EndianSlice<'static, NativeEndian>;

const IS_ARM: bool = cfg!(target_arch = "aarch64");
const STACK_POINTER: Register = [gimli::X86_64::RSP, gimli::AArch64::SP][IS_ARM as usize];
const FRAME_POINTER: Register = [gimli::X86_64::RBP, gimli::AArch64::X29][IS_ARM as usize];

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Base {
    StackPointer,
    FramePointer,
    Link,
    /// The canonical frame address, which is the caller's stack pointer.
    Cfa,
}

/// `base + offset`, or what is stored there.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Value {
    pub base: Base,
    pub offset: i64,
    pub is_stored: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Rule {
    pub cfa: Value,
    pub return_address: Value,
    pub frame_pointer: Option<Value>,
}

pub struct Tables {
    bases: BaseAddresses,
    index: Bytes,
    eh_frame: Bytes,
    debug_frame: Bytes,
}

impl Value {
    fn of(register: Register, offset: i64) -> Option<Self> {
        let base = match register {
            STACK_POINTER => Base::StackPointer,
            FRAME_POINTER => Base::FramePointer,
            gimli::AArch64::X30 if IS_ARM => Base::Link,
            _ => return None,
        };
        Some(Value {
            base,
            offset,
            is_stored: false,
        })
    }

    fn stored(self) -> Option<Self> {
        let is_stored = true;
        (!self.is_stored).then_some(Value { is_stored, ..self })
    }

    /// Signal frames and functions that align their stack have expressions, but only this simple.
    fn computed(
        expression: &UnwindExpression<usize>,
        section: &impl UnwindSection<Bytes>,
        encoding: Encoding,
    ) -> Option<Self> {
        let mut steps = expression.get(section).ok()?.operations(encoding);
        let mut value = None;
        while let Some(step) = steps.next().ok()? {
            value = Some(match (step, value) {
                (
                    Operation::RegisterOffset {
                        register, offset, ..
                    },
                    None,
                ) => Value::of(register, offset)?,
                (Operation::Deref { .. }, Some(address)) => Value::stored(address)?,
                _ => return None,
            });
        }
        value
    }
}

fn rule_in(
    section: &impl UnwindSection<Bytes>,
    entry: &FrameDescriptionEntry<Bytes>,
    bases: &BaseAddresses,
    address: u64,
) -> Option<Rule> {
    let mut context = UnwindContext::new();
    let row = entry.unwind_info_for_address(section, bases, &mut context, address);
    let (row, encoding) = (row.ok()?, entry.cie().encoding());
    let saved = |register| match row.register(register) {
        // A register that the table does not mention keeps its value.
        RegisterRule::Undefined | RegisterRule::SameValue => Value::of(register, 0),
        RegisterRule::Offset(offset) => Some(Value {
            base: Base::Cfa,
            offset,
            is_stored: true,
        }),
        RegisterRule::Expression(it) => Value::computed(&it, section, encoding)?.stored(),
        _ => None,
    };
    Some(Rule {
        cfa: match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Value::of(*register, *offset)?,
            CfaRule::Expression(it) => Value::computed(it, section, encoding)?,
        },
        return_address: saved(entry.cie().return_address_register())?,
        frame_pointer: saved(FRAME_POINTER),
    })
}

/// A section's address and bytes. One that is missing or damaged is empty.
fn section(elf: &Elf, name: &str) -> (u64, Bytes) {
    let section = elf.section_by_name(name);
    let found = section.and_then(|it| Some((it.address(), it.uncompressed_data().ok()?)));
    let (address, bytes) = found.unwrap_or_default();
    let bytes = match bytes {
        std::borrow::Cow::Borrowed(bytes) => bytes,
        std::borrow::Cow::Owned(bytes) => bytes.leak(),
    };
    (address, Bytes::new(bytes, NativeEndian))
}

impl Tables {
    pub fn of(elf: &Elf) -> Self {
        let (index_address, index) = section(elf, ".eh_frame_hdr");
        let (address, eh_frame) = section(elf, ".eh_frame");
        let bases = BaseAddresses::default().set_eh_frame_hdr(index_address);
        Tables {
            bases: bases.set_eh_frame(address),
            index,
            eh_frame,
            debug_frame: section(elf, ".debug_frame").1,
        }
    }

    pub fn add_debug_frame(&mut self, separate: &Elf) {
        if self.debug_frame.is_empty() {
            self.debug_frame = section(separate, ".debug_frame").1;
        }
    }

    fn by_eh_frame(&self, address: u64) -> Option<Rule> {
        let mut section = EhFrame::from(self.eh_frame);
        if IS_ARM {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        let index = EhFrameHdr::from(self.index).parse(&self.bases, 8).ok();
        let cie = EhFrame::cie_from_offset;
        let entry = match index.as_ref().and_then(|index| index.table()) {
            Some(table) => table.fde_for_address(&section, &self.bases, address, cie),
            None => section.fde_for_address(&self.bases, address, cie),
        };
        rule_in(&section, &entry.ok()?, &self.bases, address)
    }

    fn by_debug_frame(&self, address: u64) -> Option<Rule> {
        let section = DebugFrame::from(self.debug_frame);
        let entry = section.fde_for_address(&self.bases, address, DebugFrame::cie_from_offset);
        rule_in(&section, &entry.ok()?, &self.bases, address)
    }

    /// `None` for the outermost frame, and for code without tables.
    pub fn rule(&self, address: u64) -> Option<Rule> {
        self.by_eh_frame(address)
            .or_else(|| self.by_debug_frame(address))
    }
}
