// SPDX-License-Identifier: GPL-2.0

//! Knows a call path again by comparing words of the stack with those of the paths seen before.
//!
//! A return address fixes where the next one lies. So a walk can be written down as a *route*: a list
//! of moves, each with the address that it found. If the same moves find the same addresses on another
//! day, then a walk would find them too, and the route has the answer that was worked out from them.
//!
//! Routes that start alike share their start. Say that `submit` and `retry` both call `hold`:
//!
//! ```text
//! (question, hold+9)      ─►  read 24: submit+80,  read 72: worker+33,  end: path 6
//! (that first leg, retry+41) ─►                    read 56: timer+18,   end: path 8
//! ```
//!
//! A hash table leads to the start of a route, and from a *leg* that finds another address than it expects
//! to the rest of the other route. So it costs one more lookup for each place where paths part, however
//! many paths part there.
//!
//! Readers take no lock. Legs are only ever added, and do not change once the table leads to them. To forget
//! the routes is to empty the table. Their legs are used again only after [`Routes::recycle`].

use super::cursor::{
    Cursor,
    Move, //
};
use crate::{
    engine::base::lock::Lock,
    os::platform::{
        Array,
        Boxed,
        Frame,
        LockClass,
        NoMemory, //
    }, //
};
#[cfg(not(loom))]
use core::{
    cell::Cell,
    sync::atomic, //
};
#[cfg(loom)]
use loom::{
    cell::Cell,
    sync::atomic, //
};

use atomic::{
    AtomicBool,
    AtomicPtr,
    AtomicU32,
    Ordering::{
        Acquire,
        Relaxed,
        Release, //
    }, //
};
use core::ptr::from_ref;

const TABLE_BITS: u32 = if cfg!(loom) { 3 } else { 13 };
const TABLE_LEN: u32 = 1 << TABLE_BITS;

/// `find_quickly` looks at no more places for a key, so that it needs no loop for that.
const QUICK_TRIES: u32 = 2;

/// Half of the table stays empty, so that a search is short and always ends.
const ROUTES_MAX: usize = TABLE_LEN as usize / 2;

/// A path with four callers takes at most six legs, and a whole stack about fifteen.
const LEGS: usize = ROUTES_MAX * 8;

/// A frame takes one leg, or more where tracers or our own thunks stand in the way.
const ROUTE_LEGS: usize = 32;

/// After so many events have found no room for their routes, it pays to start again.
const REFUSALS_MAX: u32 = 1 << 20;

/// What is wanted of a stack. The same addresses have another answer for another question. It is even.
#[derive(Clone, Copy)]
pub(crate) struct Question(pub(crate) u32);

/// A move, and the low half of the address that it should find. All code is in the same 4 GiB.
///
/// The last leg of a route has [`Move::END`] and the answer. Before the first leg is the route's key.
#[derive(Clone, Copy)]
struct Leg {
    next: u32,
    address: u32,
}

impl Leg {
    const VACANT: Self = Self {
        next: Move::END.0,
        address: 0,
    };

    /// The key of the routes that start at `address`.
    #[inline(always)]
    fn start(question: Question, address: usize) -> Self {
        Self {
            next: question.0,
            address: address as u32,
        }
    }

    /// The key of the routes that find `address` where `leg` expects another. It is no start, being odd.
    #[inline(always)]
    fn fork(leg: *const Cell<Self>, address: usize) -> Self {
        Self::start(Question(leg as u32 | 1), address)
    }
}

/// A place in the hash table. It points to the key of a route.
type Place = AtomicPtr<Cell<Leg>>;

/// The moves of one walk.
pub(crate) struct Route {
    start: usize,
    legs: [Leg; ROUTE_LEGS],
    /// It is more than there are legs if the walk cannot be repeated from them.
    len: usize,
}

impl Route {
    pub(crate) fn new(from: &Frame) -> Self {
        Self {
            start: from.ip,
            legs: [Leg::VACANT; ROUTE_LEGS],
            len: 0,
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, next: Move, address: usize) {
        if let Some(leg) = self.legs.get_mut(self.len) {
            (leg.next, leg.address) = (next.0, address as u32);
        }
        self.len = self.len.saturating_add(1);
    }

    /// Says that the kernel's unwinder had to do the walk.
    pub(super) fn spoil(&mut self) {
        self.len = usize::MAX;
    }
}

/// Taken before a route's answer is worked out. It is void once the routes have been forgotten.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ticket(u32);

/// How much has been handed out since the last recycling.
#[derive(Default)]
struct Used {
    legs: usize,
    routes: usize,
}

/// What changes when a route is added, on a cache line that no match reads.
#[repr(align(64))]
struct Writer {
    used: Lock<Used>,
    /// How many times the routes have been forgotten. It changes under the lock.
    era: AtomicU32,
    /// No route can be added. It changes under the lock.
    is_closed: AtomicBool,
    /// Some of the legs are those of forgotten routes.
    has_waste: AtomicBool,
    refusals: AtomicU32,
}

/// # Invariants
///
/// `table` has `TABLE_LEN` places, of which at most half are not vacant. Each points into `legs`: to
/// the first leg, which is always [`Leg::VACANT`], or to a key. A key is followed by legs that have valid
/// moves, of which the last has [`Move::END`]. Only legs beyond those that are used are written, under the lock.
pub(crate) struct Routes {
    table: Array<Place>,
    legs: Array<Cell<Leg>>,
    writer: Boxed<Writer>,
}

// SAFETY: By the type invariant, no leg is written while a reader can reach it.
unsafe impl Sync for Routes {}

impl Routes {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        let legs = Array::new(LEGS, || Cell::new(Leg::VACANT))?;
        let writer = || {
            Ok(Writer {
                used: Lock::new(LockClass::Leaf, Used::default()),
                era: AtomicU32::new(0),
                is_closed: AtomicBool::new(false),
                has_waste: AtomicBool::new(false),
                refusals: AtomicU32::new(0),
            })
        };
        // INVARIANT: Every place is vacant.
        Ok(Self {
            table: Array::new(TABLE_LEN as usize, || {
                AtomicPtr::new(legs.as_ptr().cast_mut())
            })?,
            legs,
            writer: Boxed::new(writer)?,
        })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.table.bytes().saturating_add(self.legs.bytes())
    }

    /// The leg that has `key`. Otherwise the vacant place for it, unless so many `tries` did not get there.
    #[inline(always)]
    fn search(&self, key: Leg, tries: u32) -> Result<*const Cell<Leg>, Option<&Place>> {
        let hash = (key.next ^ key.address).wrapping_mul(0x9e37_79b9) >> (u32::BITS - TABLE_BITS);
        for attempt in 0..tries {
            let index = hash.wrapping_add(attempt) % TABLE_LEN;
            // SAFETY: By the type invariant it is in bounds.
            let place = unsafe { self.table.get_unchecked(index as usize) };
            let leg = place.load(Acquire).cast_const();
            // SAFETY: By the type invariant it points into `legs`.
            let found = unsafe { &*leg }.get();
            if found.address == key.address && found.next == key.next {
                return Ok(leg);
            } else if found.next == Leg::VACANT.next {
                return Err(Some(place));
            }
        }
        Err(None)
    }

    /// The answer, if the route is known and needs no call to follow. Otherwise ask `find`.
    #[inline(always)]
    pub(crate) fn find_quickly(&self, question: Question, from: &Frame) -> Option<u32> {
        self.follow(
            Leg::start(question, from.ip),
            Cursor::near(from),
            QUICK_TRIES,
        )
    }

    /// The answer, if the route is known.
    #[inline(never)]
    pub(crate) fn find(&self, question: Question, from: &Frame) -> Option<u32> {
        self.follow(
            Leg::start(question, from.ip),
            Cursor::whole(from)?,
            TABLE_LEN,
        )
    }

    #[inline(always)]
    fn follow(&self, start: Leg, mut cursor: Cursor<'_>, tries: u32) -> Option<u32> {
        let mut last = self.search(start, tries).ok()?;
        loop {
            // SAFETY: `last` is a key, or a leg that is not the end.
            let (place, address) = unsafe { Self::pass_plain_legs(last, &mut cursor) };
            // SAFETY: It is a leg of the same route.
            let leg = unsafe { &*place }.get();
            let address = match address {
                Some(address) => address,
                None if Move(leg.next) == Move::END => return Some(leg.address),
                None => match cursor.leap(Move(leg.next))? {
                    address if address as u32 == leg.address => {
                        last = place;
                        continue;
                    }
                    address => address,
                },
            };
            last = self.search(Leg::fork(place, address), tries).ok()?;
        }
    }

    /// Returns the first leg after `last` that finds another address than it expects, and that address. Or
    /// else it returns the first leg that is not a plain read.
    ///
    /// # Safety
    ///
    /// `last` is the key of a route, or one of its legs other than the end.
    #[inline(always)]
    unsafe fn pass_plain_legs(
        mut last: *const Cell<Leg>,
        cursor: &mut Cursor<'_>,
    ) -> (*const Cell<Leg>, Option<usize>) {
        /// The compiler unrolls the inner loop. A path with four callers is done in one round.
        const UNROLLED: usize = 4;
        loop {
            for index in 0..UNROLLED {
                let place = last.wrapping_add(index).wrapping_add(1);
                // SAFETY: The leg before it is not the end, which `read` refuses. So by the type
                // invariant this one is in the route too.
                let leg = unsafe { &*place }.get();
                match cursor.read(Move(leg.next)) {
                    Some(address) if address as u32 == leg.address => {}
                    other => return (place, other),
                }
            }
            last = last.wrapping_add(UNROLLED);
        }
    }

    pub(crate) fn ticket(&self) -> Ticket {
        Ticket(self.writer.era.load(Acquire))
    }

    /// Remembers the answer for a route, if there is room.
    pub(crate) fn add(&self, ticket: Ticket, question: Question, route: &Route, answer: u32) {
        let (writer, Some(legs)) = (&*self.writer, route.legs.get(..route.len)) else {
            return;
        };
        if writer.is_closed.load(Relaxed) {
            if writer.refusals.load(Relaxed) < REFUSALS_MAX {
                writer.refusals.fetch_add(1, Relaxed);
            }
            return;
        }
        let mut used = writer.used.lock();
        if writer.era.load(Relaxed) != ticket.0 || writer.is_closed.load(Relaxed) {
            return;
        }
        let Some((vacancy, key, rest)) = self.part(Leg::start(question, route.start), legs) else {
            return;
        };
        let end = Leg {
            address: answer,
            ..Leg::VACANT
        };
        // The first leg stays vacant.
        let first = used.legs.saturating_add(1);
        let last = first.saturating_add(rest.len()).saturating_add(1);
        let room = self.legs.get(first..=last);
        let Some(room) = room.filter(|_| used.routes < ROUTES_MAX) else {
            return writer.is_closed.store(true, Relaxed);
        };
        for (to, from) in room.iter().zip([key].iter().chain(rest).chain(&[end])) {
            to.set(*from);
        }
        (used.legs, used.routes) = (last, used.routes.saturating_add(1));
        // INVARIANT: The route is whole, and we have counted it.
        vacancy.store(from_ref(room).cast::<Cell<Leg>>().cast_mut(), Release);
    }

    /// Where `legs` part from the known routes: the vacant place in the table, the key for it, and the legs
    /// that follow. `None` if they never do, because another CPU has just added them.
    fn part<'a>(&self, mut key: Leg, legs: &'a [Leg]) -> Option<(&Place, Leg, &'a [Leg])> {
        let mut ours = legs.iter();
        loop {
            let mut place = match self.search(key, TABLE_LEN) {
                Ok(place) => place,
                Err(vacancy) => return Some((vacancy?, key, ours.as_slice())),
            };
            key = loop {
                place = place.wrapping_add(1);
                // SAFETY: It follows a key, or a leg with the same move as one of ours, which is
                // not the end. So by the type invariant it is in the route.
                let known = unsafe { &*place }.get();
                let leg = ours.next().filter(|leg| leg.next == known.next)?;
                if leg.address != known.address {
                    break Leg::fork(place, leg.address as usize);
                }
            };
        }
    }

    /// Call it after anything has changed that an answer depends on.
    pub(crate) fn forget(&self) {
        let writer = &self.writer;
        {
            let used = writer.used.lock();
            writer.era.fetch_add(1, Release);
            writer.has_waste.store(used.routes != 0, Relaxed);
        }
        for place in self.table.iter() {
            place.store(self.legs.as_ptr().cast_mut(), Relaxed);
        }
    }

    /// Whether there is no room left, and recycling would help.
    pub(crate) fn wants_recycling(&self) -> bool {
        let writer = &self.writer;
        writer.is_closed.load(Relaxed)
            && (writer.has_waste.load(Relaxed) || writer.refusals.load(Relaxed) >= REFUSALS_MAX)
    }

    /// Forgets the routes, and makes their room free.
    ///
    /// # Safety
    ///
    /// `wait` returns only when each call of `find` or `find_quickly` that began before it has ended. No
    /// other recycling runs meanwhile.
    pub(crate) unsafe fn recycle(&self, wait: impl FnOnce()) {
        let writer = &self.writer;
        {
            let _used = writer.used.lock();
            writer.is_closed.store(true, Relaxed);
        }
        self.forget();
        wait();
        // INVARIANT: The table is empty, and no reader is left on any leg.
        let mut used = writer.used.lock();
        *used = Used::default();
        writer.has_waste.store(false, Relaxed);
        writer.refusals.store(0, Relaxed);
        writer.is_closed.store(false, Relaxed);
    }
}
