// SPDX-License-Identifier: GPL-2.0

//! Every table gives back what dead things held.

use crate::{
    engine::{
        inspect::Among,
        merge::Line,
        object::{Balance, Count, Identity, Owner},
        symbols::{Name, Site},
        Birth, Category, Config, Mask,
    },
    rig::{member, Idle, Rig, CONFIG},
};
use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

fn collect_if_due(rig: &Rig) {
    if rig.symbols.want_collection() {
        rig.collect_symbols();
    }
}

/// Long enough to take several pieces.
fn long(word: &str, number: usize) -> String {
    format!("{word}_{number}_").repeat(number % 5 + 1)
}

#[test]
fn symbols_are_freed_and_those_in_use_keep_their_text() {
    let rig = Rig::with(Config {
        max_symbols: 16_000,
        ..CONFIG
    });
    let make = |number: usize| {
        let frames = [0, 1].map(|line| rig.tagged("ulp", &long("caller", number), line, ""));
        let mut birth = rig.birth(number, Category::Netdev);
        birth.identity.name = rig.name(long("name", number).as_bytes());
        birth.stack = rig.stack(&frames.repeat(6));
        rig.create(birth).unwrap()
    };
    let pinned = rig.at("pinned");
    rig.symbols.pin(pinned);
    for number in 1..100_000 {
        let object = make(number);
        if number % 1000 != 0 {
            rig.destroy(object, Some(rig.at("free")));
        }
        collect_if_due(&rig);
    }
    assert_eq!(rig.dropped(), []);
    assert_eq!(rig.text(rig.symbols.site(pinned).function), "pinned");
    for among in [Among::Live, Among::Dead] {
        rig.each(among, |it| {
            let (number, stack) = (it.summary.identity.serial as usize, it.summary.stack);
            assert_eq!(rig.text(it.summary.identity.name), long("name", number));
            let frames = rig
                .symbols
                .frames(stack)
                .map(|it| rig.text(rig.symbols.site(it).function));
            assert_eq!(Vec::from_iter(frames), vec![long("caller", number); 12]);
        });
    }
}

#[test]
fn old_history_loses_its_words_and_never_shows_anothers() {
    // With so many entries, an id has few generations.
    let rig = Rig::with(Config {
        max_symbols: 1_000_000,
        ring_bytes: 1 << 25,
        cpus: 1,
        ..CONFIG
    });
    let names = 260_000;
    for number in 1..=names {
        let mut birth = rig.birth(1, Category::Netdev);
        birth.identity.name = rig.name(number.to_string().as_bytes());
        rig.destroy(rig.create(birth).unwrap(), None);
    }
    for round in 0..9 {
        rig.collect_symbols();
        (0..20_000).for_each(|it| _ = rig.name(format!("{round}/{it}").as_bytes()));
    }
    let (mut merge, mut unknown) = (rig.history.read(Mask::ALL).unwrap(), 0);
    while let Some((_, Line::Run(run))) = merge.line() {
        match rig.text(run.record.label.name()).as_str() {
            "" => unknown += 1,
            name => assert_eq!(name, run.record.label.serial.to_string()),
        }
        merge.advance();
    }
    assert_eq!(unknown, names - 250_000);
}

#[test]
fn a_name_that_is_freed_under_a_reader_reads_as_nothing_or_less() {
    let rig = Rig::with(Config {
        max_symbols: 512,
        ..CONFIG
    });
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                rig.collect_symbols();
            }
        });
        let writers = ["a", "b"].map(|word| {
            let rig = &rig;
            scope.spawn(move || {
                for text in (0..100_000).map(|it| long(word, it % 300)) {
                    assert!(text.starts_with(&rig.text(rig.name(text.as_bytes()))));
                }
            })
        });
        let results = writers.map(|it| it.join());
        done.store(true, Relaxed);
        assert!(results.iter().all(Result::is_ok));
    });
    rig.collect_symbols();
    assert_eq!(rig.symbols.used(), [0; 3]);
}

#[test]
fn a_device_keeps_its_identity_through_a_rename() {
    let rig = Rig::new();
    let [one, other] = [1, 2].map(|index| rig.device_name(index, b"rxe0"));
    assert_ne!(one, other);
    assert_eq!(rig.device_name(1, b"new0"), one);
    assert_eq!([one, other].map(|it| rig.text(it)), ["new0", "rxe0"]);
}

#[test]
fn accounts_go_with_their_devices_and_modules_and_live_ones_always_have_room() {
    let rig = Rig::new();
    let make = |key, category, dev: Name, owner: Name| {
        let identity = Identity {
            dev,
            ..Identity::of(category)
        };
        rig.create(Birth {
            key,
            identity,
            owner: Owner::Module(owner),
            ..Birth::default()
        })
        .unwrap()
    };
    let (site, ulp) = (Some(rig.at("free")), rig.name(b"ulp"));
    for index in 0..40_000 {
        let dev = rig.device_name(index % 100, b"dev");
        let mut objects = [
            make(1, Category::Device, dev, ulp),
            make(2, Category::Pd, dev, ulp),
        ];
        objects.rotate_left(index as usize % 2);
        objects.into_iter().for_each(|it| rig.destroy(it, site));
    }
    assert_eq!(rig.accounts.after(0).count(), 0);

    for module in (0..200).map(|it| rig.name(format!("m{it}").as_bytes())) {
        rig.destroy(
            make(2, Category::Pd, rig.device_name(0, b"dev"), module),
            site,
        );
        rig.module_left(module, &mut Idle).unwrap();
        assert!((1..=64).contains(&rig.accounts.after(0).count()));
    }
    for index in 1..=3000 {
        make(
            10 + index as usize,
            Category::Pd,
            rig.device_name(index, b"dev"),
            ulp,
        );
        rig.upkeep();
    }
    assert!(rig.accounts.after(0).count() >= 3000);
    assert_eq!(rig.dropped(), []);
}

#[test]
fn an_object_outlives_any_number_of_builds_of_a_module() {
    let rig = Rig::with(Config {
        max_symbols: 1024,
        ..CONFIG
    });
    rig.object(9, Category::Device, &[]);
    let parents = [member(9)];
    rig.create(Birth {
        count: Count::Probed,
        parents: &parents,
        ..rig.birth(1, Category::Gid)
    });
    for build in 0..3000 {
        let module = rig.name(b"rebuilt");
        let [get, put] = [0, 1].map(|it| {
            rig.site(&Site {
                module,
                place: build * 2 + it,
                ..Site::default()
            })
        });
        [get, put].into_iter().for_each(|it| rig.symbols.pin(it));
        rig.get(1, get, 1, None);
        rig.put(1, put, 2, None);
        rig.module_left(module, &mut Idle).unwrap();
        collect_if_due(&rig);
    }
    rig.get(1, rig.at("leak"), 1, None);
    assert_eq!(
        Vec::from_iter(rig.claims().iter().map(|it| it.site)),
        [rig.at("leak")]
    );
    rig.each(Among::Held, |it| {
        assert_eq!(it.summary.balance, Some(Balance::Exact))
    });
    assert_eq!((rig.verdicts(), rig.dropped()), (vec![], vec![]));
}
