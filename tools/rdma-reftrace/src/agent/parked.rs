// SPDX-License-Identifier: GPL-2.0

//! Samples that wait for a helper, in one queue for each thing that is waited for.
//!
//! So a file that takes long to read holds up only the stacks that go through it.

use std::collections::{HashMap, VecDeque};

use super::unwind::{Need, Sample};

pub struct Parked {
    queues: HashMap<Need, VecDeque<Sample>>,
    /// The queues that have no helper yet, oldest first.
    turns: VecDeque<Need>,
    /// Bytes that are still free.
    room: usize,
    dropped: u64,
}

impl Parked {
    pub fn new(room: usize) -> Self {
        Parked {
            queues: HashMap::new(),
            turns: VecDeque::new(),
            room,
            dropped: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub fn len(&self) -> usize {
        self.queues.values().map(VecDeque::len).sum()
    }

    /// Where there is no room, the longest queue loses its newest sample. A queue's first sample
    /// stays, since a helper may be at work for it.
    pub fn push(&mut self, need: Need, sample: Sample) {
        while self.room < sample.size() {
            self.dropped += 1;
            let longest = self.queues.values_mut().max_by_key(|queue| queue.len());
            let Some(newest) = longest
                .filter(|it| it.len() > 1)
                .and_then(VecDeque::pop_back)
            else {
                return;
            };
            self.room += newest.size();
        }
        self.room -= sample.size();
        let queue = self.queues.entry(need).or_insert_with(|| {
            self.turns.push_back(need);
            VecDeque::new()
        });
        queue.push_back(sample);
    }

    pub fn next_turn(&mut self) -> Option<(Need, &VecDeque<Sample>)> {
        let need = self.turns.pop_front()?;
        Some((need, self.queues.get(&need)?))
    }

    pub fn take(&mut self, need: &Need) -> VecDeque<Sample> {
        let samples = self.queues.remove(need).unwrap_or_default();
        self.room += samples.iter().map(Sample::size).sum::<usize>();
        samples
    }

    pub fn take_dropped(&mut self) -> u64 {
        std::mem::take(&mut self.dropped)
    }
}
