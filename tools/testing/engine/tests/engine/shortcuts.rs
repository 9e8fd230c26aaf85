// SPDX-License-Identifier: GPL-2.0

//! Memos and short cuts change no answer: the same events leave the same tallies, history and findings.

use crate::{
    engine::{
        event::SiteCount,
        inspect::Among,
        merge::Line,
        object::Count,
        shortcuts::{Get, Put, Recall},
        symbols::SiteId,
        tally::Role,
        Birth, Category, Config, Ending, Mask, Token,
    },
    os::{platform::Alone, CLOCK, CPU, PID, TRACING},
    rig::{for_seeds, Rig, CONFIG},
};
use fastrand::Rng;

/// Each event has this much time to itself. The ways differ in how often they read the clock within it.
const TICK: u64 = 1 << 12;

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Memos,
    NoMemos,
    /// While events are traced, none takes a short cut.
    NoShortcuts,
}

struct Run {
    rig: Rig,
    way: Way,
    recalled: usize,
}

impl Run {
    fn event(&mut self, is_get: bool, key: usize, event: SiteCount, mut token: Option<&mut Token>) {
        if self.way == Way::NoMemos {
            // SAFETY: There is no other thread.
            unsafe { self.rig.forget_memos() };
        }
        let (rig, lent) = (&self.rig, token.as_deref_mut());
        let (site, before) = (event.site(), event.value());
        let is_recalled = Alone::for_shortcut(|alone| match is_get {
            true => rig.shortcut::<Recall, Get>(alone, key, event, lent),
            false => rig.shortcut::<Recall, Put>(alone, key, event, lent),
        });
        match (is_recalled, is_get) {
            (true, _) => self.recalled += 1,
            (_, true) => _ = rig.get(key, site, before, token),
            (_, false) => _ = rig.put(key, site, before, token),
        }
    }

    /// All that a reader can learn, with times in ticks.
    fn outcome(&self) -> Vec<String> {
        let (rig, mut lines) = (&self.rig, Vec::new());
        for (_, slot) in rig.slots() {
            let object = slot.object.lock();
            lines.extend(object.tallies.iter().map(|tally| {
                let pairing = match tally.key.is_get() {
                    true => format!("{} since {}", tally.held(), tally.since() / TICK),
                    // Tokens settle the pairing, and nobody asks which of their gets was the usual one.
                    false if tally.partner().is(Role::TokenGet) => "tokens".into(),
                    false => format!("{:?}", tally.partner()),
                };
                let last = (tally.last / TICK, tally.task, tally.cpu, tally.before());
                format!(
                    "{:?} {:?} {} {pairing} {last:?}",
                    object.label, tally.key, tally.total
                )
            }));
        }
        rig.each(Among::Held, |inspector| {
            let claims = std::iter::from_fn(|| inspector.next_claim());
            lines.extend(claims.map(|claim| {
                format!(
                    "claim {:?}",
                    (claim.site, claim.keeper, claim.unpaired, claim.count)
                )
            }));
        });
        let mut merge = rig.history.read(Mask::ALL).unwrap();
        while let Some((category, line)) = merge.line() {
            if let Line::Run(mut run) = *line {
                run.record.stamp.time /= TICK;
                run.until /= TICK;
                lines.push(format!("{category:?} {run:?}"));
            }
            merge.advance();
        }
        lines.push(format!("{:?} {:?}", rig.verdicts(), rig.dropped()));
        lines
    }
}

/// A reference that is out: which of the pairs of sites took it, and its token.
type Held = (usize, Option<Token>);

/// Objects are born, and die or leak, at a few addresses. References on them overlap, and now and then one
/// is dropped twice. With `has_guesses`, some puts have neither a token nor a tag of their own.
fn play(mut rng: Rng, way: Way, has_guesses: bool) -> Run {
    CLOCK.set(1);
    let rig = Rig::with(Config {
        cpus: 2,
        ring_bytes: 1 << 16,
        ..CONFIG
    });
    let pairs = Vec::from_iter((0..[2, 3, 6, 24][rng.usize(..4)]).map(|pair| {
        let tag = if has_guesses {
            ["", "", "io"][pair % 3].into()
        } else {
            format!("{pair}")
        };
        let mut site = |line| {
            rig.tagged(
                "ulp",
                ["open", "work"][rng.usize(..2)],
                pair as u32 * 2 + line,
                &tag,
            )
        };
        ([site(0), site(1)], rng.u8(..3) == 0)
    }));
    let shared_put = rig.at("drop_any_token");
    let mut run = Run {
        rig,
        way,
        recalled: 0,
    };
    let mut objects: [Option<Vec<Held>>; 4] = Default::default();
    let (mut object, mut pair) = (0, 0);
    TRACING.set(way == Way::NoShortcuts);
    for tick in 1..3000 {
        CLOCK.set(tick * TICK);
        if rng.u8(..4) == 0 {
            (object, pair) = (rng.usize(..objects.len()), rng.usize(..pairs.len()));
        }
        if rng.u8(..50) == 0 {
            CPU.set(rng.u32(..2));
            PID.set(rng.u32(1..3));
        }
        let key = 0x1000 + object * 64;
        let Some(held) = &mut objects[object] else {
            let count = [Count::Refcount, Count::Probed, Count::Open][rng.usize(..3)];
            let category = if count == Count::Refcount {
                Category::Driver
            } else {
                Category::Gid
            };
            run.rig.create(Birth {
                count,
                initial: 1,
                ..run.rig.birth(key, category)
            });
            objects[object] = Some(Vec::new());
            continue;
        };
        let before = held.len() as i32 + 1;
        if rng.u16(..400) == 0 {
            run.rig
                .checks()
                .end(key, SiteId::NONE, before, Ending::Destroy);
            run.event(false, key, SiteCount::new(pairs[pair].0[1], 1), None);
            objects[object] = None;
        } else if rng.usize(..held.len() + 1) == 0 && rng.u8(..8) != 0 || held.is_empty() {
            let ([get, _], has_token) = pairs[pair];
            let mut token = has_token.then(Token::default);
            run.event(true, key, SiteCount::new(get, before), token.as_mut());
            held.push((pair, token));
        } else {
            let (pair, mut token) = held.swap_remove(rng.usize(..held.len()));
            let is_shared = token.is_some() && rng.u8(..4) == 0;
            let put = if is_shared {
                shared_put
            } else {
                pairs[pair].0[1]
            };
            for _ in 0..1 + usize::from(token.is_some() && rng.u8(..200) == 0) {
                run.event(false, key, SiteCount::new(put, before), token.as_mut());
            }
        }
        run.rig.upkeep();
    }
    TRACING.set(false);
    CPU.set(0);
    PID.set(1);
    run
}

fn compare(other: Way, has_guesses: bool) {
    let mut recalled = 0;
    for_seeds(40, |rng| {
        let [ours, theirs] = [Way::Memos, other].map(|way| {
            let run = play(rng.clone(), way, has_guesses);
            (run.recalled, run.outcome())
        });
        for (ours, theirs) in ours.1.iter().zip(&theirs.1) {
            assert_eq!(ours, theirs);
        }
        assert_eq!((ours.1.len(), theirs.0), (theirs.1.len(), 0));
        recalled += ours.0;
    });
    assert!(recalled > 40 * 1000, "only {recalled} events used a memo");
}

#[test]
fn memos_change_nothing() {
    compare(Way::NoMemos, true);
}

/// A put that follows directly on its usual partner takes that, where the whole search may guess otherwise.
/// So the two are compared where tags and tokens leave nothing to guess.
#[test]
fn short_cuts_change_nothing() {
    compare(Way::NoShortcuts, false);
}
