// SPDX-License-Identifier: GPL-2.0

//! The text formats: the lines of the debugfs files, and the snapshot that carries them.

pub mod block;
mod damage;
pub mod library;
mod limits;
pub mod line;
pub mod migration;
pub mod site;
pub mod snapshot;
pub mod text;
