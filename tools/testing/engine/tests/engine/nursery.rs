// SPDX-License-Identifier: GPL-2.0

//! Young objects and brief waits give the same answers as any others.

use crate::{
    engine::{
        brief::Brief,
        details::{Details, Region},
        event::{Notice, Op},
        finding::{Holding, Type},
        inspect::Among,
        merge::Line,
        object::{Handle, Identity, Owner, Process},
        symbols::Name,
        Birth,
        Category::{self, *},
        Config, Mask, Parent, Presence, Summary, Wait,
    },
    os::{CLOCK, CPU, LOCKINGS, PID},
    rig::{for_seeds, member, once, process, Rig, CONFIG},
};
use fastrand::Rng;
use std::{
    collections::{BTreeMap, BTreeSet},
    thread,
};

const DEVICE: usize = 8;
const GIDS: [usize; 3] = [16, 24, 32];

/// So many CPUs could have more young objects than half of `max_objects`, so their nursery is closed.
fn rig(has_nursery: bool) -> Rig {
    let rig = Rig::with(Config {
        cpus: if has_nursery { 4 } else { 32 },
        max_objects: 4096,
        max_findings: 1024,
        ..CONFIG
    });
    rig.object(DEVICE, Device, &[]);
    for key in GIDS {
        rig.object(key, Gid, &[member(DEVICE)]);
    }
    rig
}

fn marked(pid: u32) -> Process {
    Process {
        hash: u64::from(pid) + 1,
        cgroup: Name(2),
        ..process(pid, pid % 2)
    }
}

/// An RDMA stack that makes the same calls for the same seed. Addresses are soon used again.
struct Stack<'a> {
    rig: &'a Rig,
    rng: Rng,
    /// By key: the object, its kind and its parents.
    live: BTreeMap<usize, (Handle, Category, Vec<usize>)>,
}

impl Stack<'_> {
    fn any(&mut self, is_meant: impl Fn(Category) -> bool) -> Option<usize> {
        let meant = self.live.iter().filter(|(_, object)| is_meant(object.1));
        self.rng.choice(Vec::from_iter(meant.map(|(key, _)| *key)))
    }

    fn gids(&mut self) -> [usize; 2] {
        [(); 2].map(|()| GIDS.get(self.rng.usize(..6)).copied().unwrap_or(0))
    }

    fn give_birth(&mut self) {
        let key = self.rng.usize(1..200) * 4104;
        let kind = [Pd, Cq, Qp, Qp, Mr, Mr, Mr, Ah, Cm, Mad][self.rng.usize(..10)];
        let wanted: &[Category] = match kind {
            Qp => &[Pd, Cq, Cq],
            Mr | Ah => &[Pd],
            _ => &[],
        };
        let held = Vec::from_iter(wanted.iter().filter_map(|it| self.any(|kind| kind == *it)));
        // Now and then a death is missed, and the address is all that shows it.
        if held.contains(&key) || (self.live.contains_key(&key) && self.rng.u8(..20) != 0) {
            return;
        }
        let mut parents = Vec::from_iter(held.iter().map(|key| once(*key)));
        parents.extend((kind != Cm).then_some(member(DEVICE)));
        let owner = marked(self.rng.u32(1..4));
        let mut birth = Birth {
            parents: &parents,
            ..self.rig.birth(key, kind)
        };
        if self.rng.u8(..3) != 0 {
            birth.owner = Owner::Process(&owner);
        }
        match kind {
            Ah => birth.fixtures = self.gids(),
            Cm => birth.identity.dev = Name::NONE,
            Mr => {
                birth.details = Details::Region(Region {
                    pinned: self.rng.bool().then(|| self.rng.u64(..1 << 30)),
                    rkey: self.rng.u32(..),
                    ..Region::default()
                })
            }
            _ => {}
        }
        let handle = self.rig.create(birth).unwrap();
        self.live.insert(key, (handle, kind, held));
    }

    fn users(&self, key: usize) -> i32 {
        let parents = self.live.values().flat_map(|object| &object.2);
        parents.filter(|parent| **parent == key).count() as i32
    }

    /// The newest objects are the likeliest to die.
    fn end_life(&mut self) -> Option<()> {
        let keys = [(); 4].map(|()| self.any(|_| true));
        let key = keys.into_iter().flatten();
        let key = key.max_by_key(|key| self.live[key].0.serial)?;
        let (handle, users, site) = (self.live[&key].0, self.users(key), self.rig.at("end"));
        match (users, self.rng.u8(..60)) {
            (0, 0) => self.rig.checks().check_uses(handle, site, || 0),
            (0, _) | (_, 0) => {}
            (_, 1) => {
                self.rig.checks().refused(handle, site, users, false);
                return None;
            }
            _ => return None,
        }
        assert_eq!(self.rig.begin_destroy(key)?.0, handle);
        match self.rng.u8(..20) {
            0 => assert!(self.rig.set_dying(handle, false)),
            1 => {}
            _ => {
                self.rig.destroy(handle, Some(site));
                self.live.remove(&key);
            }
        }
        Some(())
    }

    /// While it `grows`, one CPU makes objects faster than they die, and so they outlast their youth.
    fn step(&mut self, grows: bool) -> Option<()> {
        CPU.set(if grows { 0 } else { self.rng.u32(..4) });
        let (rig, gids) = (self.rig, self.gids());
        match self.rng.u8(..100) {
            0..=39 => self.give_birth(),
            40..=74 if grows => self.give_birth(),
            40..=84 => self.end_life()?,
            85..=89 => rig.set_fixtures(self.any(|kind| kind == Qp)?, Gid, gids),
            90..=93 => {
                let (key, name) = (self.any(|kind| kind == Cm)?, rig.name(b"dev0"));
                assert!(rig.complete(key, (name, Some(7)), &[member(DEVICE)], gids));
            }
            94 => {
                let (mr, pd) = (self.any(|kind| kind == Mr)?, self.any(|kind| kind == Pd)?);
                rig.reparent(mr, Pd, &[once(pd)]);
                self.live.get_mut(&mr)?.2 = vec![pd];
            }
            95 | 96 => assert!(rig.lend(self.any(|kind| kind == Mr)?, rig.at("borrow"))),
            _ => {
                let notice = Notice { kind: 1, number: 2 };
                rig.notify(self.any(|_| true)?, Op::Event, notice, rig.at("event"));
            }
        }
        Some(())
    }
}

fn describe(object: &Summary) -> String {
    let owner = match object.owner {
        Owner::Module(name) => name.0,
        Owner::Process(process) => process.pid << 16,
    };
    // How often the engine reads the clock in one step is its own affair.
    let times = [Some(object.born), object.died].map(|time| time.map(|time| time >> 10));
    let (identity, details, balance) = (object.identity, object.details, object.balance);
    let sites = [object.site, object.death_site];
    format!("{identity:?} {owner} {times:?} {details:?} {balance:?} {sites:?}")
}

/// All that users can read, but the graveyard.
fn answers(rig: &Rig) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    let mut pinned = BTreeMap::<u32, (u64, u32)>::new();
    let mut index = 0;
    while let Some((next, sums)) = rig.pinned_after(index) {
        let total = pinned.entry(sums.process.pid).or_default();
        (index, *total) = (next, (total.0 + sums.bytes, total.1 + sums.unknown));
    }
    lines.insert(format!(
        "{pinned:?} {} {:?}",
        rig.live_objects(),
        rig.dropped()
    ));
    rig.each(Among::Live, |it| {
        let parents = BTreeSet::from_iter(it.parents());
        lines.insert(format!("{} {parents:?}", describe(&it.summary)));
    });
    rig.each(Among::Held, |it| {
        let claims = std::iter::from_fn(|| it.next_claim());
        let claims = Vec::from_iter(claims.map(|claim| claim.unpaired));
        lines.insert(format!("held {} {claims:?}", it.summary.identity.serial));
    });
    for (_, account) in rig.accounts.after(0) {
        let counts = Category::ALL.map(|kind| account.counts(kind).map(|it| it.values()));
        lines.insert(format!("{:?} {counts:?}", account.owner()));
    }
    let mut leaks = BTreeMap::<_, u64>::new();
    for finding in rig.findings() {
        let facts = &finding.facts;
        // Of leaks that are alike, whichever a removal meets first stands for the rest.
        if facts.kind() == Type::Leak {
            let culprit = facts.blame.culprit.process().map(|process| process.pid);
            *leaks
                .entry((
                    facts.subject.identity.category as u8,
                    facts.blame.site.0,
                    culprit,
                ))
                .or_default() += facts.life.repeats + 1;
            continue;
        }
        let holders = finding.holders().map(|holder| match &holder.holding {
            Holding::Child { child, count, .. } => format!("{count} {}", describe(child)),
            Holding::Site(claim) => claim.unpaired.to_string(),
        });
        let verdict = (
            facts.kind(),
            facts.blame.site,
            facts.unexplained,
            facts.partial,
        );
        let (subject, holders) = (describe(&facts.subject), Vec::from_iter(holders));
        lines.insert(format!(
            "{} {verdict:?} {subject} {holders:?}",
            facts.number
        ));
    }
    lines.insert(format!("{leaks:?}"));
    let mut merge = rig.history.read(Mask::ALL).unwrap();
    while let Some((category, line)) = merge.line() {
        if let Line::Run(run) = line {
            let event = (run.record.op, run.record.label, run.record.value);
            lines.insert(format!(
                "{category:?} {} {} {event:?}",
                run.record.stamp.cpu, run.seq
            ));
        }
        merge.advance();
    }
    lines
}

fn graves(rig: &Rig) -> BTreeSet<String> {
    let mut graves = BTreeSet::new();
    rig.each(Among::Dead, |it| {
        assert!(graves.insert(describe(&it.summary)))
    });
    graves
}

/// What a reader sees every so often, the graves at the end, and how many locks the calls took.
fn play(seed: u64, has_nursery: bool) -> (Vec<BTreeSet<String>>, BTreeSet<String>, usize) {
    CLOCK.set(0);
    let rig = &rig(has_nursery);
    let (rng, live) = (Rng::with_seed(seed), BTreeMap::new());
    let (mut stack, mut seen, mut lockings) = (Stack { rig, rng, live }, Vec::new(), 0);
    for step in 1..30_000 {
        CLOCK.set(step << 10 | 1 << 30);
        LOCKINGS.set(0);
        stack.step(step % 3000 > 2700);
        lockings += LOCKINGS.get();
        rig.checks().finish_backlog();
        rig.upkeep();
        if stack.rng.u32(..1500) == 0 {
            seen.push(answers(rig));
        }
    }
    rig.checks()
        .check_removal(DEVICE, Mask::CLIENT_MADE, rig.at("remove"), |_, _| {
            Presence::Listed(None)
        });
    seen.push(answers(rig));
    let types = BTreeSet::from_iter(rig.verdicts().iter().map(|verdict| verdict.0.name()));
    assert!(types.is_superset(&["busy", "leak"].into()), "{types:?}");
    (seen, graves(rig), lockings)
}

#[test]
fn the_nursery_changes_no_answer() {
    for_seeds(4, |rng| {
        let seed = rng.u64(..);
        let (plain, plain_graves, plain_lockings) = play(seed, false);
        let (young, young_graves, young_lockings) = play(seed, true);
        assert_eq!(plain.len(), young.len());
        for (plain, young) in plain.iter().zip(&young) {
            let differences = Vec::from_iter(plain.symmetric_difference(young));
            assert!(differences.is_empty(), "{differences:#?}");
        }
        let lost = plain_graves.difference(&young_graves).count();
        assert_eq!(lost, 0, "of {}", plain_graves.len());
        assert!(young_lockings < plain_lockings, "the nursery was not used");
    });
}

fn live_and_die(rig: &Rig, owner: &Process, key: usize, parents: &[Parent]) -> u64 {
    let mr = rig.object_of(owner, key, Mr, parents);
    rig.begin_destroy(key).unwrap();
    rig.destroy(mr, Some(rig.at("end")));
    rig.upkeep();
    mr.serial
}

#[test]
fn a_short_life_takes_no_lock_but_its_own() {
    let (rig, owner) = (rig(true), marked(1));
    let locks_for = |lives| {
        LOCKINGS.set(0);
        (0..lives).for_each(|_| _ = live_and_die(&rig, &owner, 4104, &[member(DEVICE)]));
        LOCKINGS.get()
    };
    assert_ne!(locks_for(2000), 0);
    assert_eq!(locks_for(2000), 0);
    assert_eq!(rig.serials(Among::Dead).last(), Some(&4004));
}

#[test]
fn one_tenants_churn_leaves_the_young_dead_of_another() {
    let (rig, quiet, busy) = (rig(true), marked(1), marked(2));
    let graves = BTreeSet::from_iter((0..10).map(|_| live_and_die(&rig, &quiet, 4104, &[])));
    (0..5000).for_each(|_| _ = live_and_die(&rig, &busy, 4104, &[]));
    assert!(rig.serials(Among::Dead).is_superset(&graves));
}

#[test]
fn processes_that_come_and_go_leave_nothing_behind() {
    let rig = rig(true);
    let bytes_after = |pids: std::ops::Range<u32>| {
        for owner in pids.map(marked) {
            (0..3).for_each(|_| _ = live_and_die(&rig, &owner, 4104, &[]));
        }
        rig.bytes()
    };
    assert_eq!(bytes_after(1..4000), bytes_after(4000..20_000));
    assert_eq!(rig.dropped(), []);
}

#[test]
fn the_young_count_toward_max_objects() {
    let (rig, owner) = (rig(true), marked(1));
    let mut born = 4;
    for key in (1..5000).map(|number| number * 4104) {
        CPU.set(born % 4);
        let mut birth = rig.birth(key, Pd);
        if born < 1000 {
            birth.owner = Owner::Process(&owner);
        }
        born += u32::from(rig.create(birth).is_some());
        rig.upkeep();
    }
    assert_eq!((born, rig.live_objects()), (4096, 4096));
}

#[test]
fn a_check_sees_every_young_child_while_others_are_born_and_die() {
    let rig = &rig(true);
    thread::scope(|scope| {
        for cpu in 0..3 {
            scope.spawn(move || {
                CPU.set(cpu);
                let (owner, pd) = (marked(cpu + 1), (cpu as usize + 1) << 20);
                for round in 0..20_000 {
                    // The host's CPUs have a clock each, so a parent must be this thread's own.
                    let parent = rig.object_of(&owner, pd, Pd, &[]);
                    let child = rig.object_of(&owner, pd + 8, Mr, &[once(pd)]);
                    if round % 16 == 0 {
                        assert!(rig.may_have_child(parent, |_| true));
                    }
                    rig.destroy(child, Some(rig.at("end")));
                    rig.destroy(parent, Some(rig.at("end")));
                    rig.upkeep();
                }
            });
        }
    });
    assert_eq!((rig.live_objects(), rig.dropped()), (4, vec![]));
    assert!(rig.pinned_after(0).is_none());
}

fn brief(rig: &Rig, function: &'static &'static str, handle: Option<Handle>) -> Brief {
    Brief {
        slot: handle.unwrap_or_default().index,
        category: Cm,
        dev: Name::NONE,
        function,
        site: rig.at("caller"),
        provider: None,
    }
}

/// More waits than a task has places for, so that both ways into the table are mixed.
#[test]
fn of_nested_brief_waits_the_innermost_is_reported() {
    const FUNCTIONS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
    for depth in 1..=FUNCTIONS.len() {
        let stuck = [true, false].map(|is_brief| {
            let rig = rig(true);
            let (id, watchdog) = (rig.object(4104, Cm, &[]), rig.watchdog());
            // Another task of the same group takes the first place, and soon gives it back.
            PID.set(129);
            let mut other = watchdog.begin_brief(|| brief(&rig, &"other", None));
            PID.set(1);
            let mut waits = Vec::new();
            for function in &FUNCTIONS[..depth] {
                let handle = waits.is_empty().then_some(id);
                waits.extend(match is_brief {
                    true => watchdog.begin_brief(|| brief(&rig, function, handle)),
                    false => watchdog.begin_wait(Wait {
                        handle,
                        subject: Identity::of(Cm),
                        function,
                        site: rig.at("caller"),
                        ..Wait::default()
                    }),
                });
                other.take().inspect(|wait| watchdog.end_wait(*wait));
            }
            CLOCK.set(CLOCK.get() + 10_000);
            watchdog.take_in_all();
            watchdog.watch(5000, |_| None);
            let findings = rig.findings();
            assert_eq!((findings.len(), rig.waits.overdue()), (1, 1));
            waits.iter().rev().for_each(|wait| watchdog.end_wait(*wait));
            assert!(rig.waits.overdue() == 0 && !rig.waits.has_unjudged(0));

            let facts = &findings[0].facts;
            let crate::engine::cause::Cause::Stuck(hang) = facts.cause else {
                panic!("it is not {:?}", Type::Stuck);
            };
            (
                hang.function,
                facts.subject.identity.serial,
                facts.noticer.task,
            )
        });
        assert_eq!((stuck[0], stuck[0].0), (stuck[1], FUNCTIONS[depth - 1]));
    }
}
