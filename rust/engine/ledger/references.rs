// SPDX-License-Identifier: GPL-2.0

//! Gets and puts of every kind: the first of a call path, those that need a search for their partner, and
//! those that cannot be right. shortcuts.rs takes the usual ones before they get here.

use super::{
    object::{
        Balance,
        Count,
        Handle,
        Object, //
    },
    shortcuts::{
        Get,
        Put, //
    },
    tally::{
        Key,
        Role,
        Tally, //
    },
    Ledger, //
};
use crate::{
    engine::base::{
        drops::Reason,
        event::{
            Op,
            SiteCount,
            UNKNOWN, //
        },
        kinds::{
            Category,
            Trait, //
        },
        mask::Mask,
        symbols::{
            Path,
            Site,
            SiteId, //
        }, //
    },
    os::platform::{
        Alone,
        Os,
        Platform, //
    }, //
};

/// What a driver keeps from a get to its put.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Token {
    serial: u64,
    get: u32,
    /// Zero until it is spent.
    put: u32,
}

impl Token {
    #[inline(always)]
    pub(crate) fn new(serial: u64, get: SiteId) -> Self {
        Self {
            serial,
            get: get.0,
            put: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn site(&self) -> SiteId {
        SiteId(self.get)
    }

    fn is_spent(&self) -> bool {
        self.serial != 0 && self.put != 0
    }

    /// Whether it stands for a reference that is out on the object with this `serial`.
    #[inline(always)]
    pub(super) fn is_out_on(&self, serial: u64) -> bool {
        self.serial == serial && self.put == 0
    }

    #[inline(always)]
    pub(super) fn spend(&mut self, put: SiteId) {
        self.put = put.0;
    }
}

#[inline(always)]
pub(super) fn get_key(site: SiteId, has_token: bool) -> Key {
    Key::new(site, if has_token { Role::TokenGet } else { Role::Get })
}

/// An event that cannot be right.
#[derive(Clone, Copy)]
pub(crate) enum Fault {
    OverPut,
    UseAfterDestroy,
}

/// What became of a get or a put.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Recorded,
    /// Nothing is known at that address, or only something that has died.
    UnknownObject,
    /// It is recorded, and has to be reported.
    Fault(Fault, Handle),
}

impl Ledger {
    #[inline(never)]
    pub(crate) fn record_get(
        &self,
        key: usize,
        site: SiteId,
        before: i32,
        mut token: Option<&mut Token>,
    ) -> Outcome {
        let (event, lent) = (SiteCount::new(site, before), token.as_deref_mut());
        match Alone::for_shortcut(|alone| self.either_way::<Get>(alone, key, event, lent)) {
            true => Outcome::Recorded,
            false => self.unusual_get(key, get_key(site, token.is_some()), before, token),
        }
    }

    #[inline(never)]
    pub(crate) fn record_put(
        &self,
        key: usize,
        site: SiteId,
        before: i32,
        mut token: Option<&mut Token>,
    ) -> Outcome {
        let (event, lent) = (SiteCount::new(site, before), token.as_deref_mut());
        match Alone::for_shortcut(|alone| self.either_way::<Put>(alone, key, event, lent)) {
            true => Outcome::Recorded,
            false => self.unusual_put(key, site, before, token),
        }
    }

    #[cold]
    #[inline(never)]
    fn unusual_get(
        &self,
        key: usize,
        get: Key,
        before: i32,
        mut token: Option<&mut Token>,
    ) -> Outcome {
        if let Some(token) = &mut token {
            **token = Token::default();
        }
        self.unusual(key, |handle, object| {
            let outcome = match object.is(Object::DEAD) {
                false => Outcome::Recorded,
                true if self.is_same_object(object, get, before) => {
                    Outcome::Fault(Fault::UseAfterDestroy, handle)
                }
                true => return Outcome::UnknownObject,
            };
            let get = self.count_get(object, get, before);
            if let Some(token) = token {
                *token = Token::new(object.label.serial, get.site());
            }
            outcome
        })
    }

    /// Counts a get on a locked object. Returns the tally that it was counted in.
    pub(super) fn count_get(&self, object: &mut Object, get: Key, before: i32) -> Key {
        let (stamp, get) = (Os::stamp(), self.fit(object, get));
        if let Some(tally) = self.tally(object, get) {
            tally.get(&stamp, before, 1);
        }
        // We never see a netdev's puts, and nearly every get has one.
        if object.category.is(Trait::PutsUnseen) {
            self.note_pair(object, get, None);
        }
        object.last_get = get;
        self.record(object, &stamp, Op::Get, get.site(), before);
        get
    }

    #[cold]
    #[inline(never)]
    fn unusual_put(
        &self,
        key: usize,
        site: SiteId,
        before: i32,
        token: Option<&mut Token>,
    ) -> Outcome {
        self.unusual(key, |handle, object| {
            let is_own = |token: &&mut Token| token.serial == object.label.serial;
            let is_others = object.is(Object::DEAD)
                && !token.as_ref().is_some_and(is_own)
                && !self.is_same_object(object, Key::new(site, Role::Put), before);
            match is_others {
                true => Outcome::UnknownObject,
                false if self.count_put(object, site, before, token) => Outcome::Recorded,
                false => Outcome::Fault(Fault::OverPut, handle),
            }
        })
    }

    /// Counts a put on a locked object. Returns false if the put is one too many.
    pub(super) fn count_put(
        &self,
        object: &mut Object,
        site: SiteId,
        before: i32,
        token: Option<&mut Token>,
    ) -> bool {
        let put = self.fit(object, Key::new(site, Role::Put));
        let own = token
            .as_ref()
            .filter(|token| token.serial == object.label.serial);
        let dead = object.is(Object::DEAD);
        let spent = token.as_ref().is_some_and(|token| token.is_spent());
        let get = match own {
            _ if dead || spent => None,
            Some(token) => Some(Key::new(token.site(), Role::TokenGet)),
            None if token.is_some() => None,
            None => self.choose_get(object, put.site()),
        };
        let get = get.filter(|get| object.tallies.release(*get));

        let stamp = Os::stamp();
        if let Some(tally) = self.tally(object, put) {
            // A token names the partner even if it is spent, so that blame need not infer one.
            let named = token
                .as_ref()
                .map(|token| Key::new(token.site(), Role::TokenGet));
            tally.put(&stamp, before, get.or(named).unwrap_or(Key::NONE));
        }
        get.inspect(|get| self.note_pair(object, *get, Some(site)));
        if token.is_none() {
            self.find_rivals(object, put);
        }
        if let Some(token) = token {
            token.spend(site);
        }
        self.record(object, &stamp, Op::Put, site, before);

        // Only a driver promises that we see every get. For the rest, the count must prove it.
        let unpaired = get.is_none()
            && object.category == Category::Driver
            && !object.is(Object::MIXED)
            && self.balance(object) == Balance::Exact;
        !(dead || spent || unpaired || is_exhausted(before))
    }

    /// Records the put that an object's own destruction makes of the reference that it was born with.
    pub(crate) fn put_first(&self, key: usize, site: SiteId, before: i32) {
        self.unusual(key, |_, object| {
            let is_found = object.is(Object::FOUND);
            let first = Key::new(if is_found { SiteId::NONE } else { object.site }, Role::Get);
            // An earlier put may have been taken for it.
            if !object.tallies.release(first) {
                if let Some(other) = self.choose_get(object, site) {
                    object.tallies.release(other);
                }
            }
            let stamp = Os::stamp();
            if let Some(tally) = self.tally(object, Key::new(site, Role::Put)) {
                tally.put(&stamp, before, first);
            }
            self.record(object, &stamp, Op::Put, site, before);
            Outcome::Recorded
        });
    }

    /// `key`, or its plain site if the object has no room for another call path.
    fn fit(&self, object: &mut Object, key: Key) -> Key {
        if object.tallies.find(key).is_some() || !object.tallies.is_crowded() {
            return key;
        }
        let plain = key.at(self.symbols.plain(key.site()));
        if plain != key {
            self.coverage.drops.count(Mask::NONE, Reason::Callers);
        }
        plain
    }

    fn note_pair(&self, object: &Object, get: Key, put: Option<SiteId>) {
        let (symbols, site) = (&self.symbols, get.site());
        let stack = object.stack_of(site, &symbols.site(site));
        if !symbols.is_noted(stack) {
            let path = |put| symbols.path(put, symbols.site(put).stack);
            symbols.note_balanced(site, stack, &put.map_or_else(Path::default, path));
        }
    }

    /// Applies `event` to the object at `key`, live or dead.
    #[inline(always)]
    fn unusual(&self, key: usize, event: impl FnOnce(Handle, &mut Object) -> Outcome) -> Outcome {
        let Some((index, mut object)) = self.lock(key) else {
            return Outcome::UnknownObject;
        };
        if object.count == Count::Tracked {
            // The count has wrappers too, or has been freed. In either case the caller knows better.
            let tracked = object.handle(index);
            drop(object);
            self.drop_tracked(tracked);
            return Outcome::UnknownObject;
        }
        self.index.promote(key);
        let block = object.tallies.block();
        let outcome = event(object.handle(index), &mut object);
        if object.tallies.block() == block {
            // SAFETY: An event ends no object, and moves tallies only to a larger block. So memos still hold.
            unsafe { object.keep_version() };
        }
        outcome
    }

    /// Whether an event at a dead object's address is on that object, not on a successor whose
    /// birth is not wrapped.
    fn is_same_object(&self, object: &Object, event: Key, before: i32) -> bool {
        // Zero is an ordinary place for an atomic count to rise from.
        let impossible = is_exhausted(before)
            && (!event.is_get() || self.symbols.site(event.site()).is(Site::REFCOUNT));
        let plain = |key: Key| key.at(self.symbols.plain(key.site()));
        let would_see_birth = !object.is(Object::FOUND)
            && self
                .coverage
                .covered_since(Mask::of(&[Category::Driver]), object.died)
            && object
                .tallies
                .iter()
                .any(|tally| plain(tally.key) == plain(event));
        impossible || would_see_birth
    }

    /// The tally for `key`. If there is no room for it, the object's balance is lost.
    #[inline(always)]
    pub(crate) fn tally<'a>(&self, object: &'a mut Object, key: Key) -> Option<&'a mut Tally> {
        let known = object.tallies.locate(key).map(|(place, _)| place);
        let place = known.or_else(|| self.add_tally(object, key))?;
        object.tallies.at(place)
    }

    #[inline(never)]
    fn add_tally(&self, object: &mut Object, key: Key) -> Option<usize> {
        let place = object.tallies.add(key, &self.tallies);
        if place.is_none() {
            self.coverage.drops.count(object.category, Reason::SitePool);
            object.set(Object::PARTIAL, true);
        }
        place
    }

    /// Says that we will not learn all that happens to the object at `key`.
    pub(crate) fn lose_track(&self, key: usize, reason: Reason) {
        let category = self.lock(key).map_or(Category::Driver, |(_, mut object)| {
            object.set(Object::PARTIAL, true);
            object.category
        });
        self.coverage.drops.count(category, reason);
    }

    /// Says that the gets and puts of the CQ at `key` are shares of it, not its `usecnt`.
    pub(crate) fn set_pooled(&self, key: usize) {
        if let Some((_, mut object)) = self.lock(key) {
            object.set(Object::POOLED, true);
        }
    }
}

/// Whether a put found nothing left to drop.
#[inline(always)]
fn is_exhausted(before: i32) -> bool {
    before <= 0 && before != UNKNOWN
}
