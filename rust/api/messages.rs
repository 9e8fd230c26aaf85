// SPDX-License-Identifier: GPL-2.0

//! Drivers' messages, once helpers/exports.c has formatted them.

use crate::{
    engine::{
        symbols::{
            Site,
            NAME_MAX, //
        },
        Category,
        Level,
        Reason,
        Recorder, //
    },
    os::cpu, //
};

/// `message` is a `struct reftrace_message`, low byte first.
pub(crate) fn record(recorder: &Recorder, message: u32, key: usize, caller: usize, text: &[u8]) {
    if cpu::in_nmi() {
        return recorder.coverage.drops.count(Category::Driver, Reason::Nmi);
    }
    let [kind, line_low, line_high, _] = message.to_le_bytes();
    let category = Category::from_number((kind >> 3).into());
    // A driver that was built for a later release can know of more categories.
    let Some((category, level)) = category.zip(Level::from_number((kind & 7).into())) else {
        return recorder
            .coverage
            .drops
            .count(Category::Driver, Reason::BadMessage);
    };

    // Compilers name the pieces of a function `name.cold`, `name.part.0` and so on.
    let code = recorder.symbols.site(recorder.site_at(caller));
    let buffer = &mut [0; NAME_MAX];
    let function = recorder
        .symbols
        .text(code.function, buffer)
        .split(|it| *it == b'.')
        .next()
        .unwrap_or_default();
    let site = recorder.site(&Site {
        module: code.module,
        function: recorder.name(function),
        place: u16::from_le_bytes([line_low, line_high]).into(),
        ..Site::default()
    });
    // Those who are used to printk end their messages with a newline.
    let text = text.strip_suffix(b"\n").unwrap_or(text);
    recorder.message(category, level, site, key, text);
}
