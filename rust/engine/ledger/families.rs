// SPDX-License-Identifier: GPL-2.0

//! The probed instructions of tracked modules, and the families that they form.
//!
//! A *point* is one instruction that changes a `refcount_t`. Compiled code does not say what type of object
//! the count is in. But points that meet on one count must be for one type, so they are joined in a
//! *family*. A family stands for its type: it has the budget, and the record that says whether its counts
//! can be trusted.

use crate::{
    engine::base::{
        lock::Lock,
        named::named_enum,
        storage::{
            FreeList,
            Link,
            MaskedArray,
            Table, //
        },
        symbols::Name,
        total, //
    },
    os::platform::{
        LockClass,
        NoMemory,
        Os,
        Platform, //
    }, //
};
use core::sync::atomic::{
    AtomicBool,
    AtomicI32,
    AtomicU32,
    AtomicU64,
    AtomicU8,
    AtomicUsize,
    Ordering::Relaxed, //
};

/// No host's RDMA modules come near to so many.
const POINTS: u32 = 1 << 16;

/// A family under a budget may fire so often at once, and so often in each second after that.
pub(crate) const BURST: i32 = 10_000;
pub(crate) const PER_SECOND: i32 = 1000;

/// A family is trusted while it has this many good lives for each mismatch.
const LIVES_PER_MISMATCH: u32 = 8;

/// How many locks the counts share.
const STRIPES: usize = 64;

named_enum! {
    /// Whether a family is followed, or why it has been dropped.
    Standing {
        Followed = "followed",
        /// It has used up its budget.
        Hot = "hot",
        /// Wrappers report its counts.
        Wrapped = "wrapped",
        /// The ledger was nearly full, and the RDMA stack's own objects come first.
        NoRoom = "no-room",
    }
}

/// The fields from `standing` on are those of its family, and count only in that family's root.
#[derive(Default)]
pub(crate) struct Point {
    /// Zero while it is free.
    address: AtomicUsize,
    /// Another point of its family that is nearer to the root, or zero. While it is free, the next free one.
    parent: Link,
    module: Link,
    standing: AtomicU8,
    has_budget: AtomicBool,
    has_put: AtomicBool,
    credit: AtomicI32,
    events: AtomicU64,
    /// How many of its counts have ended at zero.
    lives: AtomicU32,
    /// How often a count has had another value than the events that we saw had left.
    mismatches: AtomicU32,
}

fn add(counter: &AtomicU32, more: u32) {
    let _ = counter.fetch_update(Relaxed, Relaxed, |count| count.checked_add(more));
}

impl Point {
    pub(crate) fn address(&self) -> usize {
        self.address.load(Relaxed)
    }

    pub(crate) fn module(&self) -> Name {
        Name(self.module.get())
    }

    pub(crate) fn standing(&self) -> Standing {
        Standing::from_number(self.standing.load(Relaxed).into()).unwrap_or(Standing::Followed)
    }

    pub(crate) fn events(&self) -> u64 {
        self.events.load(Relaxed)
    }

    pub(crate) fn lives(&self) -> u32 {
        self.lives.load(Relaxed)
    }

    pub(crate) fn mismatches(&self) -> u32 {
        self.mismatches.load(Relaxed)
    }

    /// Whether any of the family's points has dropped a reference.
    pub(crate) fn has_put(&self) -> bool {
        self.has_put.load(Relaxed)
    }

    /// False if code that we do not probe seems to change the family's counts too.
    pub(crate) fn is_trusted(&self) -> bool {
        self.standing() == Standing::Followed
            && self.mismatches() <= self.lives() / LIVES_PER_MISMATCH
    }

    pub(super) fn count_life(&self) {
        add(&self.lives, 1);
    }

    pub(super) fn count_mismatch(&self) {
        add(&self.mismatches, 1);
    }
}

/// A lock on a cache line of its own.
#[repr(align(64))]
pub(super) struct Stripe(pub(super) Lock<()>);

impl Default for Stripe {
    fn default() -> Self {
        Self(Lock::new(LockClass::Counts, ()))
    }
}

pub(crate) struct Families {
    points: Table<Point>,
    /// It guards the joining of families too.
    free: Lock<FreeList<Point>>,
    /// A family has been dropped, and still has its probes.
    has_dropped: AtomicBool,
    /// The name of the module that is getting its probes, if any.
    arming: Link,
    stripes: MaskedArray<Stripe>,
}

impl Families {
    pub(super) fn new() -> Result<Self, NoMemory> {
        Ok(Self {
            points: Table::new(POINTS)?,
            free: Lock::new(LockClass::Leaf, FreeList::new(1, |point| &point.parent)),
            has_dropped: AtomicBool::new(false),
            arming: Link::default(),
            stripes: MaskedArray::new(STRIPES)?,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        total([self.points.bytes(), self.stripes.bytes()])
    }

    /// The lock that the count at `key` is changed and recorded under.
    pub(super) fn stripe(&self, key: usize) -> &Stripe {
        self.stripes
            .at((key as u64).wrapping_mul(0x61c8_8646_80b5_83eb) >> 32)
    }

    /// Makes a point that is a family by itself, and returns its number. The caller keeps the name of its
    /// `module` from being collected. May sleep.
    pub(crate) fn add(
        &self,
        address: usize,
        module: Name,
        has_budget: bool,
    ) -> Result<u32, NoMemory> {
        let wanted = self.free.lock().wanted();
        self.points.grow_to(wanted)?;
        let (number, point) = self.free.lock().take(&self.points).ok_or(NoMemory)?;
        point.parent.set(0);
        point.module.set(module.0);
        point.standing.store(Standing::Followed as u8, Relaxed);
        point.has_budget.store(has_budget, Relaxed);
        point.has_put.store(false, Relaxed);
        point.credit.store(BURST, Relaxed);
        point.events.store(0, Relaxed);
        point.lives.store(0, Relaxed);
        point.mismatches.store(0, Relaxed);
        point.address.store(address, Relaxed);
        Ok(number)
    }

    /// Runs `arm`, which gives a module its probes one by one, and ignores that module's events meanwhile.
    /// Otherwise each change by an instruction that has no probe yet would be a mismatch. Only one
    /// thread calls this at a time.
    pub(crate) fn arming<R>(&self, module: Name, arm: impl FnOnce() -> R) -> R {
        self.arming.set(module.0);
        let result = arm();
        self.arming.set(Name::NONE.0);
        result
    }

    /// The family of a point, if its events are to be recorded now.
    pub(super) fn recording(&self, point: u32) -> Option<&Point> {
        let (_, root) = self.root(point)?;
        (root.standing() == Standing::Followed && root.module().0 != self.arming.get())
            .then_some(root)
    }

    /// The points that are in use, with their numbers.
    fn points(&self) -> impl DoubleEndedIterator<Item = (u32, &Point)> {
        let high = self.free.lock().high();
        let points = (1..=high).filter_map(|number| Some((number, self.points.get(number)?)));
        points.filter(|(_, point)| point.address() != 0)
    }

    /// The root of each family that has had an event, with its number.
    pub(crate) fn active(&self) -> impl Iterator<Item = (u32, &Point)> {
        self.points()
            .filter(|(_, point)| point.parent.get() == 0 && point.events() != 0)
    }

    /// Frees the points of a module. None has a probe any more, and no live count has met one.
    pub(crate) fn remove(&self, module: Name) {
        // They are then used again in the same order, so a family gets the same root and name each time.
        for (number, point) in self
            .points()
            .rev()
            .filter(|(_, point)| point.module() == module)
        {
            point.address.store(0, Relaxed);
            self.free.lock().give(number, point);
        }
    }

    /// The root of the family of the point with this `number`, and the number of that root.
    pub(crate) fn root(&self, mut number: u32) -> Option<(u32, &Point)> {
        loop {
            let point = self.points.get(number)?;
            match point.parent.get() {
                // A parent has a lower number, so this ends.
                parent if parent != 0 && parent < number => number = parent,
                _ => return Some((number, point)),
            }
        }
    }

    /// These two points have met on one count. A family stays within its module, which can leave alone.
    #[cold]
    pub(super) fn join(&self, one: u32, other: u32) {
        let _joining = self.free.lock();
        let (Some(one), Some(other)) = (self.root(one), self.root(other)) else {
            return;
        };
        let ((number, root), (_, joined)) = if one.0 < other.0 {
            (one, other)
        } else {
            (other, one)
        };
        if one.0 == other.0 || root.module() != joined.module() {
            return;
        }
        joined.parent.set(number);
        root.events.fetch_add(joined.events(), Relaxed);
        root.credit.fetch_min(joined.credit.load(Relaxed), Relaxed);
        root.has_put.fetch_or(joined.has_put(), Relaxed);
        add(&root.lives, joined.lives());
        add(&root.mismatches, joined.mismatches());
        if root.standing().max(joined.standing()) != Standing::Followed {
            self.drop_family(root, root.standing().max(joined.standing()));
        }
    }

    /// Stops following a family for good. A worker takes its probes away.
    #[cold]
    pub(crate) fn drop_family(&self, root: &Point, why: Standing) {
        root.standing.store(why as u8, Relaxed);
        self.has_dropped.store(true, Relaxed);
        Os::request_refill();
    }

    /// Whether a family has been dropped since this was last asked.
    pub(crate) fn take_dropped(&self) -> bool {
        self.has_dropped.swap(false, Relaxed)
    }

    pub(crate) fn is_followed(&self, point: u32) -> bool {
        self.root(point)
            .is_some_and(|(_, root)| root.standing() == Standing::Followed)
    }

    /// Counts one event of a family, and charges it to the family's budget.
    pub(super) fn charge(&self, root: &Point, is_put: bool) {
        root.events.fetch_add(1, Relaxed);
        if is_put && !root.has_put() {
            root.has_put.store(true, Relaxed);
        }
        if root.has_budget.load(Relaxed) && root.credit.fetch_sub(1, Relaxed) <= 0 {
            self.drop_family(root, Standing::Hot);
        }
    }

    /// Gives each family so many more `events` to spend.
    pub(crate) fn earn(&self, events: i32) {
        for (_, root) in self.active() {
            let earn =
                |credit: i32| (credit < BURST).then(|| credit.saturating_add(events).min(BURST));
            let _ = root.credit.fetch_update(Relaxed, Relaxed, earn);
        }
    }
}
