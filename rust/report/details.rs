// SPDX-License-Identifier: GPL-2.0

//! The fields that tell of an object's memory, state and program. Each writes a space first.

use super::fields::{
    Maybe,
    Out,
    Text, //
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
        object::Summary,
        symbols::SiteId,
        text::{
            Escaped,
            Escaping, //
        },
        Category, //
    },
    rdma::events::{
        access_names,
        async_event_name,
        attempt,
        cm_event_name,
        qp_state_name, //
    }, //
};
use core::fmt::Result;

fn region(out: Out<'_>, it: &Region, has_keys: bool) -> Result {
    let length = Maybe(Some(it.length).filter(|it| *it != 0));
    let (address, pinned) = (it.address, Maybe(it.pinned));
    write!(out, " address={address:#x} length={length} pinned={pinned}")?;
    match it.access.map(access_names) {
        Some(mut names) => {
            write!(out, " access={}", names.next().unwrap_or("none"))?;
            names.try_for_each(|it| write!(out, ",{it}"))?;
        }
        None => out.write_str(" access=-")?,
    }
    match has_keys {
        true => write!(out, " lkey={:#x} rkey={:#x}", it.lkey, it.rkey),
        false => Ok(()),
    }
}

fn cm_event(out: Out<'_>, key: &str, it: Notice) -> Result {
    write!(
        out,
        " {key}={} event_status={}",
        cm_event_name(it.kind),
        it.number
    )
}

/// The fields of a `fail`, `state` or `event` in history.
pub(super) fn notice(out: Out<'_>, category: Category, op: Op, it: Notice) -> Result {
    let errno = it.number;
    match (op, it.kind, category) {
        (Op::Fail, attempt::CREATE, _) => write!(out, " what=create errno={errno}"),
        (Op::Fail, attempt::MODIFY, _) => write!(out, " what=modify errno={errno}"),
        (Op::Fail, attempt::DESTROY, _) => write!(out, " what=destroy errno={errno}"),
        (Op::Fail, state, _) => write!(
            out,
            " what=modify state={} errno={errno}",
            qp_state_name(state)
        ),
        (Op::State, state, _) => write!(out, " state={}", qp_state_name(state)),
        (_, _, Category::Cm) => cm_event(out, "type", it),
        (_, kind, _) if it.number == 0 => write!(out, " type={}", async_event_name(kind)),
        (_, kind, _) => write!(out, " type={} port={}", async_event_name(kind), it.number),
    }
}

impl Text<'_> {
    pub(super) fn details(&self, out: Out<'_>, object: &Summary) -> Result {
        match (&object.details, object.identity.category) {
            (Details::None, _) => {}
            (Details::Region(it), category) => region(out, it, category == Category::Mr)?,
            (Details::Last(it), Category::Cm) => cm_event(out, "state", *it)?,
            (Details::Last(it), _) => write!(out, " state={}", qp_state_name(it.kind))?,
        }
        if object.reclaimed {
            out.write_str(" reclaimed=1")?;
        }
        self.program(out, object.program)
    }

    /// A whole line. The cgroup comes last, since a tracepoint's text may be cut.
    pub(super) fn reclaimed(&self, out: Out<'_>, object: &Summary) -> Result {
        out.write_str(object.identity.category.name())?;
        self.identity(out, &object.identity)?;
        write!(out, " age={}", self.span(object.born, self.now))?;
        if let Details::Region(it) = &object.details {
            write!(out, " pinned={}", Maybe(it.pinned))?;
        }
        object.owner.process().map_or(Ok(()), |process| {
            write!(out, " owner={}", Escaped(process.comm.text()))?;
            self.process(out, process)
        })
    }

    pub(super) fn program(&self, out: Out<'_>, site: SiteId) -> Result {
        if site == SiteId::NONE {
            return Ok(());
        }
        let stack = self.symbols.site(site).stack;
        write!(out, " program_stack={} program_site=", stack.0)?;
        self.bare_site(&mut Escaping(out), site)
    }
}
