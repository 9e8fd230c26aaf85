// SPDX-License-Identifier: GPL-2.0

//! Finds out where in its program each object was made.
//!
//! At each birth the kernel copies the program's registers and the top of its stack into a perf
//! ring. The program never waits for us: if the ring is full, the sample is lost and counted. We
//! unwind the copy later, by the tables in the program's own files.
//!
//! Those files belong to tenants, and may be malformed or on a server that is down. So this
//! process never touches one. A short-lived [`helper`] does, under limits of time and memory.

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
use self::module::Tracepoints;
use self::parked::Parked;
pub use self::rings::{Birth, Sizes, Watch};
use self::rings::{Event, Rings};
use self::spaces::Spaces;
use self::stack::Stack;
use self::unwind::{Frame, Need, Sample};

/// How often to look whether a helper has finished.
const HELPER_POLL: Duration = Duration::from_millis(5);

/// A birth or an end, in the order in which they happened.
pub enum Change {
    Born(Birth),
    /// The kernel destroyed the object with this serial for its program. The text describes it.
    Reclaimed(u64, String),
}

/// What one [`Tracer::step`] has learnt.
#[derive(Default)]
pub struct News {
    pub changes: Vec<Change>,
    /// A stack can come many steps after its birth.
    pub stacks: Vec<(Stack, Vec<Birth>)>,
    /// Births that we were too slow for.
    pub lost: u64,
    /// Births whose stack could not be followed into the program.
    pub unreadable: u64,
    /// Whether some [`Change`] is missing.
    pub has_gaps: bool,
}

pub struct Tracer {
    rings: Rings,
    spaces: Spaces,
    parked: Parked,
    helpers: Helpers<Need>,
}

// A frame is compared by where it is, and not by what is learnt of it later.
#[allow(clippy::mutable_key_type)]
impl Tracer {
    pub fn open(tracepoints: Tracepoints, watch: Watch, sizes: Sizes) -> Result<Self> {
        let room = match watch {
            Watch::Host => 24 << 20,
            Watch::Descendants => 512 << 20,
        };
        Ok(Tracer {
            rings: Rings::open(tracepoints, watch, sizes)?,
            spaces: Spaces::default(),
            parked: Parked::new(room),
            helpers: Helpers::default(),
        })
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
        for event in self.rings.read()? {
            match event {
                Event::Sample(birth, copy) => {
                    news.changes.push(Change::Born(birth));
                    let process = self.spaces.process(copy.pid);
                    self.unwind(Sample::new(birth, copy, process), &mut unwound);
                }
                Event::Reclaim(serial, text) => news.changes.push(Change::Reclaimed(serial, text)),
                Event::LostBirths(count) => {
                    news.lost += count;
                    news.has_gaps = true;
                }
                Event::LostReclaims => news.has_gaps = true,
                Event::Space(change) => self.spaces.apply(change),
            }
        }
        for (need, job, reply) in finished {
            self.take(&need, &job, reply, &mut unwound);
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
        need: &Need,
        job: &Job,
        reply: Option<Reply>,
        unwound: &mut HashMap<Vec<Frame>, Vec<Birth>>,
    ) {
        let mut samples = self.parked.take(need);
        match (need, job, samples.front()) {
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
        while self.helpers.has_room() {
            let Some((need, samples)) = self.parked.next_turn() else {
                break;
            };
            self.helpers.start(need, need.job(samples));
        }
    }
}
