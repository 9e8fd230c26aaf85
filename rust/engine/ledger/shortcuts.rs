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
            PackedStamp,
            SiteCount, //
        },
        symbols::SiteId, //
    },
    os::platform::{
        Comm,
        Os,
        Platform, //
    }, //
};

/// How a short cut finds the object and its tallies.
pub(crate) trait Way {
    const SEARCHES: bool;
}

pub(crate) struct Recall;
pub(crate) struct Search;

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
    /// Records an event on the object at `key`, if it is a usual one. Returns whether it was.
    #[inline(always)]
    pub(super) fn shortcut<C: Change>(
        &self,
        key: usize,
        event: SiteCount,
        mut token: Option<&mut Token>,
    ) -> bool {
        let (state, stamp) = Os::keep_cpu_and_stamp();
        // SAFETY: We keep the stamp's CPU until `share_cpu`, which gets what was returned for it.
        unsafe {
            let is_done =
                self.stamped_shortcut::<Recall, C>(key, event, token.as_deref_mut(), &stamp)
                    || self.searching_shortcut::<C>(key, event, token, stamp);
            Os::share_cpu(state);
            is_done
        }
    }

    /// # Safety
    ///
    /// As for `stamped_shortcut`.
    #[cold]
    #[inline(never)]
    unsafe fn searching_shortcut<C: Change>(
        &self,
        key: usize,
        event: SiteCount,
        token: Option<&mut Token>,
        stamp: PackedStamp<impl Fn() -> Comm>,
    ) -> bool {
        // SAFETY: The caller promises this.
        unsafe { self.stamped_shortcut::<Search, C>(key, event, token, &stamp) }
    }

    /// One way of `shortcut`, for a caller that has made the stamp itself.
    ///
    /// # Safety
    ///
    /// The caller has had the stamp's CPU to itself since the platform made the stamp.
    #[inline(always)]
    pub(crate) unsafe fn stamped_shortcut<W: Way, C: Change>(
        &self,
        key: usize,
        event: SiteCount,
        token: Option<&mut Token>,
        stamp: &PackedStamp<impl Fn() -> Comm>,
    ) -> bool {
        let own = match C::OP {
            Op::Get => get_key(event.site(), token.is_some()),
            _ if !(1..=i16::MAX.into()).contains(&event.value()) => return false,
            _ => Key::new(event.site(), Role::Put),
        };
        // SAFETY: The caller promises this.
        let found = unsafe {
            match W::SEARCHES {
                _ if Os::is_tracing() => None,
                true => self.search(stamp.cpu, key, own),
                false => self.recall(stamp.cpu, key, own),
            }
        };
        let Some(mut found) = found else {
            return false;
        };
        if C::OP == Op::Get {
            found.own_mut().take(stamp, event.value(), 1);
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
        stamp: &PackedStamp<impl Fn() -> Comm>,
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
        stamp: &PackedStamp<impl Fn() -> Comm>,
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
