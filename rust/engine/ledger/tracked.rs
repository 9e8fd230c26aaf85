// SPDX-License-Identifier: GPL-2.0

//! Follows a module's own counts from the instructions that change them.
//!
//! Nothing tells us when such a count is set up, since that is a plain store. So its *life* begins at its
//! first get or put, and ends when it reaches zero. The references that it had until then have no known
//! holder.
//!
//! Each event says what the count was before. If that is not what the last event left, other code has changed
//! the count, or the memory has another object now. That is a *mismatch*: the life is dropped, and a new
//! one begins. No finding rests on a count whose value does not match.

use super::{
    families::{
        Point,
        Standing, //
    },
    index::Slot,
    lifecycle::Birth,
    object::{
        Count,
        Handle,
        Identity,
        Object,
        Owner, //
    },
    tally::{
        Key,
        Role, //
    },
    Ledger, //
};
use crate::{
    engine::base::{
        kinds::Category,
        symbols::{
            Name,
            SiteId, //
        },
        unwind::hash, //
    },
    os::platform::{
        Buffer,
        Os,
        Platform, //
    }, //
};

/// A larger change is of bytes or the like, and not of references.
const STEP_MAX: u32 = 64;

/// What a probed instruction has done.
#[derive(Clone, Copy)]
pub(crate) struct Change {
    pub(crate) before: i32,
    pub(crate) after: i32,
}

/// One run of a probed instruction.
#[derive(Clone, Copy)]
pub(crate) struct Hit {
    pub(crate) point: u32,
    /// The address of the count.
    pub(crate) key: usize,
    pub(crate) path: SiteId,
}

/// What the ledger has at the address of a hit.
enum Meeting {
    /// Nothing, or only an earlier life.
    Nothing,
    /// A life that the hit is a part of, or an object that makes the hit needless.
    Settled,
    Mismatch(Handle),
    Device,
}

impl Object {
    /// For a live tracked count: the value that its events have left, and a point of its family.
    pub(crate) fn tracking(&self) -> Option<(i32, u32)> {
        (self.count == Count::Tracked && self.is_live())
            .then_some((self.died as i32, (self.died >> 32) as u32))
    }

    fn set_tracking(&mut self, value: i32, point: u32) {
        self.died = u64::from(point) << 32 | u64::from(value as u32);
    }
}

impl Ledger {
    /// Records a hit. `perform` makes the instruction's change, under a lock that keeps the changes of one
    /// count in their true order. If the count is a device's, the change is returned and not recorded.
    pub(crate) fn follow(
        &self,
        hit: &Hit,
        perform: impl FnOnce() -> Option<Change>,
    ) -> Option<Change> {
        let _in_order = self.families.stripe(hit.key).0.lock();
        // The event before this one may have joined the family to another, so it is looked up under the lock.
        let family = self.families.recording(hit.point)?;
        let change = perform().filter(|change| change.before != change.after)?;
        self.families.charge(family, change.after < change.before);
        match self.meet(hit, family, change) {
            Meeting::Settled => return None,
            Meeting::Device => return Some(change),
            Meeting::Mismatch(earlier) => self.end_mismatched(earlier),
            Meeting::Nothing => {}
        }
        if change.before.abs_diff(change.after) > STEP_MAX {
            family.count_mismatch();
        } else if change.before > 0 && self.begin_life(hit, family, change.before).is_some() {
            self.meet(hit, family, change);
        }
        None
    }

    /// Records the hit, if the ledger has the life that it belongs to.
    fn meet(&self, hit: &Hit, family: &Point, change: Change) -> Meeting {
        let Some((slot, mut object)) = self.index.find(hit.key) else {
            return Meeting::Nothing;
        };
        let (handle, is_small) = (
            object.handle(slot.index()),
            change.before.abs_diff(change.after) <= STEP_MAX,
        );
        let Some((value, first_point)) = object.tracking() else {
            match (object.count, object.is_live()) {
                // The kernel's warning follows, and makes the finding.
                (Count::Tracked, _) if (-1..=0).contains(&change.before) && is_small => {
                    self.count_change(&mut object, hit.path, change)
                }
                (_, false) => return Meeting::Nothing,
                _ if object.category == Category::Device => return Meeting::Device,
                _ => self.families.drop_family(family, Standing::Wrapped),
            }
            return Meeting::Settled;
        };
        if value != change.before || !is_small {
            return Meeting::Mismatch(handle);
        }
        if !self
            .families
            .root(first_point)
            .is_some_and(|(_, root)| core::ptr::eq(root, family))
        {
            self.families.join(first_point, hit.point);
        }
        self.count_change(&mut object, hit.path, change);
        object.set_tracking(change.after, first_point);
        if change.after <= 0 {
            for put in object.tallies.iter().filter(|tally| !tally.key.is_get()) {
                self.symbols
                    .note_good_life(put.key.site(), put.key.site() == hit.path);
            }
            drop(object);
            self.families
                .root(hit.point)
                .inspect(|(_, root)| root.count_life());
            self.destroy(handle, Some(hit.path));
        }
        Meeting::Settled
    }

    fn count_change(&self, object: &mut Object, path: SiteId, Change { before, after }: Change) {
        for value in before..after {
            self.count_get(object, Key::new(path, Role::Get), value);
        }
        for value in (after..before).rev() {
            self.count_put(object, path, value.saturating_add(1), None);
        }
    }

    /// What reports call the counts of a family, such as `refcount@cma_id_get`.
    fn family_name(&self, root: &Point) -> Name {
        // The seed keeps this apart from other uses of the address as a key.
        self.symbols
            .remembered_name(hash(usize::MAX, &[root.address()]), || {
                let function = self
                    .symbols
                    .site(self.site_at(root.address().wrapping_add(1)))
                    .stem;
                let (mut text, mut name) = ([0; 64], [0; 80]);
                let text = core::str::from_utf8(self.symbols.text(function, &mut text))
                    .unwrap_or_default();
                self.name(Buffer::format(&mut name, format_args!("refcount@{text}")).bytes())
            })
    }

    fn begin_life(&self, hit: &Hit, family: &Point, value: i32) -> Option<()> {
        // The nursery closes when the ledger is nearly full.
        if !self.nursery.is_open() {
            self.families.drop_family(family, Standing::NoRoom);
            return None;
        }
        let handle = self.create(Birth {
            key: hit.key,
            identity: Identity {
                name: self.family_name(family),
                ..Identity::of(Category::Driver)
            },
            owner: Owner::Module(family.module()),
            count: Count::Tracked,
            initial: value as u32,
            site: self.symbols.plain(hit.path),
            found: true,
            partial: value > 1,
            ..Birth::default()
        })?;
        let (_, mut object) = self
            .index
            .lock_alone(handle)
            .filter(|(_, object)| object.is_live())?;
        object.set_tracking(value, hit.point);
        Some(())
    }

    /// The family of a locked, live, tracked count.
    pub(crate) fn family_of(&self, object: &Object) -> Option<&Point> {
        Some(self.families.root(object.tracking()?.1)?.1)
    }

    fn end_mismatched(&self, count: Handle) {
        if let Some((_, object)) = self.index.lock(count) {
            self.family_of(&object)
                .inspect(|family| family.count_mismatch());
        }
        self.drop_tracked(count);
    }

    /// Takes a tracked count out of the hash table, and forgets it if it is live.
    #[cold]
    pub(super) fn drop_tracked(&self, count: Handle) {
        let graph = &mut *self.graph.lock();
        if let Some((slot, _locked)) = self.index.lock_alone(count) {
            self.index.remove(slot);
        }
        self.bury(graph, count, None);
    }

    /// The live tracked count at `key` and its value, if that is what its events have left. If it is not, the
    /// life is dropped. The caller holds no lock.
    pub(crate) fn verify(&self, key: usize) -> Option<(Handle, i32)> {
        let _unchanging = self.families.stripe(key).0.lock();
        let (index, object) = self.lock(key)?;
        let (handle, (value, _)) = (object.handle(index), object.tracking()?);
        drop(object);
        if Os::peek(key).map(i32::from_ne_bytes) != Some(value) {
            self.end_mismatched(handle);
            return None;
        }
        Some((handle, value))
    }

    /// Whether `slot` has a tracked count whose puts we may not see, such as a socket's, or that may have been
    /// freed. The caller holds no lock.
    pub(crate) fn is_doubtful_count(&self, slot: &Slot) -> bool {
        let is_sound = |(count, _)| {
            let family = self
                .index
                .lock(count)
                .and_then(|(_, object)| self.family_of(&object));
            family.is_some_and(|family| family.is_trusted() && family.has_put())
        };
        let is_tracked = slot.object.lock().tracking().is_some();
        is_tracked && !self.verify(slot.key()).is_some_and(is_sound)
    }

    /// The keys of the live tracked counts that are `wanted`. May sleep.
    pub(crate) fn tracked_keys<'a>(
        &'a self,
        wanted: impl Fn(&Object) -> bool + 'a,
    ) -> impl Iterator<Item = usize> + 'a {
        self.slots().filter_map(move |(_, slot)| {
            let object = slot.object.lock();
            (object.tracking().is_some() && wanted(&object)).then(|| slot.key())
        })
    }

    /// A count can be freed while it is above zero. This looks for such counts in so many slots after the one at
    /// `index`. Returns where to go on next time. May sleep.
    pub(crate) fn drop_stale_counts(&self, index: u32, slots: usize) -> u32 {
        let mut last = 0;
        for (index, slot) in self.slots_after(index).take(slots) {
            let is_tracked = slot.object.lock().tracking().is_some();
            is_tracked.then(|| self.verify(slot.key()));
            last = index;
        }
        last
    }
}
