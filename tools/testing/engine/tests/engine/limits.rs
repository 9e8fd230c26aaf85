// SPDX-License-Identifier: GPL-2.0

//! The same events, with tiny limits and with none. A limit may cost a verdict, but never in silence.

use crate::{
    engine::{
        finding::Type,
        object::{Count, Owner},
        Category, Config, Ending, Hold, Mask, Parent, Presence, Wait,
    },
    os::CLOCK,
    rig::{for_seeds, member, once, process, Rig, CONFIG},
};
use fastrand::Rng;
use std::collections::BTreeMap;

const DEVICE: usize = 1;

#[derive(Clone)]
enum Event {
    Make {
        key: usize,
        category: Category,
        pid: u32,
        parent: Option<usize>,
        line: u32,
    },
    /// `uses` is the true count. A kernel client frees a PD whatever that is.
    Destroy {
        key: usize,
        category: Category,
        pid: u32,
        uses: i32,
    },
    Get {
        key: usize,
        line: u32,
        before: i32,
    },
    Put {
        key: usize,
        line: u32,
        before: i32,
    },
    End {
        key: usize,
        value: i32,
    },
    Hang,
    Removal,
}

impl Event {
    /// The categories that its verdict rests on.
    fn rests_on(&self) -> Mask {
        match self {
            Self::Destroy { category, .. } => category.counted_children().with((*category).into()),
            Self::Hang | Self::Removal => Mask::VERBS.with(Category::Device.into()),
            _ => Category::Driver.into(),
        }
    }
}

/// Programs and drivers that do most things right.
fn script(rng: &mut Rng) -> Vec<Event> {
    let mut events = Vec::new();
    let mut objects: Vec<(usize, Category, u32, Option<usize>)> = Vec::new();
    let mut counts: Vec<(usize, Vec<u32>)> = Vec::new();
    let most = rng.usize(4..40);
    for key in 2..400 {
        let line = rng.u32(..200);
        match rng.u8(..10) {
            0..=3 if objects.len() < most => {
                let pds = Vec::from_iter(objects.iter().filter(|it| it.1 == Category::Pd).copied());
                let made = match rng.choice(pds).filter(|_| rng.u8(..3) > 0) {
                    Some(pd) => (
                        key,
                        [Category::Mr, Category::Ah][rng.usize(..2)],
                        pd.2,
                        Some(pd.0),
                    ),
                    None => (key, Category::Pd, rng.u32(..4), None),
                };
                objects.push(made);
                events.push(Event::Make {
                    key,
                    category: made.1,
                    pid: made.2,
                    parent: made.3,
                    line,
                });
            }
            0..=5 if !objects.is_empty() => {
                let index = rng.usize(..objects.len());
                let (key, category, pid, _) = objects[index];
                let uses = objects.iter().filter(|it| it.3 == Some(key)).count() as i32;
                events.push(Event::Destroy {
                    key,
                    category,
                    pid,
                    uses,
                });
                if uses == 0 || pid == 0 {
                    objects.remove(index);
                }
            }
            6 if counts.len() < 3 => {
                counts.push((key, Vec::new()));
                events.push(Event::Make {
                    key,
                    category: Category::Driver,
                    pid: 0,
                    parent: None,
                    line,
                });
            }
            6..=8 if !counts.is_empty() => {
                let index = rng.usize(..counts.len());
                let (key, held) = &mut counts[index];
                let (key, before) = (*key, held.len() as i32);
                match rng.u8(..8) {
                    0..=3 => {
                        held.push(line);
                        events.push(Event::Get { key, line, before });
                    }
                    4..=6 if before > 0 => events.push(Event::Put {
                        key,
                        line: held.pop().unwrap(),
                        before,
                    }),
                    _ => {
                        counts.remove(index);
                        events.push(Event::End { key, value: before });
                    }
                }
            }
            _ if rng.u8(..8) == 0 => events.push(Event::Hang),
            _ => {}
        }
    }
    events.push(Event::Removal);
    events
}

fn play(rig: &Rig, event: &Event) {
    let site = |word: &str, line: u32| rig.tagged("ulp", &format!("{word}_{line}"), line, "");
    let checks = rig.checks();
    match *event {
        Event::Make {
            key,
            category,
            pid,
            parent,
            line,
        } => {
            let (owner, mut birth) = (process(pid, pid), rig.birth(key, category));
            let parents = [
                member(DEVICE),
                parent.map_or(
                    Parent {
                        key: 0,
                        hold: Hold::Once,
                    },
                    once,
                ),
            ];
            birth.site = site("make", line);
            match category {
                Category::Driver => birth.count = Count::Atomic,
                _ => birth.parents = &parents,
            }
            if pid != 0 {
                birth.owner = Owner::Process(&owner);
            }
            rig.create(birth);
        }
        Event::Destroy {
            key,
            category,
            pid,
            uses,
        } => {
            let Some(handle) = rig.handle(key) else {
                return;
            };
            if pid != 0 && uses > 0 {
                return checks.refused(handle, rig.at("free"), uses, true);
            }
            if pid == 0 && category == Category::Pd {
                checks.check_uses(handle, rig.at("free"), || uses);
            }
            rig.destroy(handle, Some(rig.at("free")));
        }
        Event::Get { key, line, before } => _ = rig.get(key, site("use", line), before, None),
        Event::Put { key, line, before } => _ = rig.put(key, site("use", line), before, None),
        Event::End { key, value } => checks.end(key, rig.at("free"), value, Ending::Destroy),
        Event::Hang => {
            let wait = Wait {
                handle: rig.handle(DEVICE),
                ..Wait::default()
            };
            let wait = rig.watchdog().begin_wait(wait).unwrap();
            rig.watchdog().watch(0, |_| None);
            rig.watchdog().end_wait(wait);
        }
        Event::Removal => checks.check_removal(DEVICE, Mask::VERBS, rig.at("free"), |_, _| {
            Presence::Unlisted
        }),
    }
}

/// The type, the category and the guilty function.
type Verdict = (Type, Category, String);

struct Run {
    rig: Rig,
    seen: BTreeMap<u64, u64>,
}

impl Run {
    fn new(config: Config) -> Self {
        let rig = Rig::with(config);
        rig.object(DEVICE, Category::Device, &[]);
        Self {
            rig,
            seen: BTreeMap::new(),
        }
    }

    /// The findings that the event makes or repeats, and whether each says that it is partial.
    fn step(&mut self, event: &Event) -> BTreeMap<Verdict, bool> {
        let rig = &self.rig;
        let totals = || Type::ALL.map(|it| rig.findings.counts().of(it).total);
        let before = totals();
        play(rig, event);
        if totals() == before {
            return BTreeMap::new();
        }
        let facts = rig.findings().into_iter().map(|it| it.facts);
        let news = facts
            .filter(|it| self.seen.insert(it.number, it.life.repeats) != Some(it.life.repeats));
        let function = |site| rig.text(rig.symbols.site(site).function);
        let verdicts = news.map(|it| {
            (
                (
                    it.kind(),
                    it.subject.identity.category,
                    function(it.blame.site),
                ),
                it.partial,
            )
        });
        verdicts.collect()
    }

    /// Whether a finding has been lost since `time`.
    fn has_lost_since(&self, time: u64) -> bool {
        let kept = self.rig.findings().into_iter().map(|it| it.facts.life.lost);
        kept.chain([self.rig.findings.counts().lost])
            .any(|it| it >= Some(time))
    }
}

#[test]
fn a_verdict_under_tiny_limits_is_the_same_or_is_marked_as_incomplete() {
    let (mut same, mut partial, mut missing) = (0, 0, 0);
    for_seeds(150, |rng| {
        let mut whole = Run::new(CONFIG);
        let mut tiny = Run::new(Config {
            max_objects: [8, 24, 64][rng.usize(..3)],
            max_findings: [4, 128][rng.usize(..2)],
            max_symbols: [48, 4096][rng.usize(..2)],
            ..CONFIG
        });
        for event in script(rng) {
            let start = CLOCK.get();
            let (right, given) = (whole.step(&event), tiny.step(&event));
            for (verdict, is_partial) in &given {
                let is_right = right.contains_key(verdict);
                // A repeat keeps its first culprit. If that finding was lost, a newer holder is named.
                let is_anew = verdict.0 == Type::Busy && tiny.has_lost_since(0);
                assert!(
                    is_right || *is_partial || is_anew,
                    "{verdict:?} is not among {right:?}"
                );
                let is_real = right
                    .keys()
                    .any(|it| (it.0, it.1) == (verdict.0, verdict.1));
                assert!(is_real, "{verdict:?} is a false finding");
                *(if is_right { &mut same } else { &mut partial }) += 1;
            }
            // A refusal has one verdict, so one that was given has been judged above.
            let is_missing = |it: &&Verdict| match it.0 {
                Type::Busy => given.is_empty(),
                _ => !given.contains_key(*it),
            };
            for verdict in right.keys().filter(is_missing) {
                let has_gap = event
                    .rests_on()
                    .iter()
                    .any(|it| tiny.rig.coverage.last_gap(it).is_some());
                assert!(
                    has_gap || tiny.has_lost_since(start),
                    "{verdict:?} is lost in silence"
                );
                missing += 1;
            }
            if tiny.rig.symbols.want_collection() {
                tiny.rig.collect_symbols();
            }
        }
        assert_eq!(whole.rig.dropped(), []);
    });
    assert!(
        same > 1000 && partial > 20 && missing > 500,
        "{same} {partial} {missing}"
    );
}
