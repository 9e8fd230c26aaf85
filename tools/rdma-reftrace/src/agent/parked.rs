// SPDX-License-Identifier: GPL-2.0

//! Samples that wait for a helper, in one queue for each tenant and each thing that it waits for.
//!
//! So a file that takes long to read holds up only the stacks that go through it.

use std::collections::{HashMap, VecDeque};

use super::unwind::{Need, Sample};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Queue {
    pub tenant: u32,
    pub need: Need,
}

pub struct Parked {
    queues: HashMap<Queue, VecDeque<Sample>>,
    /// The queues that have no helper yet, oldest first.
    turns: VecDeque<Queue>,
    /// The bytes that each tenant has here.
    used: HashMap<u32, usize>,
    /// Bytes that are still free.
    room: usize,
    dropped: u64,
}

impl Parked {
    pub fn new(room: usize) -> Self {
        Parked {
            queues: HashMap::new(),
            turns: VecDeque::new(),
            used: HashMap::new(),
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

    fn release(&mut self, tenant: u32, bytes: usize) {
        self.room += bytes;
        match self.used.get_mut(&tenant) {
            Some(used) if *used > bytes => *used -= bytes,
            _ => drop(self.used.remove(&tenant)),
        }
    }

    /// The tenant that has the most here loses the newest sample of its longest queue.
    fn make_room(&mut self) -> Option<()> {
        let (&tenant, _) = self.used.iter().max_by_key(|(_, used)| **used)?;
        let queues = self.queues.iter_mut();
        let of_tenant = queues.filter(|(queue, _)| queue.tenant == tenant);
        let (&queue, samples) = of_tenant.max_by_key(|(_, samples)| samples.len())?;
        let newest = samples.pop_back()?;
        if samples.is_empty() {
            self.queues.remove(&queue);
            self.turns.retain(|turn| *turn != queue);
        }
        self.release(tenant, newest.size());
        Some(())
    }

    pub fn push(&mut self, need: Need, sample: Sample) {
        while self.room < sample.size() {
            self.dropped += 1;
            if self.make_room().is_none() {
                return;
            }
        }
        let tenant = sample.birth.tenant;
        self.room -= sample.size();
        *self.used.entry(tenant).or_default() += sample.size();
        let queue = Queue { tenant, need };
        let samples = self.queues.entry(queue).or_insert_with(|| {
            self.turns.push_back(queue);
            VecDeque::new()
        });
        samples.push_back(sample);
    }

    /// The queue that has waited longest for a helper, of those that `may_start` one.
    pub fn next_turn(
        &mut self,
        may_start: impl Fn(&Queue) -> bool,
    ) -> Option<(Queue, &VecDeque<Sample>)> {
        let queue = self.turns.remove(self.turns.iter().position(may_start)?)?;
        Some((queue, self.queues.get(&queue)?))
    }

    pub fn take(&mut self, queue: Queue) -> VecDeque<Sample> {
        let samples = self.queues.remove(&queue).unwrap_or_default();
        self.turns.retain(|turn| *turn != queue);
        self.release(queue.tenant, samples.iter().map(Sample::size).sum());
        samples
    }

    pub fn take_dropped(&mut self) -> u64 {
        std::mem::take(&mut self.dropped)
    }
}
