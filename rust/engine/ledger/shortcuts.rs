// SPDX-License-Identifier: GPL-2.0

//! The usual get or put: one lock, one or two tallies, and a slot in a ring.
//!
//! It is usual if the object is live, has a tally for the call path already, and a put's partner is beyond
//! doubt. A short cut either records the event just as references.rs would, or changes nothing and says so.
//!
//! The code is written once, and compiled for two [`Way`]s. [`Recall`] makes no call and no search, so that
//! all it needs stays in registers. [`Search`] is tried next, and leaves the memo that `Recall` goes by.

use super::{
    memos::Found,
    object::Count,
    pairing::is_news_alone,
    references::{
        get_key,
        Token, //
    },
    tally::{
        Key,
        Role, //
    },
    Ledger, //
};
use crate::{
    engine::base::{
        event::{
            Op,
            SiteCount, //
        },
        symbols::SiteId,
        unwind::Question, //
    },
    os::platform::{
        Alone,
        Frame,
        Stamp, //
    }, //
};

/// How a short cut finds the object and its tallies.
pub(crate) trait Way {
    const SEARCHES: bool;
}

pub(crate) struct Recall;
struct Search;

impl Way for Recall {
    const SEARCHES: bool = false;
}

impl Way for Search {
    const SEARCHES: bool = true;
}

/// A get or a put.
pub(crate) trait Change {
    const OP: Op;
}

pub(crate) struct Get;
pub(crate) struct Put;

impl Change for Get {
    const OP: Op = Op::Get;
}

impl Change for Put {
    const OP: Op = Op::Put;
}

/// Takes back a reference of `get`. Returns false if none is out, or if the tally is not at hand.
#[inline(always)]
fn release<W: Way>(found: &mut Found<'_>, get: Key) -> bool {
    let is_at_hand = found.partner().key == get || W::SEARCHES && found.find_partner(get);
    is_at_hand && found.partner_mut().release()
}

impl Ledger {
    /// Records an event of `caller` on the object at `key`, if it is a usual one and a known route answers
    /// the `question` for its call path. Returns whether it has.
    #[inline(always)]
    pub(crate) fn usual<C: Change>(
        &self,
        alone: &Alone,
        (question, caller): (Question, &Frame),
        (key, before): (usize, i32),
        token: Option<&mut Token>,
    ) -> bool {
        // For a hook inside a wrapper the answer is no path. No object has a tally for it, so both ways fail.
        let Some(path) = self.symbols.routes.find_quickly(question, caller) else {
            return false;
        };
        let event = SiteCount::new(SiteId(path), before);
        // There are two copies, so that neither has to ask again whether there is a token.
        match token {
            None => self.either_way::<C>(alone, key, event, None),
            Some(token) => self.either_way::<C>(alone, key, event, Some(token)),
        }
    }

    /// The same for an event whose call path has been worked out.
    #[inline(always)]
    pub(super) fn either_way<C: Change>(
        &self,
        alone: &Alone,
        key: usize,
        event: SiteCount,
        mut token: Option<&mut Token>,
    ) -> bool {
        self.shortcut::<Recall, C>(alone, key, event, token.as_deref_mut())
            || self.searching::<C>(alone, key, (event.site(), event.value()), token)
    }

    /// It takes the event in two parts, so that the usual way need not pack them.
    #[cold]
    #[inline(never)]
    fn searching<C: Change>(
        &self,
        alone: &Alone,
        key: usize,
        (site, before): (SiteId, i32),
        token: Option<&mut Token>,
    ) -> bool {
        self.shortcut::<Search, C>(alone, key, SiteCount::new(site, before), token)
    }

    /// Tries one way.
    #[inline(always)]
    pub(crate) fn shortcut<W: Way, C: Change>(
        &self,
        stamp: &Alone,
        key: usize,
        event: SiteCount,
        token: Option<&mut Token>,
    ) -> bool {
        let own = match C::OP {
            Op::Get => get_key(event.site(), token.is_some()),
            _ if !(1..=i16::MAX.into()).contains(&event.value()) => return false,
            _ => Key::new(event.site(), Role::Put),
        };
        let found = match W::SEARCHES {
            true => self.search(stamp, key, own),
            false => self.recall(stamp, key, own),
        };
        let Some(mut found) = found else {
            return false;
        };
        if C::OP == Op::Get {
            found.own_mut().get(stamp, event.value(), 1);
            found.set_last_get(own);
            if let Some(token) = token {
                *token = Token::new(found.object().label.serial, event.site());
            }
        } else {
            let before = event.value() as i16;
            let is_done = match token {
                Some(token) => Self::put_token::<W>(&mut found, stamp, before, token, event.site()),
                None => self.put_likeliest::<W>(&mut found, stamp, before, event.site()),
            };
            if !is_done {
                return false;
            }
        }
        let object = found.object();
        let barrier = || self.history.barrier(object.category)();
        found
            .ring()
            .write(stamp, &object.label, C::OP, event, barrier);
        true
    }

    /// Counts a put at `site` of the reference that `token` stands for.
    #[inline(always)]
    fn put_token<W: Way>(
        found: &mut Found<'_>,
        stamp: &Stamp,
        before: i16,
        token: &mut Token,
        site: SiteId,
    ) -> bool {
        // A token settles the pairing, so it is enough that the usual partner is some token's get.
        let is_usual = token.is_out_on(found.object().label.serial)
            && found.own().partner().is(Role::TokenGet)
            && release::<W>(found, Key::new(token.site(), Role::TokenGet));
        if is_usual {
            token.spend(site);
            found.own_mut().confirm(stamp, before);
        }
        is_usual
    }

    /// Counts a put at `site` that has no token.
    #[inline(always)]
    fn put_likeliest<W: Way>(
        &self,
        found: &mut Found<'_>,
        stamp: &Stamp,
        before: i16,
        site: SiteId,
    ) -> bool {
        let (object, put) = (found.object(), found.own());
        let partner = put.partner();
        if partner == object.last_get && partner.is(Role::Get) {
            if !release::<W>(found, partner) {
                return false;
            }
            found.own_mut().confirm(stamp, before);
        } else if put.is_seldom_paired() && object.count == Count::Open {
            // Its gets have long been inline ones, as on every packet of rxe.
            found.own_mut().confirm(stamp, before);
        } else {
            let get = if W::SEARCHES {
                self.likeliest_rival(object, site, partner, put.rivals())
            } else {
                // If no other rival has a reference out, `likeliest_rival` would take the last partner.
                let last = found.partner();
                (found.is_partner_alone() && !is_news_alone(last, partner)).then_some(last.key)
            };
            let Some(get) = get.filter(|get| release::<W>(found, *get)) else {
                return false;
            };
            found.own_mut().vote(stamp, before, get);
        }
        true
    }
}
