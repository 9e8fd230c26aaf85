// SPDX-License-Identifier: GPL-2.0

//! Makes up a driver that takes and drops references on one object, and plants one fault in it.
//!
//! A program has two to eight *jobs*. A job is one function that takes a reference, with the
//! places where that reference is dropped. Nothing here knows how blame works.

use fastrand::Rng;

/// The functions that get and put on behalf of others, innermost first.
const GET_HELPERS: [&str; 3] = ["take1", "take2", "take3"];
const PUT_HELPERS: [&str; 3] = ["drop1", "drop2", "drop3"];

/// The functions through which unrelated jobs are called.
const ENTRIES: [&str; 3] = ["ioctl", "sysfs", "event"];

/// The jobs run between time zero and this.
const END: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// A driver's `kref`, whose owner holds a first reference until the jobs are over.
    Kref,
    /// A driver's `atomic_t`, which starts at zero.
    Atomic,
    /// A GID entry. Probes see its gets and puts, so there are no tags or tokens.
    Gid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Plain,
    Tag(usize),
    Token,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// So many references of one job are never dropped.
    Leak(usize),
    ExtraPut,
}

/// A get or a put in the source, as it is reached by one chain of calls.
#[derive(Clone, Debug)]
pub struct CallPath {
    pub is_get: bool,
    pub module: usize,
    pub mark: Mark,
    /// The function that is responsible. A put has its get's number if one function makes both.
    pub function: usize,
    /// Each function with the line of its call, innermost first.
    pub frames: Vec<(String, u32)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    time: f64,
    pub path: usize,
    /// Which reference it takes or drops. Only a token tells this to the recorder.
    pub reference: usize,
}

#[derive(Debug)]
pub struct Program {
    pub subject: Subject,
    pub paths: Vec<CallPath>,
    /// For a `Kref`, the first is the object's birth.
    pub events: Vec<Event>,
    pub fault: Fault,
    /// The `function` that has the fault.
    pub guilty: usize,
}

/// One line that gets or puts: its paths, one for each entry that leads to it.
type Line = Vec<usize>;

/// A function of the made-up driver.
#[derive(Clone)]
struct Function {
    number: usize,
    module: usize,
    mark: Mark,
    has_helpers: bool,
    entries: Vec<Option<&'static str>>,
}

/// One way in which a job's references end.
struct Exit {
    put: Line,
    /// The share of the references that come this far and end here.
    chance: f64,
    /// How long a reference lasts at most, or `None` if it lasts until the jobs are over.
    lasts: Option<f64>,
}

struct Author<'a> {
    rng: &'a mut Rng,
    paths: Vec<CallPath>,
    events: Vec<Event>,
    functions: usize,
    modules: usize,
    helpers: usize,
    has_marks: bool,
    has_pipelines: bool,
    /// The puts that a later job may share, as requests of several types share a completion.
    completions: Vec<(Function, Line)>,
}

impl Author<'_> {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn function(&mut self, module: usize, mark: Mark) -> Function {
        let mut entries = vec![None, None];
        entries.extend(ENTRIES.map(Some));
        self.rng.shuffle(&mut entries);
        entries.truncate(if self.chance(20) { 2 } else { 1 });
        self.functions += 1;
        Function {
            number: self.functions - 1,
            module,
            mark,
            // A tag is written at the get or put itself, so a shared helper cannot have one.
            has_helpers: !matches!(mark, Mark::Tag(_)) && self.chance(70),
            entries,
        }
    }

    /// Adds a get or a put to `function`, or to a function `inner` that only it calls.
    fn line(&mut self, function: &Function, is_get: bool, inner: Option<&str>) -> Line {
        let (line, name) = (self.paths.len() as u32, format!("f{}", function.number));
        let helpers = if is_get { GET_HELPERS } else { PUT_HELPERS };
        let suffix = if function.mark == Mark::Token {
            "_token"
        } else {
            ""
        };
        let helpers = helpers
            .iter()
            .take(self.helpers * usize::from(function.has_helpers));
        let mut frames = Vec::from_iter(helpers.map(|helper| (format!("{helper}{suffix}"), 0)));
        frames.extend(inner.map(|inner| (format!("{name}_{inner}"), line)));
        frames.push((name, line));
        for entry in &function.entries {
            let entry = entry.map(|entry| (entry.into(), function.number as u32));
            self.paths.push(CallPath {
                is_get,
                module: function.module,
                mark: function.mark,
                function: function.number,
                frames: frames.iter().cloned().chain(entry).collect(),
            });
        }
        (line as usize..self.paths.len()).collect()
    }

    /// A put in a new function, for the references of `job`. It is seldom in another module.
    fn worker(&mut self, job: &Function) -> (Function, Line) {
        let module = match self.chance(10) {
            true => self.rng.usize(..self.modules),
            false => job.module,
        };
        let worker = self.function(module, job.mark);
        let put = self.line(&worker, false, None);
        (worker, put)
    }

    /// Writes a job: its function, its get and its exits. `gap` is the time between two gets of any job.
    fn job(&mut self, gap: f64, overlap: f64) -> (Function, Line, Vec<Exit>) {
        let module = self.rng.usize(..self.modules);
        let mark = match self.rng.u32(..10) {
            0..3 if self.has_marks => Mark::Tag(self.rng.usize(..3)),
            3..5 if self.has_marks => Mark::Token,
            _ => Mark::Plain,
        };
        let mut job = self.function(module, mark);
        let exit = |put, chance, lasts| Exit { put, chance, lasts };
        let brief = Some(gap * overlap / 4.0);
        let mut exits = Vec::new();
        let style = self.rng.u32(..100);

        // It drops its own reference, itself or in a pair such as `lock()` and `unlock()`.
        if style < 45 {
            let (begin, end) = (style < 10).then_some(("begin", "end")).unzip();
            let get = self.line(&job, true, begin);
            if self.chance(30) {
                exits.push(exit(self.line(&job, false, end), 0.1, brief));
            }
            exits.push(exit(self.line(&job, false, end), 1.0, brief));
            return (job, get, exits);
        }

        // It hands the reference on: to a worker, or to a list that is emptied at the end.
        let lasts = (style < 88).then_some(gap * overlap);
        let shared = self
            .chance(40)
            .then(|| self.rng.choice(self.completions.clone()));
        let put = match shared.flatten() {
            Some((completion, put)) => {
                (job.module, job.mark) = (completion.module, completion.mark);
                job.has_helpers = completion.has_helpers;
                put
            }
            None => {
                let completion = self.worker(&job);
                self.completions.push(completion.clone());
                completion.1
            }
        };
        let get = self.line(&job, true, None);
        if self.chance(30) {
            exits.push(exit(self.line(&job, false, None), 0.1, brief));
        }
        if self.chance(25) {
            exits.push(exit(self.worker(&job).1, 0.25, Some(gap * overlap)));
        }
        exits.push(exit(put, 1.0, lasts));
        (job, get, exits)
    }

    /// Adds the get and the put of one reference. A function's own put comes by the entry of its get.
    fn reference(&mut self, get: &Line, put: &Line, times: [f64; 2]) {
        let (reference, entry) = (self.events.len() / 2, self.rng.usize(..get.len()));
        let is_own = self.paths[get[0]].function == self.paths[put[0]].function;
        let put = put[if is_own {
            entry
        } else {
            self.rng.usize(..put.len())
        }];
        for (path, time) in [get[entry], put].into_iter().zip(times) {
            self.events.push(Event {
                time,
                path,
                reference,
            });
        }
    }

    /// Perhaps adds a stage between `job` and the function that ends its references. The stage takes a
    /// reference of its own and drops the job's. Returns the stage, its get and its put.
    fn stage(&mut self, job: &Function, exits: &[Exit]) -> Option<(Function, Line, Line)> {
        let hands_on = self.paths[exits.last()?.put[0]].function != job.number;
        (self.has_pipelines && hands_on && self.chance(50)).then(|| {
            let stage = self.function(job.module, job.mark);
            let (get, put) = (
                self.line(&stage, true, None),
                self.line(&stage, false, None),
            );
            (stage, get, put)
        })
    }

    /// Writes the jobs and runs them. Returns each function that takes references.
    fn run_jobs(&mut self) -> Vec<Function> {
        // Some programs loop over all their jobs, so that totals are equal and the order repeats.
        let rounds = self.chance(25).then(|| self.rng.usize(2..60));
        let jobs = self.rng.usize(2..=8);
        let runs =
            (0..jobs).map(|_| rounds.unwrap_or_else(|| 200f64.powf(self.rng.f64()) as usize));
        let runs = Vec::from_iter(runs);
        let gap = END / runs.iter().sum::<usize>() as f64;
        let overlap = [0.01, 1.0, 4.0, 16.0][self.rng.usize(..4)];
        let run_job = |(place, runs): (usize, usize)| {
            let (job, get, exits) = self.job(gap, overlap);
            let mut stage = self.stage(&job, &exits);
            // A stage takes its own reference either just before it drops the job's, or just after.
            let lead = if stage.is_some() && self.chance(30) {
                -1e-9
            } else {
                1e-9
            };
            let mut has_run = false;
            for run in 0..runs {
                let start = match rounds {
                    Some(_) => (run * jobs + place) as f64 * gap,
                    None => self.rng.f64() * END,
                };
                let exit = exits
                    .iter()
                    .find(|exit| self.rng.f64() < exit.chance)
                    .unwrap();
                let end = match exit.lasts {
                    Some(lasts) => start + lasts * self.rng.f64(),
                    None => END + self.rng.f64(),
                };
                match stage
                    .as_ref()
                    .filter(|_| std::ptr::eq(exit, exits.last().unwrap()))
                {
                    Some((_, next_get, put)) => {
                        let middle = (start + end.min(END).max(start)) / 2.0 + 2e-9;
                        self.reference(&get, put, [start, middle]);
                        self.reference(next_get, &exit.put, [middle - lead, end + 4e-9]);
                        has_run = true;
                    }
                    None => self.reference(&get, &exit.put, [start, end]),
                }
            }
            let stage = stage.take_if(|_| has_run).map(|(stage, ..)| stage);
            [job].into_iter().chain(stage)
        };
        runs.into_iter().enumerate().flat_map(run_job).collect()
    }

    /// Plants a fault in `job`, and returns it with the guilty function.
    fn plant(&mut self, job: &Function, is_owner: bool) -> (Fault, usize) {
        let is_its = |get: &usize| self.paths[self.events[*get].path].function == job.number;
        let mut gets = Vec::from_iter((0..self.events.len()).step_by(2).filter(is_its));
        self.rng.shuffle(&mut gets);
        if self.chance(70) {
            // Most leaks happen once, but an error path can also be taken again.
            let times = if self.chance(70) {
                1
            } else {
                self.rng.usize(2..10)
            };
            gets.truncate(times);
            gets.sort();
            for get in gets.iter().rev() {
                self.events.remove(get + 1);
            }
            return (Fault::Leak(gets.len()), job.number);
        }
        // A put runs twice, or a new error path drops a reference that is dropped elsewhere too.
        let mut extra = self.events[gets[0] + 1];
        extra.time += self.rng.f64() / self.events.len() as f64;
        match self.rng.u32(..4) {
            0 if !is_owner => extra.path = self.line(job, false, None)[0],
            1 => extra.path = self.worker(job).1[0],
            _ => {}
        }
        self.events.push(extra);
        (Fault::ExtraPut, self.paths[extra.path].function)
    }
}

impl Program {
    pub fn new(rng: &mut Rng, has_pipelines: bool) -> Self {
        let subject = [Subject::Kref, Subject::Kref, Subject::Atomic, Subject::Gid][rng.usize(..4)];
        let mut author = Author {
            modules: rng.usize(1..=3),
            helpers: rng.usize(..=3),
            has_marks: subject != Subject::Gid && rng.bool(),
            has_pipelines,
            rng,
            paths: Vec::new(),
            events: Vec::new(),
            functions: 0,
            completions: Vec::new(),
        };
        let owner = (subject == Subject::Kref).then(|| {
            let mut owner = author.function(0, Mark::Plain);
            owner.has_helpers = false;
            let (birth, put) = (author.line(&owner, true, None), author.worker(&owner).1);
            // It lets go last of all, or else first, and then waits for the others.
            let end = if author.chance(50) { 100.0 * END } else { END };
            author.reference(&birth, &put, [-END, end]);
            owner
        });
        let jobs = author.run_jobs();
        let (fault, guilty) = match owner.filter(|_| author.chance(5)) {
            Some(owner) => author.plant(&owner, true),
            None => {
                let job = author.rng.usize(..jobs.len());
                author.plant(&jobs[job], false)
            }
        };
        let Author {
            paths, mut events, ..
        } = author;
        events.sort_by(|one, other| one.time.total_cmp(&other.time));
        Self {
            subject,
            paths,
            events,
            fault,
            guilty,
        }
    }
}
