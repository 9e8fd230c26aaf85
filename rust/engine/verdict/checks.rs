// SPDX-License-Identifier: GPL-2.0

//! The verdicts that are reached when one object is destroyed, or cannot be.

use super::{
    finding::{
        Type,
        When, //
    },
    Checks, //
};
use crate::{
    engine::{
        base::{
            event::{
                Op,
                UNKNOWN, //
            },
            kinds::Category,
            mask::Mask,
            symbols::SiteId, //
        },
        ledger::object::{
            Balance,
            Count,
            Handle,
            Object, //
        }, //
    },
    os::platform::{
        Os,
        Platform, //
    }, //
};

/// Why a driver's count ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Zero,
    /// Its owner frees it, and expects zero.
    Destroy,
    /// Its owner frees it, whatever the count.
    Discard,
}

impl Checks<'_> {
    /// Reports the first sign that an object's count has gone wrong.
    #[cold]
    pub(crate) fn wrong_count(&self, subject: Handle, kind: Type, site: SiteId, refs: i32) {
        let is_news = self
            .ledger
            .index
            .lock(subject)
            .is_some_and(|(_, mut object)| {
                let is_news = !object.is(Object::FAULTED);
                object.set(Object::FAULTED, true);
                is_news
            });
        if is_news {
            self.file(kind, Some(subject), site, &|facts| {
                facts.refs = (refs != UNKNOWN).then_some(refs);
            });
        }
    }

    /// A destroy has been refused. `provoked` says that a process asked for it.
    pub(crate) fn refused(&self, subject: Handle, site: SiteId, refs: i32, provoked: bool) {
        if let Some((_, object)) = self.ledger.index.lock(subject) {
            self.ledger
                .record(&object, &Os::stamp(), Op::Busy, site, UNKNOWN);
        }
        if !self.repeat_refusal(subject, site, provoked) {
            self.file(Type::Busy, Some(subject), site, &|facts| {
                facts.refs = (refs != UNKNOWN).then_some(refs);
                facts.headline.provoked = provoked;
                if provoked {
                    Os::ancestors(&mut facts.ancestors);
                }
            });
        }
    }

    /// A kernel client is about to destroy an object. `usecnt` reads its true count.
    ///
    /// A process's objects are never checked: another of its threads may be half way through
    /// making a child that is counted and that we have not been shown yet.
    pub(crate) fn check_uses(
        &self,
        subject: Handle,
        site: SiteId,
        usecnt: impl FnOnce() -> i32,
    ) -> Option<()> {
        let (kind, refs) = {
            let graph = self.ledger.graph.lock();
            let slot = self.ledger.index.lock(subject)?.0;
            // A child is marked dying before its count drops, which cannot happen while we hold
            // the lock. So one that is not dying now is counted by this read.
            let refs = usecnt();
            let children = self.ledger.edges.children(&graph, slot);
            let object = slot.object.lock();
            let wrapped = match object.is(Object::POOLED) {
                true => 0,
                false => object.tallies.held(),
            };
            let trusted = self.ledger.balance(&object) == Balance::Exact
                && (wrapped == 0
                    || self
                        .ledger
                        .coverage
                        .covered_since(Mask::of(&[Category::Driver]), object.born));
            let is_pd = object.category == Category::Pd;

            let least = children.references.saturating_add(wrapped);
            let most = least.saturating_add(children.fading);
            let miscounted = trusted && !(least..=most).contains(&refs.into());
            // The core refuses to destroy the other kinds while they are in use.
            let kind = match is_pd && refs > 0 {
                true if children.references > 0 => Type::FreedInUse,
                true if trusted && wrapped > 0 && !miscounted => Type::Leak,
                _ if miscounted => Type::Miscount,
                _ => return None,
            };
            (kind, refs)
        };
        self.file(kind, Some(subject), site, &|facts| {
            facts.refs = Some(refs);
            facts.headline.when = (kind == Type::Leak).then_some(When::Destroy);
        });
        Some(())
    }

    /// A driver's count ends at `value`.
    pub(crate) fn end(&self, key: usize, site: SiteId, value: i32, ending: Ending) -> Option<()> {
        let (index, object) = self.ledger.lock(key)?;
        // Probes see the core's objects die.
        if !object.is_live() || !matches!(object.count, Count::Refcount | Count::Atomic) {
            return None;
        }
        let subject = Handle {
            index,
            serial: object.label.serial,
        };
        let checked = ending != Ending::Discard
            && !object.is(Object::FAULTED)
            && self.ledger.balance(&object) == Balance::Exact;
        let held = object.tallies.held();
        drop(object);

        if checked && held != i64::from(value) {
            self.wrong_count(subject, Type::Miscount, site, value);
        } else if checked && held > 0 {
            self.file(Type::Leak, Some(subject), site, &|facts| {
                facts.refs = Some(value);
                facts.headline.when = Some(When::Destroy);
            });
        }
        self.ledger.destroy(subject, Some(site));
        Some(())
    }
}
