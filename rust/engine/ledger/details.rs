// SPDX-License-Identifier: GPL-2.0

//! What only some kinds of object have: memory, a QP's state, and a CM id's last event.

use super::{
    graph::Graph,
    object::{
        Object,
        Owner, //
    },
    Ledger, //
};
use crate::{
    engine::base::{
        drops::Reason,
        event::{
            Label,
            Notice,
            Op,
            Record,
            UNKNOWN, //
        },
        kinds::{
            Category,
            Trait, //
        },
        mask::Mask,
        shares::Tenant,
        storage::Link,
        symbols::{
            Name,
            SiteId, //
        }, //
    },
    os::platform::{
        Alone,
        Os,
        Platform, //
    }, //
};
use core::sync::atomic::{
    AtomicU64,
    Ordering::Relaxed, //
};

/// The memory that a process has registered as an MR, or as a vendor's object, which has no keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Region {
    pub(crate) address: u64,
    /// Zero if it is not known.
    pub(crate) length: u64,
    /// How many bytes it keeps in memory, in whole pages.
    pub(crate) pinned: Option<u64>,
    pub(crate) access: Option<u32>,
    pub(crate) lkey: u32,
    pub(crate) rkey: u32,
}

/// The key that history shows, since an event has room for only one: the rkey, or the lkey if the MR has
/// no rkey. Most providers make the two equal.
#[inline(always)]
fn shown_key(lkey: u32, rkey: u32) -> i32 {
    (if rkey == 0 { lkey } else { rkey }) as i32
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Details {
    #[default]
    None,
    Region(Region),
    /// A QP's state, or a CM id's last event.
    Last(Notice),
    /// How many bytes a umem keeps in memory.
    Pinned(u64),
}

/// A [`Region`] as the ledger's table stores it. The lock of its MR guards it. A field with all bits
/// set stands for `None`.
#[derive(Default)]
pub(super) struct RegionEntry {
    /// Its access flags, or the next free entry.
    pub(super) access: Link,
    words: [AtomicU64; 4],
}

impl RegionEntry {
    #[inline(always)]
    fn key(&self) -> i32 {
        let keys = self.words[3].load(Relaxed);
        shown_key(keys as u32, (keys >> 32) as u32)
    }

    #[inline(always)]
    fn load(&self) -> Region {
        let [address, length, pinned, keys] = self.words.each_ref().map(|it| it.load(Relaxed));
        Region {
            address,
            length,
            pinned: Some(pinned).filter(|it| *it != u64::MAX),
            access: Some(self.access.get()).filter(|it| *it != u32::MAX),
            lkey: keys as u32,
            rkey: (keys >> 32) as u32,
        }
    }

    #[inline(always)]
    fn store(&self, it: &Region) {
        let keys = u64::from(it.rkey) << 32 | u64::from(it.lkey);
        let words = [it.address, it.length, it.pinned.unwrap_or(u64::MAX), keys];
        for (to, from) in self.words.iter().zip(words) {
            to.store(from, Relaxed);
        }
        self.access.set(it.access.unwrap_or(u32::MAX));
    }
}

/// The details of a new object, as the object and its birth in history have them.
pub(super) struct Stored {
    word: Option<u32>,
    pub(super) shown: i32,
}

impl Stored {
    #[inline(always)]
    pub(super) fn give_to(&self, object: &mut Object) {
        if let Some(word) = self.word {
            object.set_details(word);
        }
    }
}

impl Ledger {
    #[inline(always)]
    fn region(&self, object: &Object) -> Option<&RegionEntry> {
        self.regions.get(object.region())
    }

    pub(super) fn details(&self, object: &Object) -> Details {
        let details = match object.category.is(Trait::State) {
            true => Notice::unpack(object.name_or_details as i32).map(Details::Last),
            false => self.region(object).map(|it| Details::Region(it.load())),
        };
        details.unwrap_or_default()
    }

    /// Adds an MR to the sums of its process, or with a `sign` of -1 takes it out of them.
    fn count_region(&self, object: &Object, region: &Region, sign: i32) {
        if let Owner::Process(index) = object.owner() {
            self.owners
                .get(index)
                .inspect(|it| it.count_pinned(region.pinned, sign));
        }
    }

    /// The same for the region that an object has, if any. The caller holds the graph lock.
    pub(super) fn count_in_pinned(&self, object: &Object, sign: i32) {
        if let Some(entry) = self.region(object) {
            self.count_region(object, &entry.load(), sign);
        }
    }

    /// Stores the details of a new object of this `category`, in the `spare` region if they need one.
    #[inline(always)]
    pub(super) fn add_details_to(
        &self,
        spare: Option<(u32, &RegionEntry)>,
        category: Category,
        new: &Details,
    ) -> Stored {
        let (mut word, mut shown) = (None, UNKNOWN);
        match new {
            Details::Region(region) if category.is(Trait::Memory) => {
                match spare {
                    Some((_, entry)) => entry.store(region),
                    None => self.coverage.drops.count(Mask::NONE, Reason::Details),
                }
                word = spare.map(|(index, _)| index);
                if category.is(Trait::Keys) {
                    shown = shown_key(region.lkey, region.rkey);
                }
            }
            Details::Last(notice) if category.is(Trait::State) => word = Some(notice.pack() as u32),
            _ => {}
        }
        Stored { word, shown }
    }

    /// The value of an object's death in history.
    #[inline(always)]
    pub(super) fn last_value(&self, object: &Object) -> i32 {
        let region = object
            .category
            .is(Trait::Keys)
            .then(|| self.regions.get(object.name_or_details));
        region.flatten().map_or(UNKNOWN, RegionEntry::key)
    }

    pub(super) fn free_details(&self, graph: &mut Graph, object: &Object) {
        if let Some(entry) = self.region(object) {
            graph.regions.give(object.region(), entry);
        }
    }

    /// The MR at `key` has been registered again in place.
    pub(crate) fn change_region(&self, key: usize, change: impl FnOnce(&mut Region)) -> Option<()> {
        let _graph = self.graph();
        let (_, object) = self.index.find(key)?;
        let entry = self.region(&object).filter(|_| object.is_live())?;
        let mut region = entry.load();
        self.count_region(&object, &region, -1);
        change(&mut region);
        self.count_region(&object, &region, 1);
        entry.store(&region);
        Some(())
    }

    /// Records a QP's state, if there is a QP at `key` and the state has changed.
    pub(crate) fn set_state(&self, key: usize, state: Notice, site: SiteId) {
        Alone::with(|alone| {
            let (_, mut qp) = self.index.find(key)?;
            let (category, value) = (qp.category, state.pack());
            let is_qp = category.is(Trait::State) && !category.is(Trait::Connection);
            (is_qp && core::mem::replace(&mut qp.name_or_details, value as u32) != value as u32)
                .then(|| self.record_quickly(category, &qp.label, alone, Op::State, site, value))
        });
    }

    /// Records a failure or an event of the object at `key`. Returns false if there is none.
    pub(crate) fn notify(&self, key: usize, op: Op, notice: Notice, site: SiteId) -> bool {
        Alone::with(|alone| {
            let Some((_, mut object)) = self.index.find(key) else {
                return false;
            };
            let (category, value) = (object.category, notice.pack());
            if op == Op::Event && category.is(Trait::Connection) {
                object.name_or_details = value as u32;
            }
            self.record_quickly(category, &object.label, alone, op, site, value);
            true
        })
    }

    /// Records a failure that has no object, such as a failed create.
    pub(crate) fn fail(
        &self,
        category: Category,
        dev: Name,
        tenant: Tenant,
        notice: Notice,
        site: SiteId,
    ) {
        if self.coverage.shown.has(category) {
            let mut label = Label::new(0, None, dev);
            label.set_tenant(tenant);
            Os::alone(|| {
                let record = Record {
                    stamp: Os::stamp(),
                    op: Op::Fail,
                    site,
                    label,
                    value: notice.pack(),
                };
                self.pass_on(category, &record);
            });
        }
    }
}
