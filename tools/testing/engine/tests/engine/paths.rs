// SPDX-License-Identifier: GPL-2.0

//! References that go through shared helpers are blamed on the caller that keeps them.

use crate::{
    engine::{
        finding::{Basis, Type},
        inspect::Among,
        merge::Line,
        object::{Count, Identity},
        symbols::Site,
        tally::SITES_MAX,
        Birth, Category, Ending, Reason,
    },
    rig::{for_seeds, Idle, Rig},
};

fn with_gid() -> Rig {
    let rig = Rig::new();
    rig.create(Birth {
        count: Count::Probed,
        ..rig.birth(1, Category::Gid)
    });
    rig
}

fn keepers(rig: &Rig) -> Vec<(String, u64)> {
    let claims = rig.claims().into_iter();
    claims
        .map(|it| (rig.function(it.keeper), it.unpaired))
        .collect()
}

/// Up to eight references are in flight, and the puts come in any order.
#[test]
fn the_caller_that_leaks_is_named_among_ten_that_overlap() {
    for_seeds(60, |rng| {
        let (rig, depth) = (with_gid(), rng.usize(1..=3));
        let path = |helpers: [&str; 3], caller: &str| {
            rig.through(&[&helpers[..depth], &[caller, "dispatch"]].concat())
        };
        let (mut due, mut leaks) = (Vec::new(), 0);
        for _ in 0..1500 {
            let number = rng.usize(..11);
            let caller = format!("caller{number}");
            rig.get(1, path(["take1", "take2", "take3"], &caller), 1, None);
            // Half of them hand the reference on, each to a function of its own.
            let finisher = if number % 2 == 0 {
                caller
            } else {
                format!("finish{number}")
            };
            match number == 10 && (leaks == 0 || rng.usize(..30) == 0) {
                true => leaks += 1,
                false => due.push(path(["drop1", "drop2", "drop3"], &finisher)),
            }
            while due.len() > rng.usize(..8) {
                rig.put(1, due.swap_remove(rng.usize(..due.len())), 2, None);
            }
        }
        due.into_iter()
            .for_each(|it| assert!(rig.put(1, it, 2, None)));
        assert_eq!(keepers(&rig), [("caller10".into(), leaks)]);
    });
}

/// Workers run at about the same point in each round, so they take the same wrong get each time.
#[test]
fn neither_workers_nor_a_loop_that_empties_a_list_shift_the_blame() {
    for_seeds(300, |rng| {
        let has_owner = rng.bool();
        let rig = if has_owner { Rig::new() } else { with_gid() };
        if has_owner {
            rig.counted(1);
        }
        let get = |caller: &str| rig.get(1, rig.through(&["take", caller, "main"]), 1, None);
        let put = |path: &[&str]| rig.put(1, rig.through(&[&["drop"], path].concat()), 2, None);
        let hold = |first: usize| (0..6).all(|it| get(&format!("hold{}", first + it % 3)));
        let (delays, jitter) = ([(); 3].map(|_| rng.usize(..7)), rng.usize(1..5));
        let leak = (rng.usize(..40), 3);
        hold(0);
        for round in 0..40 {
            let mut due = Vec::new();
            for step in 0..6 {
                let user = format!("use{step}");
                if let Some(delay) = delays.get(step / 2).filter(|_| step % 2 == 0) {
                    get(&format!("start{step}"));
                    due.push((step + delay + rng.usize(..jitter), step));
                }
                get(&user);
                for (_, worker) in due.iter().filter(|it| it.0 == step) {
                    put(&[&format!("finish{worker}")]);
                }
                if (round, step) != leak {
                    put(&[&user, "main"]);
                }
            }
            for (_, worker) in due.iter().filter(|it| it.0 >= 6) {
                put(&[&format!("finish{worker}")]);
            }
        }
        hold(3);
        (0..12).for_each(|_| assert!(put(&["empty_list", "exit"])));
        if has_owner {
            rig.put(1, rig.through(&["close"]), 2, None);
        }
        assert_eq!(keepers(&rig), [("use3".into(), 1)]);
    });
}

#[test]
fn a_function_that_drops_what_it_takes_is_no_helper() {
    let rig = with_gid();
    for caller in ["open", "probe"] {
        rig.get(1, rig.through(&["configure", caller]), 1, None);
    }
    rig.put(1, rig.through(&["configure", "open"]), 2, None);
    assert_eq!(keepers(&rig), [("configure".into(), 1)]);
}

#[test]
fn a_helper_is_known_from_its_other_objects() {
    let rig = Rig::new();
    for (key, caller) in [(1, "healthy"), (2, "leaky")] {
        let path = rig.through(&["make_pd", caller, "dispatch"]);
        let (site, stack) = (rig.symbols.plain(path), rig.symbols.site(path).stack);
        rig.create(Birth {
            site,
            stack,
            ..rig.birth(key, Category::Pd)
        });
    }
    rig.destroy(rig.handle(1).unwrap(), Some(rig.at("free")));
    rig.module_left(rig.name(b"ulp"), &mut Idle).unwrap();
    let blame = rig.findings()[0].facts.blame;
    assert_eq!(
        (rig.function(blame.keeper), blame.basis),
        ("leaky".into(), Basis::Maker)
    );
}

#[test]
fn an_inferred_blame_names_a_runner_up_only_if_it_is_close() {
    for (others, runner_up) in [(2, "other"), (1, "")] {
        let rig = Rig::new();
        rig.create(Birth {
            count: Count::Atomic,
            ..rig.birth(1, Category::Driver)
        });
        for (function, gets) in [("brief", 1), ("leak", 4), ("other", others)] {
            (0..gets).for_each(|_| assert!(rig.get(1, rig.at(function), 1, None)));
        }
        rig.put(1, rig.tagged("ulp", "brief", 2, ""), 2, None);
        rig.checks()
            .end(1, rig.at("free"), 4 + others, Ending::Destroy);
        let facts = rig.findings()[0].facts;
        let blame = facts.blame;
        assert_eq!((facts.kind(), blame.basis), (Type::Leak, Basis::Totals));
        assert_eq!(
            [blame.keeper, blame.runner_up].map(|it| rig.function(it)),
            ["leak", runner_up]
        );
    }
}

#[test]
fn sites_that_have_no_function_are_corrected_too() {
    let rig = Rig::new();
    rig.counted(1);
    let [open, leak, close] = [1, 2, 3].map(|place| {
        rig.site(&Site {
            place,
            function: Default::default(),
            stem: Default::default(),
            ..rig.symbols.site(rig.at("any"))
        })
    });
    for site in [open, open, leak, leak, leak] {
        rig.get(1, site, 1, None);
    }
    (0..2).for_each(|_| assert!(rig.put(1, close, 2, None)));
    let first = rig.claims()[0];
    assert_eq!((first.site, first.unpaired), (leak, 3));
}

#[test]
fn an_object_with_too_many_paths_keeps_its_balance_by_site() {
    let rig = with_gid();
    let site = rig.symbols.plain(rig.through(&["take"]));
    for caller in 0..SITES_MAX * 2 {
        rig.upkeep();
        rig.get(
            1,
            rig.through(&["take", &format!("caller{caller}")]),
            1,
            None,
        );
    }
    let claims = rig.claims();
    assert_eq!(claims[0].site, site);
    assert_eq!(
        claims.iter().map(|it| it.unpaired).sum::<u64>(),
        SITES_MAX as u64 * 2
    );
    assert_eq!(rig.dropped(), [(Reason::Callers, claims[0].unpaired)]);
}

#[test]
fn a_busy_type_leaves_another_its_history_and_its_graves() {
    let rig = Rig::new();
    let live = |name: &str| {
        let identity = Identity {
            name: rig.name(name.as_bytes()),
            ..Identity::of(Category::Driver)
        };
        rig.create(Birth {
            identity,
            count: Count::Atomic,
            ..rig.birth(1, Category::Driver)
        });
        for _ in 0..5 {
            rig.get(1, rig.at("get"), 0, None);
            rig.put(1, rig.at("put"), 1, None);
        }
        rig.checks().end(1, rig.at("free"), 0, Ending::Destroy);
    };
    let story = || {
        let (mut merge, mut lines) = (
            rig.history.read(Category::Driver.into()).unwrap(),
            Vec::new(),
        );
        while let Some((_, line)) = merge.line() {
            match line {
                Line::Run(it) if it.record.label.name() == rig.name(b"quiet") => {
                    lines.push((it.seq, it.repeat, it.record.op))
                }
                _ => {}
            }
            merge.advance();
        }
        lines
    };
    ["quiet", "busy", "quiet"].into_iter().for_each(live);
    let before = story();
    assert_eq!(before.len(), 6);
    for round in 0..3000 {
        live(["busy", "also busy"][round % 2]);
        assert!(round > 100 || story() == before, "after {round}");
    }
    assert_eq!(story(), before);
    let mut graves = 0;
    rig.each(Among::Dead, |it| {
        graves += usize::from(it.summary.identity.name == rig.name(b"quiet"))
    });
    assert_eq!(graves, 2);
}

#[test]
fn the_cores_paths_through_an_unloaded_module_are_forgotten() {
    let rig = with_gid();
    let [get, put] = ["take", "drop"].map(|it| rig.symbols.plain(rig.through(&[it])));
    for build in 0..SITES_MAX {
        let module = rig.name(format!("build{build}").as_bytes());
        let caller = rig.site(&Site {
            module,
            ..rig.symbols.site(get)
        });
        let path = |site| rig.with_stack(site, rig.stack(&[site, caller]));
        rig.get(1, path(get), 1, None);
        rig.put(1, path(put), 2, None);
        rig.module_left(module, &mut Idle).unwrap();
        rig.upkeep();
    }
    assert_eq!(rig.dropped(), []);
}
