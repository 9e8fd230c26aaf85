// SPDX-License-Identifier: GPL-2.0

//! Does the agent's work for one command, and keeps what the kernel cleans up after it.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::agent::module::{Module, Tracepoints};
use crate::agent::{Change, News, Sizes, Tracer, Watch};
use crate::format::line::{lines_of, Line};
use crate::format::snapshot::{Capture, Part};

/// How long to wait for programs' files to be read, once the command has ended.
const CATCH_UP: Duration = Duration::from_secs(60);

/// A stack as the module would print it.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Frames {
    pub all: Vec<String>,
    /// The index of the first frame outside the RDMA libraries.
    pub lead: usize,
}

#[derive(Default)]
pub struct Seen {
    /// The line that describes each reclaimed object, by its serial.
    pub reclaimed: HashMap<u64, String>,
    /// The objects that may still be alive, and those that were reclaimed.
    pub stacks: HashMap<u64, Option<Rc<Frames>>>,
    pub births: u64,
    pub with_stack: u64,
    /// The list of what was reclaimed may lack some.
    pub has_gaps: bool,
}

/// The default one sees nothing, and only passes the time.
#[derive(Default)]
pub struct Watcher {
    link: Option<(Tracer, Module)>,
    seen: Seen,
    /// The serial of the last object in each of the module's slots.
    slots: HashMap<u32, u64>,
    /// The command's processes, as far as they have made objects.
    owners: HashSet<u32>,
    known: HashSet<Rc<Frames>>,
}

impl Watcher {
    pub fn is_supported(capture: &Capture) -> bool {
        Tracepoints::of(capture.text(Part::Status)).is_ok()
    }

    pub fn start(capture: &Capture, sizes: Sizes) -> Result<Self> {
        let tracepoints = Tracepoints::of(capture.text(Part::Status))?;
        let tracer = Tracer::open(tracepoints, Watch::Descendants, sizes)?;
        Ok(Watcher {
            link: Some((tracer, Module::open()?)),
            ..Watcher::default()
        })
    }

    pub fn watch(&mut self, patience: Duration) -> Result<()> {
        let Some((tracer, module)) = &mut self.link else {
            thread::sleep(patience);
            return Ok(());
        };
        let news = tracer.step(patience)?;
        module.tell(&news)?;
        self.learn(news);
        Ok(())
    }

    /// Works off all that has happened so far.
    pub fn catch_up(&mut self) -> Result<()> {
        let start = Instant::now();
        self.watch(Duration::ZERO)?;
        while self.link.as_ref().is_some_and(|it| !it.0.is_idle()) && start.elapsed() < CATCH_UP {
            self.watch(Duration::from_millis(5))?;
        }
        Ok(())
    }

    fn learn(&mut self, news: News) {
        let seen = &mut self.seen;
        seen.has_gaps |= news.has_gaps;
        for change in news.changes {
            match change {
                Change::Born(birth) => {
                    // A slot is used again only after a death, which bounds what we keep.
                    let dead = self.slots.insert(birth.slot, birth.serial);
                    if let Some(dead) = dead.filter(|it| !seen.reclaimed.contains_key(it)) {
                        seen.stacks.remove(&dead);
                    }
                    seen.stacks.insert(birth.serial, None);
                    seen.births += 1;
                    self.owners.insert(birth.owner);
                }
                Change::Reclaimed(serial, text) => {
                    // Every process's come here, since the kernel may clean up from a worker.
                    let owner = Line::parse(&text).number("pid");
                    let is_ours = owner.is_some_and(|pid| self.owners.contains(&pid));
                    if is_ours || seen.stacks.contains_key(&serial) {
                        seen.reclaimed.insert(serial, text);
                    }
                }
            }
        }
        for (stack, births) in news.stacks {
            let frames = Rc::new(Frames {
                all: stack.calls.iter().map(ToString::to_string).collect(),
                lead: stack.lead,
            });
            let frames = self.known.get(&frames).cloned().unwrap_or(frames);
            self.known.insert(Rc::clone(&frames));
            seen.with_stack += births.len() as u64;
            for birth in births {
                let entry = seen.stacks.entry(birth.serial);
                entry.and_modify(|it| *it = Some(Rc::clone(&frames)));
            }
        }
    }

    pub fn finish(mut self, capture: &Capture) -> Result<Seen> {
        let Some((tracer, mut module)) = self.link.take() else {
            return Ok(self.seen);
        };
        let news = tracer.finish()?;
        module.tell(&news)?;
        self.learn(news);
        let mut hooks = lines_of(capture.text(Part::Status), "hook");
        self.seen.has_gaps |= hooks.any(|hook| {
            let mut affected = hook.get("affects").unwrap_or("").split(',');
            matches!(hook.get("state"), Some("missing" | "failed"))
                && affected.any(|it| it == "busy" || it == "reclaimed-ids")
        });
        Ok(self.seen)
    }
}
