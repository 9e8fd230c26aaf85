// SPDX-License-Identifier: GPL-2.0

//! The overwrite ring of one category on one CPU.
//!
//! It has one writer at a time, which never waits. Readers copy it, and then discard whatever the
//! writer may have overwritten meanwhile.

use super::{
    event::{
        action,
        Op,
        Record,
        Words,
        PAIRED,
        TEXT,
        TEXT_BYTES, //
    },
    platform::Ticks,
    storage::{
        Array,
        NoMemory, //
    },
};
#[cfg(not(loom))]
use core::sync::atomic;
#[cfg(loom)]
use loom::sync::atomic;

use atomic::{
    fence, AtomicU32, AtomicU64,
    Ordering::{
        Acquire,
        Relaxed,
        Release, //
    },
};

pub(super) const SLOT_BYTES: usize = core::mem::size_of::<Words>();

#[derive(Default)]
#[repr(align(64))]
struct Slot(Words<AtomicU64>);

#[repr(align(64))]
pub(crate) struct Ring {
    /// A power of two of them. The one at `head` is being written, so one fewer can be read.
    slots: Array<Slot>,
    /// How many slots have been written, counted from `origin`.
    head: AtomicU64,
    /// How many events have been taken, counted from `origin`.
    events: AtomicU64,
    origin: u64,
    /// The actions in the newest two slots. Only the writer uses them.
    newest: AtomicU32,
    second: AtomicU32,
}

/// A reader's copy of a ring.
pub(super) struct Copy {
    slots: Array<Words>,
    /// The slots before this one were never used, or were overwritten while we copied.
    first: usize,
    /// The `seq` that follows the last slot's events.
    pub(super) end: u64,
    pub(super) origin: u64,
}

impl Copy {
    pub(super) fn slots(&self) -> &[Words] {
        self.slots.get(self.first..).unwrap_or(&[])
    }
}

impl Ring {
    pub(crate) fn new(slots: usize, origin: u64) -> Result<Self, NoMemory> {
        Ok(Self {
            slots: Array::new(slots, Slot::default)?,
            head: AtomicU64::new(origin),
            events: AtomicU64::new(origin),
            origin,
            newest: AtomicU32::new(0),
            second: AtomicU32::new(0),
        })
    }

    #[inline(always)]
    fn slot(&self, position: u64) -> Option<&Words<AtomicU64>> {
        let index = position as usize & self.slots.len().wrapping_sub(1);
        self.slots.get(index).map(|slot| &slot.0)
    }

    #[inline(always)]
    fn append(&self, words: Words) {
        let head = self.head.load(Relaxed);
        let Some(slot) = self.slot(head) else {
            return;
        };
        // A reader that sees any of these stores must also see the `head` that disowned the slot.
        fence(Release);
        slot.seq.store(words.seq, Relaxed);
        slot.what.store(words.what, Relaxed);
        for (to, from) in slot.body.iter().zip(words.body) {
            to.store(from, Relaxed);
        }
        self.head.store(head.wrapping_add(1), Release);
    }

    /// Records an event. It is not folded into a line that began by the time in `barrier`.
    #[inline(always)]
    pub(crate) fn push(&self, record: &Record, barrier: impl FnOnce() -> Ticks) {
        let this = action(record.op, record.site);
        let (newest, second) = (self.newest.load(Relaxed), self.second.load(Relaxed));
        let seq = self.events.load(Relaxed);
        let may_fold = matches!(record.op, Op::Get | Op::Put) && (this == newest || this == second);
        if !(may_fold && self.fold(record, seq, barrier).is_some()) {
            self.append(record.encode(seq));
            self.second.store(newest, Relaxed);
            self.newest.store(this, Relaxed);
        }
        self.events.store(seq.wrapping_add(1), Release);
    }

    /// Extends the newest line with `record`, if that is the event which it expects.
    #[inline(always)]
    fn fold(&self, record: &Record, seq: u64, barrier: impl FnOnce() -> Ticks) -> Option<()> {
        let head = self.head.load(Relaxed);
        let same_actor = |slot: &&Words<AtomicU64>| slot.body[2].load(Relaxed) == record.who();
        let newest = self.slot(head.wrapping_sub(1)).filter(same_actor)?;
        let what = newest.what.load(Relaxed);
        let this = action(record.op, record.site);

        let (first, repeated) = if what as u32 == this {
            (newest, newest)
        } else {
            let get = self.slot(head.wrapping_sub(2)).filter(same_actor)?;
            let so_far = seq.wrapping_sub(get.seq.load(Relaxed));
            let is_pair = what & PAIRED != 0 || (so_far == 2 && Self::is_put(what));
            let (op, expected) = match so_far % 2 {
                0 => (Op::Get, get),
                _ => (Op::Put, newest),
            };
            let fits = record.op == op && (expected.what.load(Relaxed) & !PAIRED) as u32 == this;
            (is_pair && fits).then_some((get, expected))?
        };
        if first.body[0].load(Relaxed) <= barrier() {
            return None;
        }
        if !core::ptr::eq(first, newest) {
            newest.what.store(what | PAIRED, Relaxed);
        }
        repeated.body[1].store(record.stamp.time, Relaxed);
        Some(())
    }

    #[inline(always)]
    fn is_put(what: u64) -> bool {
        (what as u32 ^ action(Op::Put, Default::default())) >> super::symbols::SITE_BITS == 0
    }

    /// Records a message. Its text goes first, so that a reader never sees it without.
    pub(crate) fn push_message(&self, record: &Record, text: &[u8]) {
        for piece in text.chunks(TEXT_BYTES) {
            let mut body = [0; 6];
            for (word, bytes) in body.iter_mut().zip(piece.chunks(8)) {
                *word = bytes.iter().rfold(0, |word, it| word << 8 | u64::from(*it));
            }
            self.append(Words {
                seq: self.events.load(Relaxed),
                what: TEXT,
                body,
            });
        }
        self.push(record, || 0);
    }

    pub(crate) fn events(&self) -> u64 {
        self.events.load(Relaxed).wrapping_sub(self.origin)
    }

    /// May sleep.
    pub(super) fn copy(&self) -> Result<Copy, NoMemory> {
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
            if let Some(from) = self.slot(start.wrapping_add(offset as u64)) {
                to.seq = from.seq.load(Relaxed);
                to.what = from.what.load(Relaxed);
                for (to, from) in to.body.iter_mut().zip(&from.body) {
                    *to = from.load(Relaxed);
                }
            }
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
