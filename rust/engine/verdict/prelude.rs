// SPDX-License-Identifier: GPL-2.0

//! The names that most files of `verdict` use: those of the ledger, of the platform and of findings.

pub(super) use super::{
    blame::{
        Claim,
        Question,
        Worksheet, //
    },
    cause::*,
    filing::{
        Fate,
        Fault,
        Gatherer, //
    },
    finding::*,
    Checks, //
};
pub(super) use crate::{
    engine::{
        base::{
            drops::Reason,
            event::UNKNOWN,
            kinds::{
                Category,
                Trait, //
            },
            lock::*,
            mask::Mask,
            shares::*,
            symbols::*,
            total, //
        },
        ledger::{
            edges::{
                Children,
                Hold, //
            },
            index::Slot,
            object::*,
            runs::RunSet,
            summary::Summary,
            Ledger, //
        }, //
    },
    os::platform::*, //
};
