// SPDX-License-Identifier: GPL-2.0

#![no_main]

#[path = "../../tests/cli/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| exercise::exercise(bytes));
