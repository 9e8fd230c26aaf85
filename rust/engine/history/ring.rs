// SPDX-License-Identifier: GPL-2.0

//! The overwrite ring of one category on one CPU.
//!
//! It has one writer at a time, which never waits. Readers copy it, and then discard whatever the
//! writer may have overwritten meanwhile.

use super::reserve::Reserve;
use crate::{
    engine::base::{
        event::{
            Label,
            Op,
            Record,
            SiteCount,
            Words,
            PAIRED,
            TEXT,
            TEXT_BYTES, //
        },
        storage::MaskedArray,
        symbols::SITE_BITS, //
    },
    os::platform::{
        Array,
        Boxed,
        NoMemory,
        Stamp,
        Task,
        Ticks, //
    }, //
};
#[cfg(not(loom))]
use core::sync::atomic;
#[cfg(loom)]
use loom::sync::atomic;

use atomic::{
    fence,
    AtomicU32,
    AtomicU64,
    Ordering::{
        Acquire,
        Relaxed,
        Release, //
    }, //
};

pub(super) const SLOT_BYTES: usize = core::mem::size_of::<Slot>();

/// Which word of an event's body has its object's name.
const TITLE: usize = 3;

/// An event's action and its value: the two halves of [`Words::what`].
type What = (u32, u32);

/// [`Words`] in one cache line.
#[derive(Default)]
#[repr(C, align(64))]
struct Slot {
    /// The low bits of `seq`, above the id of the process.
    tag: AtomicU64,
    /// The two halves of `what`, which the writer has in two registers.
    action: AtomicU32,
    value: AtomicU32,
    body: [AtomicU64; 6],
}

#[inline(always)]
fn tag(process: u32, seq: u64) -> u64 {
    seq << Task::PID_BITS | u64::from(process)
}

/// How many events after `seq` the slot with this `tag` came. The tag has only the low bits of its own
/// number, so of all the numbers that end in those, this takes the nearest.
fn distance(tag: u64, seq: u64) -> i64 {
    tag.wrapping_sub(seq << Task::PID_BITS) as i64 >> Task::PID_BITS
}

#[repr(align(64))]
pub(crate) struct Ring {
    /// The one at `head` is being written, so one fewer can be read.
    slots: MaskedArray<Slot>,
    /// How many slots have been written, counted from `origin`.
    head: AtomicU64,
    /// How many events have been taken, counted from `origin`.
    events: AtomicU64,
    origin: u64,
    run: Run,
    reserve: Option<Boxed<Reserve>>,
}

/// What the writer remembers in order to fold. Nobody else looks at it.
#[derive(Default)]
struct Run {
    /// The actions in the newest slot, and in the one before.
    newest: AtomicU32,
    second: AtomicU32,
    /// While the newest line is a run: the action that extends it, and above it the one after that.
    expected: AtomicU64,
    /// The position of the slot for the expected action, and its XOR with that for the next.
    target: AtomicU64,
    flip: AtomicU64,
    began: AtomicU64,
}

/// A reader's copy of a ring.
pub(crate) struct Copy {
    slots: Array<Words>,
    /// The slots before this one were never used, or were overwritten while we copied.
    first: usize,
    /// The `seq` that follows the last slot's events.
    pub(super) end: u64,
    pub(crate) origin: u64,
}

impl Copy {
    pub(crate) fn slots(&self) -> &[Words] {
        self.slots.get(self.first..).unwrap_or(&[])
    }
}

impl Ring {
    pub(crate) fn new(cpu: u32, slots: usize, origin: u64) -> Result<Self, NoMemory> {
        Ok(Self {
            slots: MaskedArray::near(Some(cpu), slots)?,
            head: AtomicU64::new(origin),
            events: AtomicU64::new(origin),
            origin,
            run: Run::default(),
            reserve: None,
        })
    }

    /// It keeps the last lines of each of `lanes` types, which the bits `type_mask` of a title tell.
    pub(super) fn with_reserve(
        mut self,
        cpu: u32,
        lanes: usize,
        type_mask: u64,
    ) -> Result<Self, NoMemory> {
        let reserve = || Reserve::new(cpu, self.slots.len(), self.origin, lanes, type_mask);
        self.reserve = Some(Boxed::new(reserve)?);
        Ok(self)
    }

    /// The rings of its reserve.
    pub(super) fn lanes(&self) -> impl Iterator<Item = &Self> + Clone {
        self.reserve.iter().flat_map(|it| it.lanes())
    }

    pub(super) fn bytes(&self) -> usize {
        let reserve = self.reserve.as_deref().map_or(0, Reserve::bytes);
        reserve.saturating_add(self.slots.bytes())
    }

    #[inline(always)]
    fn slot(&self, position: u64) -> &Slot {
        self.slots.at(position)
    }

    /// What each slot holds, in no order. One that is being written can come out garbled.
    pub(super) fn contents(&self) -> impl Iterator<Item = Words> + '_ {
        (0..self.slots.len() as u64).map(|it| self.read(it))
    }

    fn read(&self, position: u64) -> Words {
        let slot = self.slot(position);
        let (tag, events) = (slot.tag.load(Relaxed), self.events.load(Relaxed));
        Words {
            seq: events.wrapping_add_signed(distance(tag, events)),
            process: tag as u32 & ((1 << Task::PID_BITS) - 1),
            what: u64::from(slot.value.load(Relaxed)) << 32 | u64::from(slot.action.load(Relaxed)),
            body: slot.body.each_ref().map(|it| it.load(Relaxed)),
        }
    }

    /// For the writer: the title of the whole line that starts at `position`, and where it ends.
    pub(super) fn line_at(&self, position: u64) -> Option<(u64, u64)> {
        let at = |offset: usize| position.wrapping_add(offset as u64);
        let mut slots = (0..self.slots.len()).map(|it| (it, self.read(at(it))));
        let (texts, slot) = slots.find(|(_, it)| it.what & TEXT == 0)?;
        let is_whole = slot.what & PAIRED == 0 && slot.decode(0)?.pieces() == texts;
        let has_put = slots.next()?.1.what & PAIRED != 0;
        let end = at(texts).wrapping_add(if has_put { 2 } else { 1 });
        is_whole.then_some((slot.body[TITLE], end))
    }

    /// For the writer: the first slot from `start` on that is no event of the same type as the one at
    /// `position`. It gives up after `most` slots.
    pub(super) fn end_of_type(
        &self,
        position: u64,
        start: u64,
        most: usize,
        type_mask: u64,
    ) -> u64 {
        let title = self.slot(position).body[TITLE].load(Relaxed);
        let written = self.head.load(Relaxed).wrapping_sub(start);
        let slots = (0..written.min(most as u64)).map(|it| self.slot(start.wrapping_add(it)));
        let alike = slots.take_while(|slot| {
            (slot.body[TITLE].load(Relaxed) ^ title) & type_mask == 0
                && slot.action.load(Relaxed) & TEXT as u32 == 0
        });
        start.wrapping_add(alike.count() as u64)
    }

    /// Appends the slots of `other` from `position` up to `end`, which are one line.
    pub(super) fn copy_line(&self, other: &Self, mut position: u64, end: u64) {
        // A line's repeats are told by the next slot's `seq`, so a gap needs a slot of its own.
        let events = self.events.load(Relaxed);
        if other.read(position).seq != events {
            self.store(tag(0, events), TEXT, [0; 6]);
        }
        while position != end {
            let slot = other.read(position);
            self.store(tag(slot.process, slot.seq), slot.what, slot.body);
            position = position.wrapping_add(1);
        }
        self.events.store(other.read(end).seq, Release);
    }

    /// The reserve and a position, if a new slot with this `title` would overwrite a line there that the reserve
    /// may have to save.
    #[inline(always)]
    fn endangered(&self, head: u64, title: u64) -> Option<(&Reserve, u64)> {
        let (reserve, next) = (self.reserve.as_deref()?, head.wrapping_add(1));
        if (self.slot(next).body[TITLE].load(Relaxed) ^ title) & reserve.type_mask == 0 {
            return None;
        }
        let oldest = next.wrapping_sub(self.slots.len() as u64);
        (!reserve.has_passed(oldest)).then_some((reserve, oldest))
    }

    /// Lets the reserve save the line that the next slot will overwrite.
    #[inline(always)]
    fn make_room(&self, title: u64) {
        if let Some((reserve, oldest)) = self.endangered(self.head.load(Relaxed), title) {
            reserve.save(self, oldest);
        }
    }

    fn store(&self, tag: u64, what: u64, body: [u64; 6]) {
        let head = self.head.load(Relaxed);
        let slot = self.begin_slot(head, (what as u32, (what >> 32) as u32));
        slot.tag.store(tag, Relaxed);
        for (to, from) in slot.body.iter().zip(body) {
            to.store(from, Relaxed);
        }
        self.head.store(head.wrapping_add(1), Release);
    }

    /// The caller writes the rest of the slot at `head`, and then moves `head` on.
    #[inline(always)]
    fn begin_slot(&self, head: u64, (action, value): What) -> &Slot {
        let slot = self.slot(head);
        // A reader that sees any of the slot's stores must also see the `head` that disowned it.
        fence(Release);
        slot.action.store(action, Relaxed);
        slot.value.store(value, Relaxed);
        slot
    }

    /// Records an event. It is not folded into a line that began by the time in `barrier`.
    pub(crate) fn push(&self, record: &Record, barrier: impl FnOnce() -> Ticks) {
        let site_count = SiteCount::new(record.site, record.value);
        self.write(&record.stamp, &record.label, record.op, site_count, barrier);
    }

    /// As `push`, from the event's parts. All but the plainest case is left to a call that comes last, so that
    /// no register has to be saved for it.
    #[inline(always)]
    pub(crate) fn write(
        &self,
        stamp: &Stamp,
        label: &Label,
        op: Op,
        site_count: SiteCount,
        barrier: impl FnOnce() -> Ticks,
    ) {
        let (run, action) = (&self.run, site_count.action(op));
        let (what, newest) = (
            (action, site_count.value() as u32),
            run.newest.load(Relaxed),
        );
        let is_recent = match op {
            Op::Get => action == newest || action == run.second.load(Relaxed),
            Op::Put => action == newest,
            _ => false,
        };
        if is_recent && label.who(stamp.task) == self.newest_who() {
            return self.repeat(stamp, label, what, barrier());
        }
        let head = self.head.load(Relaxed);
        match self.endangered(head, label.title()) {
            None => self.add_line((head, newest), stamp, label, what),
            Some(_) => self.make_room_and_add(stamp, label, what),
        }
    }

    /// Records an event that is like a recent one.
    #[inline(never)]
    fn repeat(&self, stamp: &Stamp, label: &Label, what: What, barrier: Ticks) {
        match self.fold(what.0, stamp.time, barrier) {
            true => self.count_event(),
            false => self.make_room_and_add(stamp, label, what),
        }
    }

    #[inline(never)]
    fn make_room_and_add(&self, stamp: &Stamp, label: &Label, what: What) {
        self.make_room(label.title());
        let state = (self.head.load(Relaxed), self.run.newest.load(Relaxed));
        self.add_line(state, stamp, label, what);
    }

    /// `head` and `newest` are what the ring has now.
    #[inline(always)]
    fn add_line(&self, (head, newest): (u64, u32), stamp: &Stamp, label: &Label, what: What) {
        let run = &self.run;
        run.second.store(newest, Relaxed);
        run.newest.store(what.0, Relaxed);
        run.expected.store(0, Relaxed);
        let slot = self.begin_slot(head, what);
        let [time, until, who, title, comm @ ..] = &slot.body;
        title.store(label.title(), Relaxed);
        who.store(label.who(stamp.task), Relaxed);
        let now = stamp.time;
        time.store(now, Relaxed);
        until.store(now, Relaxed);
        for (to, from) in comm.iter().zip(stamp.comm.words()) {
            to.store(from, Relaxed);
        }
        let seq = self.events.load(Relaxed);
        slot.tag.store(tag(stamp.process, seq), Relaxed);
        self.head.store(head.wrapping_add(1), Release);
        self.count_event();
    }

    /// The object and the task in the newest slot.
    #[inline(always)]
    fn newest_who(&self) -> u64 {
        let newest = self.slot(self.head.load(Relaxed).wrapping_sub(1));
        newest.body[2].load(Relaxed)
    }

    /// Adds an event like a recent one to the newest line, if that is a run or can become one.
    #[inline(always)]
    fn fold(&self, action: u32, time: Ticks, barrier: Ticks) -> bool {
        let run = &self.run;
        let expected = run.expected.load(Relaxed);
        if action != expected as u32 || run.began.load(Relaxed) <= barrier {
            return self.begin_run(action, time, barrier);
        }
        let target = run.target.load(Relaxed);
        self.slot(target).body[1].store(time, Relaxed);
        run.target.store(target ^ run.flip.load(Relaxed), Relaxed);
        run.expected.store(expected.rotate_left(32), Relaxed);
        true
    }

    #[inline(always)]
    fn count_event(&self) {
        self.events
            .store(self.events.load(Relaxed).wrapping_add(1), Release);
    }

    /// Makes a run of the newest slot, or of the get and the put in the newest two, if `action`
    /// repeats it for the first time.
    #[cold]
    #[inline(never)]
    fn begin_run(&self, action: u32, time: Ticks, barrier: Ticks) -> bool {
        let (run, seq) = (&self.run, self.events.load(Relaxed));
        let newest = self.head.load(Relaxed).wrapping_sub(1);
        let last = self.slot(newest).action.load(Relaxed);
        let first = match last == action {
            true => newest,
            false => newest.wrapping_sub(1),
        };
        let slot = self.slot(first);
        let is_pair = || {
            last >> SITE_BITS == Op::Put as u32
                && slot.action.load(Relaxed) == action
                && slot.body[2].load(Relaxed) == self.newest_who()
                && distance(slot.tag.load(Relaxed), seq) == -2
        };
        let began = slot.body[0].load(Relaxed);
        if began <= barrier || !(first == newest || is_pair()) {
            return false;
        }
        if first != newest {
            self.slot(newest)
                .action
                .store(last | PAIRED as u32, Relaxed);
        }
        slot.body[1].store(time, Relaxed);
        run.expected
            .store(u64::from(action) << 32 | u64::from(last), Relaxed);
        run.target.store(newest, Relaxed);
        run.flip.store(newest ^ first, Relaxed);
        run.began.store(began, Relaxed);
        true
    }

    /// Records a message. Its text goes first, so that a reader never sees it without.
    pub(crate) fn push_message(&self, record: &Record, text: &[u8]) {
        for piece in text.chunks(TEXT_BYTES) {
            let mut body = [0; 6];
            for (word, bytes) in body.iter_mut().zip(piece.chunks(8)) {
                *word = bytes.iter().rfold(0, |word, it| word << 8 | u64::from(*it));
            }
            self.make_room(body[TITLE]);
            self.store(tag(0, self.events.load(Relaxed)), TEXT, body);
        }
        self.push(record, || 0);
    }

    pub(crate) fn events(&self) -> u64 {
        self.events.load(Relaxed).wrapping_sub(self.origin)
    }

    /// May sleep.
    pub(crate) fn copy(&self) -> Result<Copy, NoMemory> {
        let readable = self.slots.len().saturating_sub(1);
        let room = if self.events() == 0 { 0 } else { readable };
        // Allocating can take longer than a busy writer takes to lap the ring, so it comes first.
        let mut slots = Array::new(room, Words::default)?;

        let events = match room {
            0 => self.origin,
            _ => self.events.load(Acquire),
        };
        let head = self.head.load(Acquire);
        let start = head.wrapping_sub(room as u64);
        let unused = (room as u64).saturating_sub(head.wrapping_sub(self.origin)) as usize;
        // Newest first, away from the writer's way round.
        for (offset, to) in slots.iter_mut().enumerate().skip(unused).rev() {
            *to = self.read(start.wrapping_add(offset as u64));
        }
        fence(Acquire);
        let written = self.head.load(Relaxed).wrapping_sub(start);
        let first = unused.max(written.saturating_sub(readable as u64) as usize);

        // `events` lags `head` while a slot is being added.
        let end = match slots.get(first..).and_then(<[Words]>::last) {
            Some(last) if last.what & TEXT != 0 => last.seq,
            Some(last) if events.wrapping_sub(last.seq) as i64 <= 0 => last.seq.wrapping_add(1),
            _ => events,
        };
        Ok(Copy {
            slots,
            first,
            end,
            origin: self.origin,
        })
    }
}
