// SPDX-License-Identifier: GPL-2.0

//! Finds out where in its program each object was made.
//!
//! At each birth the kernel copies the program's registers and the top of its stack into a perf
//! ring. The program never waits for us: if the ring is full, the sample is lost and counted. We
//! unwind the copy later, by the tables in the program's own files.
//!
//! Those files belong to tenants, and may be malformed or on a server that is down. So this
//! process never touches one. A short-lived [`helper`] does, under limits of time and memory.

pub mod backoff;
mod cpus;
pub mod helper;
mod helpers;
pub mod module;
mod parked;
mod rings;
mod spaces;
pub mod stack;
mod unwind;

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use self::helper::{Job, Reply};
use self::helpers::Helpers;
use self::module::BirthTracepoint;
use self::parked::{Parked, Queue};
pub use self::rings::{count_unclaimed, Birth, Sizes, Watch};
use self::rings::{Event, Rings};
use self::spaces::Spaces;
use self::stack::Stack;
use self::unwind::{Frame, Need, Sample};

/// How often to look whether a helper has finished.
const HELPER_POLL: Duration = Duration::from_millis(5);

/// What one [`Tracer::step`] has learnt.
#[derive(Default)]
pub struct News {
    pub births: Vec<Birth>,
    /// A stack can come many steps after its birth.
    pub stacks: Vec<(Stack, Vec<Birth>)>,
    /// Births that we were too slow for.
    pub lost: u64,
    /// Births whose stack could not be followed into the program.
    pub unreadable: u64,
}

pub struct Tracer {
    rings: Rings,
    spaces: Spaces,
    parked: Parked,
    helpers: Helpers<Queue>,
}

// A frame is compared by where it is, and not by what is learnt of it later.
#[allow(clippy::mutable_key_type)]
impl Tracer {
    pub fn open(tracepoint: BirthTracepoint, watch: Watch, sizes: Sizes) -> Result<Self> {
        let room = match watch {
            Watch::Host => 24 << 20,
            Watch::Run(_) => 512 << 20,
        };
        Ok(Tracer {
            rings: Rings::open(tracepoint, watch, sizes)?,
            spaces: Spaces::default(),
            parked: Parked::new(room),
            helpers: Helpers::default(),
        })
    }

    /// How many births have reached us.
    pub fn births(&self) -> u64 {
        self.rings.births
    }

    /// Whether every birth so far has been dealt with.
    pub fn is_idle(&self) -> bool {
        self.parked.is_empty() && !self.rings.has_unread()
    }

    /// Waits for at most `patience`, and works off what has come in.
    pub fn step(&mut self, patience: Duration) -> Result<News> {
        self.rings.wait(match self.is_idle() {
            true => patience,
            false => patience.min(HELPER_POLL),
        })?;
        // Before the rings are read: if a process ran `exec` while a helper looked at it, we must
        // know that when we take the helper's word.
        let finished = self.helpers.finished();
        let mut news = News::default();
        let mut unwound = HashMap::new();
        for event in self.rings.read() {
            match event {
                Event::Sample(birth, copy) => {
                    news.births.push(birth);
                    let process = self.spaces.process(copy.pid);
                    self.unwind(Sample::new(birth, copy, process), &mut unwound);
                }
                Event::Space(change) => self.spaces.apply(change),
            }
        }
        for (queue, job, reply) in finished {
            self.take(queue, &job, reply, &mut unwound);
        }
        self.start_helpers();
        self.spaces.trim();
        news.lost += self.parked.take_dropped();
        for (frames, births) in unwound {
            match Stack::of(&frames) {
                Some(stack) => news.stacks.push((stack, births)),
                None => news.unreadable += births.len() as u64,
            }
        }
        Ok(news)
    }

    /// The last step. What still waits for a helper counts as lost.
    pub fn finish(mut self) -> Result<News> {
        let mut news = self.step(Duration::ZERO)?;
        news.lost += self.parked.len() as u64;
        Ok(news)
    }

    fn unwind(&mut self, sample: Sample, unwound: &mut HashMap<Vec<Frame>, Vec<Birth>>) {
        match sample.unwind() {
            Ok(frames) => unwound.entry(frames).or_default().push(sample.birth),
            Err(need) => self.parked.push(need, sample),
        }
    }

    /// Learns from a helper, and tries again the samples that waited for it.
    fn take(
        &mut self,
        queue: Queue,
        job: &Job,
        reply: Option<Reply>,
        unwound: &mut HashMap<Vec<Frame>, Vec<Birth>>,
    ) {
        let mut samples = self.parked.take(queue);
        match (queue.need, job, samples.front()) {
            (Need::Maps(_), _, Some(first)) => {
                let space = self.spaces.complete(&first.process, reply);
                for sample in &mut samples {
                    sample.process.space = Rc::clone(&space);
                }
            }
            (Need::Files(_), Job::Identify(asked), Some(first)) => {
                self.spaces.identify(&first.process.space, asked, reply);
            }
            (Need::Code(_), Job::Describe(asked), Some(first)) => {
                first.process.space.describe(asked, reply);
            }
            _ => {}
        }
        for mut sample in samples {
            sample.tries += 1;
            self.unwind(sample, unwound);
        }
    }

    fn start_helpers(&mut self) {
        while let Some((queue, samples)) = self
            .parked
            .next_turn(|queue| self.helpers.has_room(queue.tenant))
        {
            self.helpers
                .start(queue, queue.tenant, queue.need.job(samples));
        }
    }
}
