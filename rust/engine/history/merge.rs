// SPDX-License-Identifier: GPL-2.0

//! Turns copies of rings into lines, in time order.

use super::ring::{
    self,
    Ring, //
};
use crate::{
    engine::base::{
        event::{
            MessageInfo,
            Record,
            Words,
            MESSAGE_MAX,
            PAIRED,
            TEXT, //
        },
        kinds::Category,
        symbols::SiteId, //
    },
    os::platform::{
        Array,
        NoMemory,
        Os,
        Platform,
        Ticks, //
    }, //
};

/// One event, or a run of them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub(crate) record: Record,
    pub(crate) seq: u64,
    pub(crate) repeat: u64,
    pub(crate) until: Ticks,
    /// Set if each repeat is this get followed by a put there.
    pub(crate) put_site: Option<SiteId>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Line {
    Run(Run),
    /// A ring overwrote `events` events, all before `time`.
    Lost {
        cpu: u32,
        events: u64,
        time: Ticks,
    },
}

impl Line {
    pub(crate) fn time(&self) -> Ticks {
        match self {
            Self::Run(run) => run.record.stamp.time,
            Self::Lost { time, .. } => *time,
        }
    }
}

/// A place in one ring's copy.
struct Cursor {
    category: Category,
    cpu: u32,
    copy: ring::Copy,
    /// The next slot to decode.
    next: usize,
    line: Option<Line>,
    /// What comes after `line` without a slot of its own.
    queued: [Option<Run>; 2],
    /// Lines from this `seq` on are left out.
    limit: u64,
}

impl Cursor {
    /// For a lane of a reserve, `lost` is how many events its ring has lost. It has the rest itself.
    fn new(category: Category, cpu: u32, ring: &Ring, lost: Option<u64>) -> Result<Self, NoMemory> {
        let mut cursor = Self {
            category,
            cpu,
            copy: ring.copy()?,
            next: 0,
            line: None,
            queued: [None; 2],
            limit: lost.unwrap_or(u64::MAX),
        };
        cursor.next = cursor.first_whole_line();
        let first = cursor.copy.slots().get(cursor.next..).unwrap_or(&[]);
        let first = first.iter().find(|slot| slot.what & TEXT == 0);
        let seq = first.map_or(cursor.copy.end, |slot| slot.seq);
        match seq.wrapping_sub(cursor.copy.origin) {
            0 => cursor.advance(),
            _ if lost.is_some() => cursor.advance(),
            events => {
                let record = first.and_then(|slot| slot.decode(cpu));
                let time = record.map_or_else(Os::now, |record| record.stamp.time);
                cursor.line = Some(Line::Lost { cpu, events, time });
            }
        }
        Ok(cursor)
    }

    /// Skips a put that has lost its get, or a message that has lost some of its text.
    fn first_whole_line(&self) -> usize {
        let mut slots = self.copy.slots().iter().enumerate();
        let first = slots.find_map(|(index, slot)| Some((index, slot, slot.decode(self.cpu)?)));
        match first {
            Some((index, slot, record)) if slot.what & PAIRED != 0 || index < record.pieces() => {
                index.saturating_add(1)
            }
            _ => 0,
        }
    }

    /// How many events lie between `slot` and the slot at `next`.
    fn events_from(&self, slot: &Words) -> u64 {
        let next = self.copy.slots().get(self.next);
        next.map_or(self.copy.end, |it| it.seq)
            .wrapping_sub(slot.seq)
    }

    fn take_slot(&mut self) -> Option<(Words, Run)> {
        loop {
            let slot = *self.copy.slots().get(self.next)?;
            self.next = self.next.saturating_add(1);
            if let Some(record) = slot.decode(self.cpu) {
                let run = Run {
                    record,
                    seq: slot.seq.wrapping_sub(self.copy.origin),
                    repeat: self.events_from(&slot),
                    until: slot.until(),
                    put_site: None,
                };
                return Some((slot, run));
            }
        }
    }

    fn decode(&mut self) -> Option<Run> {
        let (slot, get) = self.take_slot()?;
        let next = self.copy.slots().get(self.next);
        if next.is_none_or(|next| next.what & PAIRED == 0) {
            return Some(get);
        }

        let (_, put) = self.take_slot()?;
        let events = self.events_from(&slot);
        let mut unpaired = get;
        unpaired.seq = get.seq.wrapping_add(events).wrapping_sub(1);
        unpaired.record.stamp.time = get.until;
        let unpaired = (events % 2 == 1).then_some(unpaired);
        if events < 4 {
            self.queued = [Some(Run { repeat: 1, ..put }), unpaired];
            return Some(get);
        }
        self.queued = [unpaired, None];
        Some(Run {
            repeat: events / 2,
            until: put.until,
            put_site: Some(put.record.site),
            ..get
        })
    }

    fn advance(&mut self) {
        let queued = self.queued.iter_mut().find_map(Option::take);
        let run = queued.or_else(|| self.decode());
        self.line = run.filter(|it| it.seq < self.limit).map(Line::Run);
    }
}

/// The lines of several rings, oldest first.
pub(crate) struct Merge {
    cursors: Array<Cursor>,
    /// A binary min-heap of each cursor's time and index. A finished one has the greatest time.
    heap: Array<(Ticks, usize)>,
}

impl Merge {
    pub(crate) fn new<'a>(
        rings: impl Iterator<Item = (Category, u32, &'a Ring)> + Clone,
    ) -> Result<Self, NoMemory> {
        let mut rings = rings.flat_map(|(category, cpu, ring)| {
            let lanes = ring.lanes().map(move |it| (category, cpu, it, true));
            core::iter::once((category, cpu, ring, false)).chain(lanes)
        });
        let mut lost = 0;
        let cursors = Array::try_new(rings.clone().count(), |_| {
            Os::relax();
            let (category, cpu, ring, is_lane) = rings.next().ok_or(NoMemory)?;
            let cursor = Cursor::new(category, cpu, ring, is_lane.then_some(lost))?;
            lost = match cursor.line {
                _ if is_lane => lost,
                Some(Line::Lost { events, .. }) => events,
                _ => 0,
            };
            Ok(cursor)
        })?;
        let heap = Array::try_new(cursors.len(), |index| Ok(Self::key(&cursors, index)))?;
        let mut merge = Self { cursors, heap };
        for place in (0..merge.heap.len() / 2).rev() {
            merge.sift_down(place);
        }
        Ok(merge)
    }

    fn key(cursors: &[Cursor], index: usize) -> (Ticks, usize) {
        let line = cursors.get(index).and_then(|cursor| cursor.line.as_ref());
        (line.map_or(Ticks::MAX, Line::time), index)
    }

    fn sift_down(&mut self, mut place: usize) -> Option<()> {
        let heap = core::cell::Cell::from_mut(&mut *self.heap).as_slice_of_cells();
        loop {
            let left = place.checked_mul(2)?.checked_add(1)?;
            let (child, least) = [left, left.checked_add(1)?]
                .into_iter()
                .filter_map(|child| Some((child, heap.get(child)?)))
                .min_by_key(|(_, key)| key.get())?;
            let parent = heap.get(place).filter(|it| it.get() > least.get())?;
            parent.set(least.replace(parent.get()));
            place = child;
        }
    }

    fn oldest(&self) -> Option<&Cursor> {
        self.cursors.get(self.heap.first()?.1)
    }

    pub(crate) fn line(&self) -> Option<(Category, &Line)> {
        let cursor = self.oldest()?;
        Some((cursor.category, cursor.line.as_ref()?))
    }

    /// The text of the present line, which must be a message.
    pub(crate) fn text<'a>(&self, buffer: &'a mut [u8; MESSAGE_MAX]) -> Option<&'a [u8]> {
        let cursor = self.oldest()?;
        let Some(Line::Run(Run { record, .. })) = &cursor.line else {
            return None;
        };
        let own = cursor.next.checked_sub(1)?;
        let slots = cursor
            .copy
            .slots()
            .get(own.checked_sub(record.pieces())?..own)?;
        let bytes = slots
            .iter()
            .flat_map(|it| it.body)
            .flat_map(u64::to_le_bytes);
        buffer
            .iter_mut()
            .zip(bytes)
            .for_each(|(to, from)| *to = from);
        buffer.get(..MessageInfo::unpack(record.value).len.into())
    }

    pub(crate) fn advance(&mut self) {
        if let Some(top) = self.heap.first_mut() {
            if let Some(cursor) = self.cursors.get_mut(top.1) {
                cursor.advance();
            }
            *top = Self::key(&self.cursors, top.1);
            self.sift_down(0);
        }
    }
}
