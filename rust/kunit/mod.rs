// SPDX-License-Identifier: GPL-2.0

//! Tests that run inside the debug kernel, and assert the text that users would read.
//!
//! Each case has a recorder of its own, so the live one sees nothing of them.

mod findings;
mod rig;
mod text;
