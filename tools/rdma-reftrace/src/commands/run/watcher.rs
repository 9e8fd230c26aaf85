// SPDX-License-Identifier: GPL-2.0

//! Follows a run while it goes on: the module's journal of its objects, and their stacks from perf.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use perf_event::Counter;

use super::registration::Registration;
use crate::agent::module::{BirthTracepoint, Module};
use crate::agent::{count_unclaimed, News, Sizes, Tracer, Watch};
use crate::analysis::filter::Filter;
use crate::format::line::Line;
use crate::model::ledger::Object;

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
    pub with_stack: u64,
    /// The births in the journal, of processes' objects and of all.
    pub process_births: u64,
    pub births: u64,
    /// Those that passed the filters, and their processes.
    pub checked: u64,
    pub processes: HashSet<u32>,
    /// The modules that made objects in the command's system calls.
    pub modules: HashSet<String>,
}

impl Seen {
    fn check(&mut self, pid: Option<u32>) {
        self.checked += 1;
        self.processes.extend(pid);
    }
}

struct Perf {
    tracer: Tracer,
    module: Module,
    unclaimed: Counter,
}

pub struct Watcher<'a> {
    pub run: Registration,
    pub seen: Seen,
    /// The serials that have joined `seen.reclaimed` since the caller last emptied this.
    pub newly_reclaimed: Vec<u64>,
    /// Without this there are no stacks, and the verdict is the same.
    perf: Option<Perf>,
    filter: &'a Filter,
    birth_filter: Filter,
    /// The births that `--site` can judge only by their stack, with their processes.
    awaiting_site: HashMap<u64, Option<u32>>,
    /// The serial of the last object in each of the module's slots.
    slots: HashMap<u32, u64>,
    known: HashSet<Rc<Frames>>,
}

impl<'a> Watcher<'a> {
    pub fn new(run: Registration, filter: &'a Filter) -> Self {
        Watcher {
            run,
            seen: Seen::default(),
            newly_reclaimed: Vec::new(),
            perf: None,
            filter,
            birth_filter: filter.at_birth(),
            awaiting_site: HashMap::new(),
            slots: HashMap::new(),
            known: HashSet::new(),
        }
    }

    pub fn take_stacks(&mut self, tracepoint: BirthTracepoint, sizes: Sizes) -> Result<()> {
        let number = self.run.tag.0;
        self.perf = Some(Perf {
            tracer: Tracer::open(tracepoint, Watch::Run(number), sizes)?,
            module: Module::open()?,
            unclaimed: count_unclaimed(tracepoint, number)?,
        });
        Ok(())
    }

    /// Waits for at most `patience`, and works off what has happened.
    pub fn watch(&mut self, patience: Duration) -> Result<()> {
        let mut news = News::default();
        match &mut self.perf {
            Some(perf) => {
                news = perf.tracer.step(patience)?;
                perf.module.tell(&news)?;
            }
            None => thread::sleep(patience),
        }
        // In this order, the journal has each birth in `news` and each death before it.
        self.read_journal()?;
        self.learn(news);
        Ok(())
    }

    /// Whether every stack so far has been dealt with.
    pub fn is_idle(&self) -> bool {
        self.perf.as_ref().is_none_or(|perf| perf.tracer.is_idle())
    }

    /// Whether a process that the command started has made objects that the run did not claim.
    pub fn has_escaped(&mut self) -> Result<bool> {
        let unclaimed = self.perf.as_mut().map(|perf| perf.unclaimed.read());
        Ok(unclaimed.transpose()? > Some(0))
    }

    pub fn read_journal(&mut self) -> Result<()> {
        self.run.read()?;
        let seen = &mut self.seen;
        for text in self.run.text.lines() {
            let line = Line::parse(text);
            let object = Object::named_by(line.word(1), line);
            match line.word(0) {
                "reclaimed" => {
                    seen.reclaimed.insert(object.serial, text.into());
                    self.newly_reclaimed.push(object.serial);
                }
                "born" => {
                    seen.births += 1;
                    match object.pid {
                        Some(_) => seen.process_births += 1,
                        None => seen.modules.extend(object.owner.map(Into::into)),
                    }
                    if !self.birth_filter.accepts_object(&object) {
                        continue;
                    }
                    match self.filter.accepts_site(line.site) {
                        true => seen.check(object.pid),
                        false => drop(self.awaiting_site.insert(object.serial, object.pid)),
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn learn(&mut self, news: News) {
        let seen = &mut self.seen;
        for birth in news.births {
            // A slot is used again only after a death, which bounds what we keep.
            let dead = self.slots.insert(birth.slot, birth.serial);
            if let Some(dead) = dead.filter(|dead| !seen.reclaimed.contains_key(dead)) {
                seen.stacks.remove(&dead);
            }
            seen.stacks.insert(birth.serial, None);
        }
        for (stack, births) in news.stacks {
            let frames = Rc::new(Frames {
                all: stack.calls.iter().map(ToString::to_string).collect(),
                lead: stack.lead,
            });
            let frames = self.known.get(&frames).cloned().unwrap_or(frames);
            self.known.insert(Rc::clone(&frames));
            seen.with_stack += births.len() as u64;
            let fits_site = self
                .filter
                .accepts_site(frames.all.get(frames.lead).map(String::as_str));
            for birth in births {
                let entry = seen.stacks.entry(birth.serial);
                entry.and_modify(|stack| *stack = Some(Rc::clone(&frames)));
                if let Some(pid) = self
                    .awaiting_site
                    .remove(&birth.serial)
                    .filter(|_| fits_site)
                {
                    seen.check(pid);
                }
            }
        }
    }
}
