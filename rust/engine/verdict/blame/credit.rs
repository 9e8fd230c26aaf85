// SPDX-License-Identifier: GPL-2.0

//! Works out from totals which gets have been given back.
//!
//! Pairing as it happens is fooled by a leak that slips between a healthy get and its put: the put
//! takes the leak, and the healthy get is left holding. The totals are not fooled, because the
//! healthy gets and puts still add up. So each put's total is credited whole to the get that it
//! usually releases, and the running guess is trusted only for what that leaves over.

use crate::{
    engine::{
        base::symbols::{
            Name,
            SiteId, //
        },
        ledger::tally::{
            Key,
            Role, //
        }, //
    },
    os::platform::Ticks, //
};

/// The gets of one site or of one call path, or the puts of one call path.
#[derive(Clone, Copy, Default)]
pub(super) struct Entry {
    pub(super) key: Key,
    pub(super) module: Name,
    pub(super) function: Name,
    pub(super) tag: Name,
    pub(super) total: i64,
    pub(super) last: Ticks,
    /// How many gets the running guess has out.
    pub(super) held: i64,
    /// A put has released this get when no other could be meant.
    pub(super) is_sure: bool,
    /// For a put, the get that it is credited to.
    pub(super) partner: Key,
    /// For a put, the get whose path is nearest to its own, and the one that it was once seen to
    /// release when no other could be meant.
    pub(super) kin: Key,
    pub(super) hint: Key,
    /// This put is not moved to another get, or this get has such a put.
    pub(super) is_fixed: bool,
    /// This put ran so seldom that it may be the owner's.
    pub(super) is_single: bool,
    /// The result: how many of these gets are out, and whether that rests on the running guess.
    pub(super) left: i64,
    pub(super) is_guessed: bool,
}

impl Entry {
    fn is(&self, role: Role) -> bool {
        self.key.is(role)
    }

    pub(super) fn is_get(&self) -> bool {
        self.key.is_get()
    }

    /// Whether the code says that this put releases `get`.
    fn is_related(&self, get: &Self) -> bool {
        (self.function == get.function && self.function != Name::NONE) || self.kin == get.key
    }

    /// Whether more than a guess says so.
    fn is_vouched(&self, get: &Self) -> bool {
        self.is_related(get) || (self.hint == get.key && get.left >= 0)
    }

    /// Some put is credited to this get.
    fn is_credited(&self) -> bool {
        self.left < self.total
    }
}

pub(super) struct Credit<'a> {
    pub(super) entries: &'a mut [Entry],
    /// The site of the object's first reference.
    pub(super) birth: SiteId,
}

impl Credit<'_> {
    fn get(&mut self, key: Key) -> Option<&mut Entry> {
        let mut gets = self.entries.iter_mut().filter(|it| it.is(Role::Get));
        gets.find(|it| it.key == key)
    }

    /// The entry at `index`, if it is a put that can still be moved.
    fn put(&self, index: usize) -> Option<Entry> {
        self.entries
            .get(index)
            .filter(|it| it.is(Role::Put) && !it.is_fixed)
            .copied()
    }

    /// Credits each put to one get.
    pub(super) fn by_totals(&mut self) {
        for entry in self.entries.iter_mut() {
            entry.left = if entry.is(Role::Get) {
                entry.total
            } else {
                entry.held
            };
        }
        // The puts that leave no doubt go first, so that a stray one cannot dislodge them.
        for index in 0..self.entries.len() {
            self.fix(index, Entry::is_related);
        }
        for index in 0..self.entries.len() {
            self.fix(index, |put, get| put.total > 1 && put.total == get.left);
        }
        for index in 0..self.entries.len() {
            self.credit(index);
        }
        for exactly in [true, false] {
            for index in 0..self.entries.len() {
                self.recredit(index, exactly);
            }
        }
    }

    /// Lets the running guess decide where several gets share a put. It decides everything if the
    /// result adds up neither to its own sum nor to the one that is `expected`.
    pub(super) fn by_order(&mut self, expected: Option<i64>) {
        for index in 0..self.entries.len() {
            self.settle_the_rest(index);
        }
        for index in 0..self.entries.len() {
            self.share_out(index);
        }
        let sum = |of: fn(&Entry) -> i64| self.entries.iter().map(of).fold(0, i64::saturating_add);
        let left = sum(|it| it.left.max(0));
        if left != sum(|it| it.held) && Some(left) != expected {
            for entry in self.entries.iter_mut() {
                (entry.left, entry.is_guessed) = (entry.held, true);
            }
        }
    }

    /// Credits a put to its partner for good, if that has room and the two `belong` together.
    fn fix(&mut self, index: usize, belong: fn(&Entry, &Entry) -> bool) -> Option<()> {
        let put = self.put(index)?;
        let get = self.get(put.partner)?;
        if get.left < put.total || !belong(&put, get) {
            return None;
        }
        (get.left, get.is_fixed) = (get.left.saturating_sub(put.total), true);
        self.entries.get_mut(index)?.is_fixed = true;
        Some(())
    }

    /// Takes all of a put's total off its usual partner.
    fn credit(&mut self, index: usize) -> Option<()> {
        let put = self.put(index)?;
        let get = self.get(put.partner)?;
        get.left = get.left.saturating_sub(put.total);
        Some(())
    }

    /// Moves a put whose partner's totals do not add up to a get that it settles `exactly`; or
    /// else, from a partner that has too many puts, to one with room for it.
    ///
    /// Credit stays within a module and a tag, so this cannot make one of those look leaky.
    fn recredit(&mut self, index: usize, exactly: bool) -> Option<()> {
        let put = self.put(index)?;
        let old = *self.get(put.partner)?;
        let (puts, birth) = (put.total, self.birth);
        let restored = old.left.saturating_add(puts);
        let crowded = old.left < 0 && restored < old.total;
        if old.left == 0 || !(exactly || crowded) {
            return None;
        }
        let new = self
            .entries
            .iter_mut()
            .filter(|it| it.is(Role::Get) && it.key != put.partner && it.left != 0)
            .filter(|it| (it.module, it.tag) == (old.module, old.tag))
            .filter(|it| it.key.site() != birth)
            // A get that no put was ever paired with needs more than a coincidence.
            .filter(|it| it.held < it.total || (old.left > 0 && puts > 1))
            .filter(|it| match exactly {
                true => it.left == puts || (it.total == puts && !it.is_fixed),
                false => it.left >= puts,
            })
            .min_by_key(|it| it.left.abs_diff(puts))
            .filter(|_| !put.is_vouched(&old))?;
        new.left = new.left.saturating_sub(puts);
        self.entries.get_mut(index)?.partner = new.key;
        self.get(put.partner)?.left = restored;
        Some(())
    }

    /// Finds a put that has run exactly as often as all the gets that have no put of their own,
    /// as a loop that empties a list has, and gives it those.
    fn settle_the_rest(&mut self, index: usize) -> Option<()> {
        let put = self.put(index)?;
        let old = *self.get(put.partner).filter(|it| it.left < 0)?;
        let (birth, restored) = (self.birth, old.left.saturating_add(put.total));
        let is_rest = |it: &Entry| {
            let left = if it.key == old.key { restored } else { it.left };
            let is_peer = (it.module, it.tag) == (old.module, old.tag) && it.key.site() != birth;
            it.is(Role::Get) && is_peer && left == it.total
        };
        let rest = self.entries.iter().filter(|it| is_rest(it));
        if rest.fold(0, |sum, it| it.total.saturating_add(sum)) != put.total {
            return None;
        }
        for entry in self.entries.iter_mut() {
            match is_rest(entry) {
                true => entry.left = 0,
                false if entry.key == old.key => entry.left = restored,
                false => {}
            }
        }
        Some(())
    }

    /// A get that is credited with more puts than its total shares them with others. Believes the
    /// running guess for those, best attested first, until the excess is explained.
    fn share_out(&mut self, index: usize) -> Option<()> {
        loop {
            let sharer = *self.entries.get(index).filter(|it| it.is(Role::Get))?;
            let short = sharer.left < 0;
            // It is known to be released, and by no put of its own.
            let is_orphan = |it: &Entry| it.is_sure && !it.is_credited();
            let other = self
                .entries
                .iter_mut()
                .filter(|it| it.is(Role::Get) && it.left > it.held && it.tag == sharer.tag)
                .filter(|it| short || (is_orphan(it) && sharer.left < sharer.held))
                .max_by_key(|it| {
                    (
                        is_orphan(it),
                        !it.is_credited(),
                        it.left.saturating_sub(it.held),
                    )
                })?;
            let puts = other.left.saturating_sub(other.held);
            (other.left, other.is_guessed) = (other.held, true);
            let sharer = self.entries.get_mut(index)?;
            (sharer.left, sharer.is_guessed) = (sharer.left.saturating_add(puts), true);
            // The shared put could as well have been for any get that has no other.
            let tag = sharer.tag;
            for get in self.entries.iter_mut().filter(|it| it.is(Role::Get)) {
                get.is_guessed |= get.tag == tag && !get.is_credited();
            }
        }
    }

    /// Decides whether a put that was paired with a later get has dropped the first reference.
    /// That is likelier than not in two cases:
    ///
    /// - The put ran once, apart from that get. It is the owner's.
    /// - One function finds the object or else makes it, so the first reference is like any other,
    ///   and the oldest is the least likely to be the one that is left.
    pub(super) fn credit_owner(&mut self) -> Option<()> {
        let (birth, first) = (self.birth, Key::new(self.birth, Role::Get));
        let first = *self.get(first).filter(|it| it.left > 0)?;
        let (_, put, get) = self
            .entries
            .iter()
            .filter(|put| put.is(Role::Put) && put.tag == first.tag)
            .filter_map(|put| {
                let get = self.entries.iter().find(|it| it.key == put.partner)?;
                let rival = get.is(Role::Get) && get.key != first.key && get.tag == first.tag;
                // A client that drops its own module's reference is not the owner of another's object.
                let is_foreign = birth == SiteId::NONE || put.module != first.module;
                let is_owners = put.is_single && !(is_foreign && put.module == get.module);
                let fits = rival && (is_owners || is_lookup(&first, get));
                // If the running guess has given the first reference away, its hints are off too.
                let is_meant = put.is_related(get) || (first.held > 0 && put.is_vouched(get));
                (fits && !is_meant).then_some((put.last, put.key, get.key))
            })
            .max_by_key(|(time, ..)| *time)?;
        if let Some(put) = self
            .entries
            .iter_mut()
            .find(|it| it.key == put && it.total == 1)
        {
            put.partner = first.key;
        }
        self.get(first.key)?.left = first.left.saturating_sub(1);
        let get = self.get(get)?;
        (get.left, get.is_guessed) = (get.left.saturating_add(1), true);
        Some(())
    }
}

/// Whether `get` is in the function that made the object, and runs for later callers too.
pub(super) fn is_lookup(first: &Entry, get: &Entry) -> bool {
    get.function == first.function && get.function != Name::NONE && get.total > 1
}
