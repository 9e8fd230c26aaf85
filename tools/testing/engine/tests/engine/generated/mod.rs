// SPDX-License-Identifier: GPL-2.0

//! Holds blame to ground truth: runs made-up programs with one planted fault through the engine.
//!
//! `PROGRAMS` and `FIRST_SEED` in the environment choose the programs. blame.rst has the figures.

mod oracle;
mod program;

use crate::{
    engine::{
        finding::{Basis, Finding, Holding},
        object::{Count, Handle},
        symbols::{Site, SiteId},
        Birth, Category, Config, Ending, Token, Wait,
    },
    rig::{Rig, CONFIG},
};
use fastrand::Rng;
use program::{CallPath, Fault, Mark, Program, Subject};
use std::collections::BTreeMap;

const KEY: usize = 0x1000;

/// A site and four callers, as the module records by default.
const FRAMES: usize = 5;

/// So many programs share a recorder, since making one takes longer than running a program.
const BATCH: u64 = 100;

/// What the programs of a test have, beyond plain gets and puts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extra {
    Nothing,
    Pipelines,
    /// The kernel calls each outermost function from two places, and from the second for one event in four.
    TwoKernelCallers,
    /// The RDMA core holds the object too, as on a busy host.
    BusyCore,
}

/// One program on its way through the engine.
struct Run<'a> {
    rig: &'a Rig,
    program: &'a Program,
    /// The engine's ids for each of the program's paths. They differ only with two kernel callers.
    sites: Vec<[SiteId; 2]>,
    seed: u64,
    extra: Extra,
}

impl<'a> Run<'a> {
    /// Each seed has modules of its own, so the engine has learnt nothing from earlier programs.
    fn new(rig: &'a Rig, program: &'a Program, seed: u64, extra: Extra) -> Self {
        let site = |path: &CallPath, kernels_line: u32| {
            let module = format!("ulp{seed}_{}", path.module);
            let function = |name: &str| format!("{name}_{}", path.module);
            let frame = |(name, line): &(String, u32)| {
                rig.site(&Site {
                    module: rig.name(module.as_bytes()),
                    function: rig.name(function(name).as_bytes()),
                    place: *line,
                    size: 1,
                    ..Site::default()
                })
            };
            let kernel = (extra == Extra::TwoKernelCallers).then(|| {
                rig.site(&Site {
                    function: rig.name(b"worker_thread"),
                    place: kernels_line,
                    size: 1,
                    ..Site::default()
                })
            });
            let frames = Vec::from_iter(path.frames.iter().map(frame).chain(kernel).take(FRAMES));
            let (name, line) = &path.frames[0];
            let site = match (program.subject, path.mark) {
                (Subject::Gid, _) => frames[0],
                (_, Mark::Tag(tag)) => {
                    rig.tagged(&module, &function(name), *line, &format!("tag{tag}"))
                }
                _ => rig.tagged(&module, &function(name), *line, ""),
            };
            rig.with_stack(site, rig.stack(&frames))
        };
        let both = |path| [site(path, 1), site(path, 2)];
        Self {
            rig,
            program,
            sites: program.paths.iter().map(both).collect(),
            seed,
            extra,
        }
    }

    fn create(&self) -> Handle {
        let (category, count) = match self.program.subject {
            Subject::Kref => (Category::Driver, Count::Refcount),
            Subject::Atomic => (Category::Driver, Count::Atomic),
            Subject::Gid => (Category::Gid, Count::Probed),
        };
        let mut birth = Birth {
            count,
            ..self.rig.birth(KEY, category)
        };
        if self.program.subject == Subject::Kref {
            let path = self.sites[self.program.events[0].path][0];
            birth.site = self.rig.symbols.plain(path);
            birth.stack = self.rig.symbols.site(path).stack;
            birth.initial = 1;
        }
        self.rig.create(birth).unwrap()
    }

    /// Has eight of the core's functions take references, and eight others drop some of them. Returns the
    /// new count.
    fn play_core(&self, mut count: i32, rng: &mut Rng) -> i32 {
        let site = |function: String| {
            self.rig.site(&Site {
                module: self.rig.name(b"ib_core"),
                function: self.rig.name(function.as_bytes()),
                size: 1,
                flags: Site::CORE,
                ..Site::default()
            })
        };
        for number in 0..8 {
            let (get, put) = (site(format!("make{number}")), site(format!("free{number}")));
            for _ in 0..rng.u32(1..100) {
                assert!(self.rig.get(KEY, get, count, None));
                count += 1;
                if rng.bool() {
                    assert!(self.rig.put(KEY, put, count, None));
                    count -= 1;
                }
            }
        }
        count
    }

    /// Plays the events until there is a finding. Returns that, and how many events it took.
    fn play(&self) -> (Finding, usize) {
        let (rig, program, handle) = (self.rig, self.program, self.create());
        let is_kref = program.subject == Subject::Kref;
        let mut tokens = vec![Token::default(); program.events.len()];
        let (mut count, mut seen) = (i32::from(is_kref), usize::from(is_kref));
        let announced = crate::os::ANNOUNCED.get();
        let mut rng = Rng::with_seed(self.seed);
        if self.extra == Extra::BusyCore {
            count = self.play_core(count, &mut rng);
        }
        for event in &program.events[seen..] {
            let path = &program.paths[event.path];
            let site = self.sites[event.path][usize::from(rng.u8(..4) == 0)];
            let token = (path.mark == Mark::Token).then_some(&mut tokens[event.reference]);
            assert!(match path.is_get {
                true => rig.get(KEY, site, count, token),
                false => rig.put(KEY, site, count, token),
            });
            count += if path.is_get { 1 } else { -1 };
            seen += 1;
            if crate::os::ANNOUNCED.get() != announced {
                break;
            }
            if is_kref && count == 0 {
                rig.checks().end(KEY, site, 0, Ending::Zero);
            }
        }
        let teardown = rig.at("teardown");
        if program.fault != Fault::ExtraPut {
            let wait = Wait {
                handle: Some(handle),
                count: KEY,
                site: teardown,
                ..Wait::default()
            };
            let wait = rig.watchdog().begin_wait(wait).unwrap();
            rig.watchdog().watch(0, |_| Some(count));
            rig.watchdog().end_wait(wait);
        }
        rig.checks().finish_backlog();
        let mut finding = Finding::new().unwrap();
        assert!(rig.findings.after(0, &mut finding).is_some(), "{program:?}");
        rig.destroy(handle, Some(teardown));
        rig.findings.clear(None);
        (finding, seen)
    }

    /// Whether the finding points at the guilty function's call paths, and at no other's.
    fn is_right(&self, finding: &Finding, seen: usize) -> bool {
        let (symbols, blame) = (&self.rig.symbols, &finding.facts.blame);
        let is_blamed = |site: SiteId| match finding.holders().next().map(|holder| holder.holding) {
            _ if symbols.plain(site) != blame.site => false,
            _ if blame.basis == Basis::Caller => site == finding.facts.site,
            Some(Holding::Site(claim)) if self.program.fault != Fault::ExtraPut => {
                claim.stack == symbols.site(site).stack
            }
            _ => {
                let mut frames = symbols.frames(symbols.site(site).stack);
                blame.keeper == blame.site || frames.any(|frame| frame == blame.keeper)
            }
        };
        let paths = self.program.events[..seen].iter().map(|event| event.path);
        let paths = std::collections::BTreeSet::from_iter(paths);
        let blamed = paths
            .into_iter()
            .filter(|path| self.sites[*path].into_iter().any(is_blamed));
        let blamed = Vec::from_iter(blamed.map(|path| self.program.paths[path].function));
        !blamed.is_empty()
            && blamed
                .iter()
                .all(|function| *function == self.program.guilty)
    }
}

/// What became of one program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Outcome {
    is_leak: bool,
    can_be_decided: bool,
    basis: &'static str,
    is_right: bool,
}

/// How many programs had each outcome, and the seed of the first.
#[derive(Default)]
struct Results(BTreeMap<Outcome, (u64, u64)>);

impl Results {
    fn of(programs: u64, extra: Extra, is_wanted: fn(&Program) -> bool) -> Self {
        let first = setting("FIRST_SEED", 0);
        let seeds = first..first + setting("PROGRAMS", programs);
        let has_pipelines = extra == Extra::Pipelines;
        let mut results = Self::default();
        for first in seeds.clone().step_by(BATCH as usize) {
            let rig = Rig::with(Config {
                max_objects: 1024,
                max_symbols: 1 << 15,
                ..CONFIG
            });
            for seed in first..seeds.end.min(first + BATCH) {
                rig.upkeep();
                let program = Program::new(&mut Rng::with_seed(seed), has_pipelines);
                if !is_wanted(&program) {
                    continue;
                }
                let run = Run::new(&rig, &program, seed, extra);
                let (finding, seen) = run.play();
                let outcome = Outcome {
                    is_leak: program.fault != Fault::ExtraPut,
                    // The oracle takes a function to drop its own references, which a stage does not.
                    can_be_decided: !has_pipelines && oracle::can_be_decided(&program, seen),
                    basis: finding.facts.blame.basis.name(),
                    is_right: run.is_right(&finding, seen),
                };
                results.0.entry(outcome).or_insert((0, seed)).0 += 1;
            }
            assert_eq!(rig.dropped(), []);
        }
        results.print();
        results
    }

    fn count(&self, wanted: impl Fn(&Outcome) -> bool) -> u64 {
        let counts = self.0.iter().filter(|(outcome, _)| wanted(outcome));
        counts.map(|(_, (count, _))| count).sum()
    }

    /// How many in a hundred of the leaks, or of the extra puts, that can be decided are blamed rightly.
    fn share(&self, is_leak: bool) -> f64 {
        let counts = |outcome: &Outcome| outcome.is_leak == is_leak && outcome.can_be_decided;
        let (all, faults) = (
            self.count(counts),
            if is_leak { "leaks" } else { "extra puts" },
        );
        let right = self.count(|outcome| counts(outcome) && outcome.is_right);
        let share = 100.0 * right as f64 / all as f64;
        println!("{faults} that can be decided: {right} of {all} are right, {share:.1}%");
        share
    }

    fn sure_but_wrong(&self) -> u64 {
        let sure = [Basis::Exact, Basis::Totals].map(Basis::name);
        self.count(|outcome| !outcome.is_right && sure.contains(&outcome.basis))
    }

    /// A finding whose basis is `none` blames nobody, so it is undecided and not wrong.
    fn print(&self) {
        println!("fault      decidable  basis   verdict    programs  first seed");
        for (outcome, (count, seed)) in &self.0 {
            let Outcome {
                can_be_decided,
                basis,
                ..
            } = outcome;
            let fault = if outcome.is_leak { "leak" } else { "extra put" };
            let verdict = match outcome.is_right {
                true => "right",
                false if *basis == Basis::None.name() => "undecided",
                false => "wrong",
            };
            println!("{fault:10} {can_be_decided:10} {basis:7} {verdict:10} {count:8} {seed:11}");
        }
    }
}

fn setting(name: &str, default: u64) -> u64 {
    let number = |text: String| {
        text.parse()
            .unwrap_or_else(|_| panic!("{name} is not a number"))
    };
    std::env::var(name).map_or(default, number)
}

fn assert_blames_well(programs: u64, extra: Extra) {
    let results = Results::of(programs, extra, |_| true);
    let shares = [true, false].map(|is_leak| results.share(is_leak));
    assert_eq!(results.sure_but_wrong(), 0);
    assert!(shares.iter().all(|share| *share >= 95.0));
}

#[test]
fn planted_faults_are_blamed_and_no_wrong_blame_claims_to_be_sure() {
    assert_blames_well(100_000, Extra::Nothing);
}

#[test]
fn blame_is_as_good_when_the_kernel_calls_a_module_from_two_places() {
    assert_blames_well(20_000, Extra::TwoKernelCallers);
}

/// The core holds no driver's count, and an extra put would not make a count run out while the core holds it.
#[test]
fn a_leak_of_a_gid_entry_is_blamed_as_well_when_the_core_holds_that_too() {
    let leaks_gid = |it: &Program| it.subject == Subject::Gid && it.fault != Fault::ExtraPut;
    let [idle, busy] =
        [Extra::Nothing, Extra::BusyCore].map(|it| Results::of(50_000, it, leaks_gid));
    assert!(idle.share(true) - busy.share(true) < 1.0);
    assert_eq!(busy.sure_but_wrong(), 0);
}

/// A pipeline's middle stage looks like a function that drops its own references, so blame often names the
/// wrong stage. It must not claim to be sure of that.
#[test]
fn no_wrong_blame_in_a_pipeline_claims_to_be_sure() {
    let results = Results::of(20_000, Extra::Pipelines, |_| true);
    assert_eq!(results.sure_but_wrong(), 0);
}
