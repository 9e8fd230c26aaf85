// SPDX-License-Identifier: GPL-2.0

//! Which file each process has mapped where, and what we know of the code in those files.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::backoff::Backoff;
use super::helper::{Code, Describe, Identify, Progress, Region, Reply, Stamp};

/// With more bytes than this we forget everything. It is read again where it is needed.
const MAX_SIZE: usize = 24 << 20;
const TRIM_INTERVAL: Duration = Duration::from_secs(1);

/// A process with more executable mappings than this has its oldest ones forgotten.
const MAX_MAPPINGS: usize = 4096;

pub enum Change {
    Map(u32, Region),
    Exec(u32),
    /// The parent and the child.
    Fork(u32, u32),
    Exit(u32),
    /// Changes may have been missed.
    Unknown,
}

/// One version of one file, however many processes map it.
pub struct Binary {
    pub stamp: Stamp,
    pub build_id: RefCell<String>,
    /// By offset in the file.
    pub code: RefCell<HashMap<u64, Rc<Code>>>,
    /// How far the last helper got with this file.
    reach: Cell<Progress>,
    backoff: Backoff,
}

impl Binary {
    /// How far a helper should go with this file. A step that has failed is left out for a while.
    pub fn reach(&self) -> Progress {
        self.reach.get()
    }

    /// Forgets a failure whose pause is over, and the poorer names that it has left.
    fn heal(&self) {
        if self.reach.get() < Progress::Lines && !self.backoff.is_paused() {
            self.reach.set(Progress::Lines);
            self.code.borrow_mut().clear();
        }
    }
}

#[derive(Clone)]
pub struct Mapping {
    pub region: Region,
    /// When it was made, or 0 if that was before we watched.
    pub made: u64,
    /// Unset until a helper has found the file.
    binary: OnceCell<Rc<Binary>>,
    /// Paused after the file could not be opened through this mapping.
    backoff: Backoff,
}

/// The executable mappings of a process at one time. Those that were unmapped stay until something
/// takes their place, since perf does not tell of them.
#[derive(Clone, Default)]
pub struct Space {
    /// Oldest first, so of two that overlap the later one counts.
    pub mappings: Vec<Rc<Mapping>>,
    /// False while we know only the changes since we began to watch.
    pub is_whole: bool,
}

#[derive(Clone)]
pub struct Process {
    pub pid: u32,
    /// Changes at `exec`, and when the process id is used again.
    pub life: u64,
    pub space: Rc<Space>,
}

#[derive(Default)]
pub struct Spaces {
    processes: HashMap<u32, Process>,
    binaries: HashMap<Stamp, Rc<Binary>>,
    lives: u64,
    trimmed: Option<Instant>,
}

impl Mapping {
    fn new(region: Region, made: u64) -> Rc<Self> {
        Rc::new(Mapping {
            region,
            made,
            binary: OnceCell::new(),
            backoff: Backoff::default(),
        })
    }

    pub fn binary(&self) -> Option<&Rc<Binary>> {
        self.binary.get()
    }

    /// Whether it is worth asking a helper to open the file.
    pub fn may_be_opened(&self) -> bool {
        self.region.is_file() && !self.backoff.is_paused()
    }
}

impl Space {
    pub fn at(&self, address: u64) -> Option<&Rc<Mapping>> {
        let mut newest_first = self.mappings.iter().rev();
        newest_first.find(|it| (it.region.start..it.region.end).contains(&address))
    }

    fn find(&self, region: &Region) -> Option<&Rc<Mapping>> {
        self.mappings.iter().find(|it| it.region == *region)
    }

    fn add(&mut self, new: Rc<Mapping>) {
        let Region { start, end, .. } = new.region;
        self.mappings
            .retain(|old| old.region.start < start || old.region.end > end);
        if self.mappings.len() >= MAX_MAPPINGS {
            self.mappings.remove(0);
        }
        self.mappings.push(new);
    }

    /// Takes a helper's description of code in one of our mappings.
    pub fn describe(&self, asked: &Describe, reply: Option<Reply>) {
        let Some(mapping) = self.find(&asked.region) else {
            return;
        };
        let (Some(binary), Some(Reply::Code(found))) = (mapping.binary(), reply) else {
            return mapping.backoff.fail();
        };
        if found.progress < Progress::Lines {
            binary.reach.set(binary.reach.get().min(found.progress));
            binary.backoff.fail();
        }
        if found.progress > Progress::Opened {
            binary.build_id.replace(found.build_id);
            let code = found.code.into_iter().map(Rc::new);
            let mut known = binary.code.borrow_mut();
            known.extend(asked.offsets.iter().copied().zip(code));
        }
    }
}

impl Spaces {
    fn begin(&mut self, pid: u32, space: Rc<Space>) {
        self.lives += 1;
        let life = self.lives;
        self.processes.insert(pid, Process { pid, life, space });
    }

    pub fn process(&mut self, pid: u32) -> Process {
        if !self.processes.contains_key(&pid) {
            self.begin(pid, Rc::default());
        }
        self.processes[&pid].clone()
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Map(pid, region) => {
                self.process(pid);
                if let Some(process) = self.processes.get_mut(&pid) {
                    let made = region.seen;
                    Rc::make_mut(&mut process.space).add(Mapping::new(region, made));
                }
            }
            Change::Exec(pid) => {
                let empty = Space {
                    mappings: Vec::new(),
                    is_whole: true,
                };
                self.begin(pid, Rc::new(empty));
            }
            Change::Fork(parent, child) => {
                let space = self.processes.get(&parent).map(|it| Rc::clone(&it.space));
                self.begin(child, space.unwrap_or_default());
            }
            Change::Exit(pid) => drop(self.processes.remove(&pid)),
            Change::Unknown => self.processes.clear(),
        }
    }

    /// Fills in what `then` had mapped before we watched it, from a helper's reading of /proc.
    pub fn complete(&mut self, then: &Process, reply: Option<Reply>) -> Rc<Space> {
        let mut space = Space {
            mappings: Vec::new(),
            is_whole: true,
        };
        let now = self.processes.get_mut(&then.pid);
        let now = now.filter(|now| now.life == then.life);
        let (Some(now), Some(Reply::Maps(regions))) = (now, reply) else {
            space.mappings.clone_from(&then.space.mappings);
            return Rc::new(space);
        };
        let old = regions.into_iter().map(|region| Mapping::new(region, 0));
        for mapping in old.chain(now.space.mappings.iter().cloned()) {
            space.add(mapping);
        }
        now.space = Rc::new(space);
        Rc::clone(&now.space)
    }

    /// Takes a helper's word on which files are behind the mappings of `space`.
    pub fn identify(&mut self, space: &Space, asked: &Identify, reply: Option<Reply>) {
        let stamps = match reply {
            Some(Reply::Stamps(stamps)) => stamps,
            _ => Vec::new(),
        };
        for (index, region) in asked.regions.iter().enumerate() {
            let binary = stamps.get(index).copied().flatten().map(|stamp| {
                Rc::clone(self.binaries.entry(stamp).or_insert_with(|| {
                    Rc::new(Binary {
                        stamp,
                        build_id: RefCell::default(),
                        code: RefCell::default(),
                        reach: Cell::new(Progress::Lines),
                        backoff: Backoff::default(),
                    })
                }))
            });
            match (space.find(region), binary) {
                (Some(mapping), Some(binary)) => drop(mapping.binary.set(binary)),
                (Some(mapping), None) => mapping.backoff.fail(),
                (None, _) => {}
            }
        }
    }

    /// Keeps our memory within bounds, and lets failed files be tried again.
    pub fn trim(&mut self) {
        if self.trimmed.is_some_and(|at| at.elapsed() < TRIM_INTERVAL) {
            return;
        }
        self.trimmed = Some(Instant::now());
        self.binaries.values().for_each(|binary| binary.heal());
        // What is shared counts in equal parts for those who share it.
        let of_mapping = |it: &Rc<Mapping>| {
            (size_of::<Mapping>() + it.region.path.len()) / Rc::strong_count(it) + size_of_val(it)
        };
        let of_process = |it: &Process| {
            let space: usize = it.space.mappings.iter().map(of_mapping).sum();
            size_of::<Process>() + space / Rc::strong_count(&it.space)
        };
        let of_binary = |it: &Rc<Binary>| {
            let code = it.code.borrow();
            size_of::<Binary>() + code.values().map(|code| code.size()).sum::<usize>()
        };
        let processes: usize = self.processes.values().map(of_process).sum();
        if processes + self.binaries.values().map(of_binary).sum::<usize>() > MAX_SIZE {
            self.processes.clear();
            self.binaries.clear();
        }
    }
}
