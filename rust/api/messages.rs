// SPDX-License-Identifier: GPL-2.0

//! Drivers' messages, once helpers/exports.c has formatted them.

use crate::{
    engine::{
        event::MESSAGE_MAX,
        symbols::Site,
        Category,
        Level,
        Reason, //
    },
    observe::sites,
    report,
    state,
    sys::{
        buffer::Buffer,
        cpu, //
    }, //
};
use core::fmt::Arguments;

/// # Safety
///
/// `text` is valid for `len` bytes.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_message(
    message: u32,
    key: usize,
    caller: usize,
    text: *const u8,
    len: usize,
) {
    // SAFETY: The caller promises this.
    record(message, key, caller, unsafe { super::bytes(text, len) });
}

#[no_mangle]
extern "C" fn rdma_reftrace_message_args(
    message: u32,
    key: usize,
    caller: usize,
    args: &Arguments<'_>,
) {
    // Room for a newline, for one byte more than is kept to show a cut, and for a NUL.
    let mut buffer = [0; MESSAGE_MAX + 3];
    record(
        message,
        key,
        caller,
        Buffer::format(&mut buffer, *args).bytes(),
    );
}

fn record(message: u32, key: usize, caller: usize, text: &[u8]) -> Option<()> {
    let recorder = state::recorder()?;
    if cpu::in_nmi() {
        recorder.drops.count(Reason::Nmi);
        return None;
    }
    let [kind, line_low, line_high, _] = message.to_le_bytes();
    let category = Category::from_number((kind >> 3).into())?;
    let level = Level::from_number((kind & 7).into())?;

    // Compilers name the pieces of a function `name.cold`, `name.part.0` and so on.
    let code = recorder.symbols.site(sites::at(recorder, caller));
    let function = recorder
        .symbols
        .text(code.function)
        .split(|it| *it == b'.')
        .next()?;
    let site = recorder.site(&Site {
        module: code.module,
        function: recorder.name(function),
        place: u16::from_le_bytes([line_low, line_high]).into(),
        ..Site::default()
    });
    // Those who are used to printk end their messages with a newline.
    let text = text.strip_suffix(b"\n").unwrap_or(text);
    report::live::message(category, level, site, key, text)
}
