// SPDX-License-Identifier: GPL-2.0

//! Return addresses: finding them, and naming them.

use crate::bindings;

/// What kallsyms says of an address.
pub(crate) struct Symbol<'a> {
    pub(crate) function: &'a [u8],
    pub(crate) offset: u32,
    pub(crate) size: u32,
    /// Empty for the kernel itself.
    pub(crate) module: &'a [u8],
}

impl<'a> Symbol<'a> {
    /// Reads `function+0xoffset/0xsize [module]`. An address with no symbol has another form.
    fn parse(text: &'a str) -> Option<Self> {
        let (place, module) = text.split_once(" [").unwrap_or((text, ""));
        let (function, numbers) = place.rsplit_once("+0x")?;
        let (offset, size) = numbers.split_once("/0x")?;
        Some(Self {
            function: function.as_bytes(),
            offset: u32::from_str_radix(offset, 16).ok()?,
            size: u32::from_str_radix(size, 16).ok()?,
            module: module.trim_end_matches(']').as_bytes(),
        })
    }
}

/// Looks an address up, which is slow but works in any context.
pub(crate) fn with_symbol<R>(address: usize, f: impl FnOnce(Symbol<'_>) -> R) -> Option<R> {
    let mut text = [0; bindings::RR_SYMBOL_LEN];
    // SAFETY: The buffer has the `KSYM_SYMBOL_LEN` bytes that the function asks for.
    let len = unsafe { bindings::sprint_symbol(text.as_mut_ptr(), address) };
    let text = core::str::from_utf8(text.get(..len as usize)?).ok()?;
    Symbol::parse(text).map(f)
}

/// Whether [`stack`] starts at the frame that it is given.
pub(crate) const CAN_SKIP: bool = cfg!(all(CONFIG_X86_64, CONFIG_UNWINDER_ORC));

/// A frame on the present stack.
#[repr(transparent)]
pub(crate) struct Frame(pub(super) bindings::rr_frame);

/// The return addresses on the present stack, innermost first. They start at `from` if that is
/// cheaper, and otherwise with our own.
pub(crate) fn stack<'a>(from: Option<&Frame>, buffer: &'a mut [usize]) -> &'a [usize] {
    let (entries, size) = (buffer.as_mut_ptr(), buffer.len() as u32);
    // SAFETY: They store no more entries than they are told there is room for. The unwinder checks
    // every address that it reads from.
    let len = unsafe {
        match from.map_or(0, |from| bindings::rr_stack_from(&from.0, entries, size)) {
            0 => bindings::stack_trace_save(entries, size, 0),
            len => len,
        }
    };
    buffer.get(..len as usize).unwrap_or(&[])
}
