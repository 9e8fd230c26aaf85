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
    references::{
        get_key,
        Token, //
    },
    tally::{
        Key,
        Role,
        Tally, //
    },
    Ledger, //
};
use crate::{
    engine::base::event::{
        Op,
        PackedStamp,
        SiteCount, //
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
    let tally = match W::SEARCHES {
        true => found.find_partner(get),
        false => found.known_partner(get),
    };
    tally.is_some_and(Tally::release)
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
    /// The caller has had the stamp's CPU to itself since it made the stamp.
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
        let (label, category) = (found.object().label, found.object().category);
        if C::OP == Op::Get {
            found.own_mut().take(stamp, event.value(), 1);
            found.set_last_get(own);
            if let Some(token) = token {
                *token = Token::new(label.serial, event.site());
            }
        } else {
            let partner = match token {
                Some(token) => Self::spend::<W>(&mut found, event, token),
                None => self.release_likeliest::<W>(&mut found, event),
            };
            let Some(partner) = partner else {
                return false;
            };
            found.own_mut().vote(stamp, event.value() as i16, partner);
        }
        let barrier = self.history.barrier(category);
        found.unlock().write(stamp, &label, C::OP, event, barrier);
        true
    }

    /// Takes back the reference that a `token` stands for. Returns the partner that the put votes for.
    #[inline(always)]
    fn spend<W: Way>(found: &mut Found<'_>, event: SiteCount, token: &mut Token) -> Option<Key> {
        let partner = found.own().partner();
        // A token settles the pairing, so it is enough that the usual partner is some token's get.
        let is_usual = token.is_out_on(found.object().label.serial)
            && partner.is(Role::TokenGet)
            && release::<W>(found, Key::new(token.site(), Role::TokenGet));
        is_usual.then(|| {
            token.spend(event.site());
            partner
        })
    }

    /// Takes back a reference for a put without a token. Returns its partner, which can be `Key::NONE`.
    #[inline(always)]
    fn release_likeliest<W: Way>(&self, found: &mut Found<'_>, event: SiteCount) -> Option<Key> {
        let (object, put) = (found.object(), found.own());
        let (partner, rivals) = (put.partner(), put.rivals());
        let get = if partner == object.last_get && partner.is(Role::Get) {
            partner
        } else if put.is_seldom_paired() && object.count == Count::Open {
            // Its gets have long been inline ones, as on every packet of rxe.
            return Some(Key::NONE);
        } else if W::SEARCHES {
            self.likeliest_rival(object, event.site(), partner, rivals)?
        } else {
            // If no other rival has a reference out, `likeliest_rival` would take the usual partner.
            let mut others = object.tallies.holders_at(found.other_rivals(rivals));
            (rivals != 0 && others.next().is_none()).then_some(partner)?
        };
        release::<W>(found, get).then_some(get)
    }
}
