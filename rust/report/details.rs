// SPDX-License-Identifier: GPL-2.0

//! The fields that tell of an object's memory, state and program. Each writes a space first.

use super::{
    fields::Text,
    line::*, //
};
use crate::{
    engine::{
        details::{
            Details,
            Region, //
        },
        event::{
            Notice,
            Op, //
        },
        symbols::SiteId,
        Category,
        Summary,
        Trait, //
    },
    rdma::events::{
        access_names,
        async_event_name,
        attempt,
        cm_event_name,
        qp_state_name, //
    }, //
};
use core::{
    fmt::Result,
    num::NonZero, //
};

fn region(out: Out<'_>, region: &Region, has_keys: bool) -> Result {
    fields!(out, Address = format_args!("{:#x}", region.address));
    fields!(
        out,
        Length = Maybe(NonZero::new(region.length)),
        Pinned = Maybe(region.pinned)
    );
    match region.access.map(access_names) {
        Some(mut names) => {
            let first = names.next().unwrap_or("none");
            list(out, Field::Access, [first].into_iter().chain(names))?;
        }
        None => fields!(out, Access = "-"),
    }
    if has_keys {
        fields!(out, Lkey = format_args!("{:#x}", region.lkey));
        fields!(out, Rkey = format_args!("{:#x}", region.rkey));
    }
    Ok(())
}

fn cm_event(out: Out<'_>, key: Field, event: Notice) -> Result {
    field(out, key, &cm_event_name(event.kind))?;
    field(out, Field::EventStatus, &event.number)
}

/// The fields of a `fail`, `state` or `event` in history.
pub(super) fn notice(out: Out<'_>, category: Category, op: Op, notice: Notice) -> Result {
    let number = notice.number;
    match (op, notice.kind) {
        (Op::Fail, attempt::CREATE) => fields!(out, What = "create", Errno = number),
        (Op::Fail, attempt::MODIFY) => fields!(out, What = "modify", Errno = number),
        (Op::Fail, attempt::DESTROY) => fields!(out, What = "destroy", Errno = number),
        (Op::Fail, state) => fields!(
            out,
            What = "modify",
            State = qp_state_name(state),
            Errno = number
        ),
        (Op::State, state) => fields!(out, State = qp_state_name(state)),
        _ if category.is(Trait::Connection) => cm_event(out, Field::Type, notice)?,
        (_, event) if number == 0 => fields!(out, Type = async_event_name(event)),
        (_, event) => fields!(out, Type = async_event_name(event), Port = number),
    }
    Ok(())
}

impl Text<'_> {
    pub(super) fn details(&self, out: Out<'_>, object: &Summary) -> Result {
        let category = object.identity.category;
        match &object.details {
            Details::None => {}
            Details::Pinned(bytes) => fields!(out, Pinned = bytes),
            Details::Region(memory) => region(out, memory, category.is(Trait::Keys))?,
            Details::Last(event) if category.is(Trait::Connection) => {
                cm_event(out, Field::State, *event)?
            }
            Details::Last(state) => fields!(out, State = qp_state_name(state.kind)),
        }
        flag(out, Field::Reclaimed, object.reclaimed)?;
        self.program(out, object.program)
    }

    /// A whole line. The cgroup comes last, since a tracepoint's text may be cut.
    pub(super) fn reclaimed(&self, out: Out<'_>, object: &Summary) -> Result {
        out.write_str(object.identity.category.name())?;
        self.identity(out, &object.identity)?;
        fields!(out, Age = self.span(object.born, self.now));
        if let Details::Region(region) = &object.details {
            fields!(out, Pinned = Maybe(region.pinned));
        }
        match object.owner.process() {
            Some(_) => self.owner(out, &object.owner),
            None => Ok(()),
        }
    }

    pub(super) fn program(&self, out: Out<'_>, site: SiteId) -> Result {
        if site == SiteId::NONE {
            return Ok(());
        }
        fields!(out, ProgramStack = self.symbols.site(site).stack.0);
        self.site_field(out, Field::ProgramSite, site)
    }
}
