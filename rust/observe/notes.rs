// SPDX-License-Identifier: GPL-2.0

//! What one hook has to tell another, within one system call.
//!
//! For example, an MR's access flags are seen when its memory is pinned, and the MR is born later.
//! The hook around the whole command opens a note for its thread, and closes it again.

use super::Observer;
use crate::{
    engine::{
        Mask,
        MaskedArray,
        Reason, //
    },
    os::{
        error::Result,
        task, //
    }, //
};
use core::sync::atomic::{
    AtomicU32,
    AtomicU8,
    AtomicUsize,
    Ordering::{
        Acquire,
        Relaxed,
        Release, //
    }, //
};

/// How many threads can have a note open, and how far from its first place each can lie.
const THREADS: usize = 1024;
const REACH: u32 = 16;

/// The two kinds of [`Note::Memory`], as a place stores them.
const PINNED: u8 = 1;
const UNPINNED: u8 = 2;

#[derive(Clone, Copy)]
pub(super) enum Note {
    Blank,
    /// The memory of the MR, or of the vendor's object, that is being made.
    Memory {
        address: usize,
        length: usize,
        access: u32,
        is_pinned: bool,
    },
    /// That memory is a device's.
    DeviceMemory,
    /// The QP that could not be modified, and what for. The hook that sees this opens the note.
    Refused {
        key: usize,
        attempt: u8,
    },
    /// The file of some CM ids is being closed.
    Closing,
}

/// Only its thread touches the rest of it.
#[derive(Default)]
#[repr(align(64))]
struct Place {
    /// Zero while it is free.
    thread: AtomicU32,
    /// Not zero if a thread whose first place this is has ever had to take another. Otherwise a thread with
    /// no note, as one that makes a QP, looks no further. Any thread can set it.
    displaced: AtomicU8,
    kind: AtomicU8,
    words: [AtomicUsize; 3],
    /// The key of the MR that the command has changed. Only a re-registration resets and reads it.
    changed: AtomicUsize,
}

impl Place {
    #[inline(always)]
    fn write(&self, note: Note) {
        let (kind, words): (u8, &[usize]) = match note {
            Note::Blank => (0, &[]),
            Note::Memory {
                address,
                length,
                access,
                is_pinned,
            } => (
                if is_pinned { PINNED } else { UNPINNED },
                &[address, length, access as usize],
            ),
            Note::DeviceMemory => (3, &[]),
            Note::Refused { key, attempt } => (4, &[key, attempt.into()]),
            Note::Closing => (5, &[]),
        };
        self.kind.store(kind, Relaxed);
        for (to, from) in self.words.iter().zip(words) {
            to.store(*from, Relaxed);
        }
    }

    #[inline(always)]
    fn read(&self) -> Note {
        let [first, second, third] = self.words.each_ref().map(|it| it.load(Relaxed));
        match self.kind.load(Relaxed) {
            kind @ (PINNED | UNPINNED) => Note::Memory {
                address: first,
                length: second,
                access: third as u32,
                is_pinned: kind == PINNED,
            },
            3 => Note::DeviceMemory,
            4 => Note::Refused {
                key: first,
                attempt: second as u8,
            },
            5 => Note::Closing,
            _ => Note::Blank,
        }
    }
}

pub(super) struct Notes(MaskedArray<Place>);

impl Notes {
    pub(super) fn new() -> Result<Self> {
        Ok(Self(MaskedArray::new(THREADS)?))
    }

    fn near(&self, thread: u32) -> impl Iterator<Item = &Place> {
        (0..REACH).map(move |step| self.0.at(thread.wrapping_add(step).into()))
    }

    #[inline(always)]
    fn own(&self) -> Option<&Place> {
        let thread = task::thread_id();
        let first = self.0.at(thread.into());
        match first.thread.load(Relaxed) == thread {
            true => Some(first),
            false => self.search(thread),
        }
    }

    #[inline(never)]
    fn search(&self, thread: u32) -> Option<&Place> {
        let is_far = self.0.at(thread.into()).displaced.load(Relaxed) != 0;
        let mut places = self.near(thread).take(if is_far { usize::MAX } else { 0 });
        places.find(|place| place.thread.load(Relaxed) == thread)
    }

    /// Replaces the running thread's note, if it has one open.
    #[inline(always)]
    pub(super) fn write(&self, note: Note) -> Option<()> {
        self.own().map(|place| place.write(note))
    }

    /// The memory in the running thread's note has been pinned.
    #[inline(always)]
    pub(super) fn mark_pinned(&self) -> Option<()> {
        let kind = &self.own()?.kind;
        (kind.load(Relaxed) == UNPINNED).then(|| kind.store(PINNED, Relaxed))
    }

    #[inline(always)]
    pub(super) fn read(&self) -> Note {
        match self.own() {
            Some(place) => place.read(),
            None => Note::Blank,
        }
    }

    /// Replaces the key that the running thread keeps beside its note, and returns the old one.
    pub(super) fn swap_changed(&self, key: Option<usize>) -> Option<usize> {
        let old = self.own()?.changed.swap(key.unwrap_or(0), Relaxed);
        (old != 0).then_some(old)
    }

    /// Takes the place of a thread that has ended with its note open, as it does if uverbs refuses a
    /// vendor's object before the provider is asked.
    #[cold]
    fn take_abandoned(&self, thread: u32) -> Option<&Place> {
        self.near(thread).find(|place| {
            let holder = place.thread.load(Relaxed);
            task::stamp_of(holder).is_none()
                && (place
                    .thread
                    .compare_exchange(holder, thread, Acquire, Relaxed))
                .is_ok()
        })
    }

    /// Closes the running thread's note, and returns what it said.
    #[inline(always)]
    pub(super) fn close(&self) -> Note {
        self.own().map_or(Note::Blank, |place| {
            let note = place.read();
            place.thread.store(0, Release);
            note
        })
    }
}

impl Observer {
    /// A note that was left open, because its hook went meanwhile, is used again.
    #[inline(always)]
    pub(super) fn open_note(&self, note: Note) {
        let thread = task::thread_id();
        let first = self.notes.0.at(thread.into());
        match first.thread.compare_exchange(0, thread, Acquire, Relaxed) {
            Ok(_) => first.write(note),
            Err(_) => self.open_elsewhere(thread, note),
        }
    }

    #[cold]
    #[inline(never)]
    fn open_elsewhere(&self, thread: u32, note: Note) {
        self.notes.0.at(thread.into()).displaced.store(1, Relaxed);
        let claim = |it: &&Place| {
            let earlier = it.thread.compare_exchange(0, thread, Acquire, Relaxed);
            earlier.is_ok() || earlier == Err(thread)
        };
        let place = self.notes.near(thread).find(claim);
        match place.or_else(|| self.notes.take_abandoned(thread)) {
            Some(place) => place.write(note),
            None => self
                .recorder
                .coverage
                .drops
                .count(Mask::NONE, Reason::Details),
        }
    }
}
