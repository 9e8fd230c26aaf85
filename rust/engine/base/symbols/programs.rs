// SPDX-License-Identifier: GPL-2.0

//! The frames of programs, as the agent has named them.
//!
//! Tenants can have any number of those, so each has a share, and together they leave a fourth of
//! each table to the kernel's code.

use super::{
    intern::{
        Interner,
        Value, //
    },
    names::in_pieces,
    Site,
    SiteId,
    Symbols, //
};
use crate::engine::base::shares::Tenant;

/// Any text that is not known is empty.
#[derive(Clone, Copy, Default)]
pub(crate) struct ProgramFrame<'a> {
    pub(crate) path: &'a [u8],
    pub(crate) build_id: &'a [u8],
    pub(crate) function: &'a [u8],
    pub(crate) file: &'a [u8],
    /// With a `file`, the line. With only a `function`, the offset into that. Else the address.
    pub(crate) place: u32,
    pub(crate) size: u32,
}

fn add_for(tenant: Tenant, table: &Interner, value: &Value) -> Option<u32> {
    table.intern_for(tenant, value, table.capacity() / 4)
}

impl Symbols {
    pub(crate) fn add_program_frame(
        &self,
        tenant: Tenant,
        frame: &ProgramFrame<'_>,
    ) -> Option<SiteId> {
        let name = |text| in_pieces(text, |it| add_for(tenant, &self.names, it));
        let function = name(frame.function)?;
        let site = Site {
            module: name(frame.path)?,
            function,
            stem: function,
            file: name(frame.file)?,
            tag: name(frame.build_id)?,
            place: frame.place,
            size: frame.size,
            flags: Site::PROGRAM,
            ..Site::default()
        };
        add_for(tenant, &self.sites, &site.value()).map(SiteId)
    }

    /// The frame `lead`, with the whole stack that it is in.
    pub(crate) fn add_program_stack(
        &self,
        tenant: Tenant,
        lead: SiteId,
        frames: &[SiteId],
    ) -> Option<SiteId> {
        let stack = self.look_up_stack(frames, |piece| add_for(tenant, &self.stacks, piece))?;
        add_for(tenant, &self.sites, &self.path_value(lead, stack)).map(SiteId)
    }
}
