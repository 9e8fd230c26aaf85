// SPDX-License-Identifier: GPL-2.0

//! The agent's reports.

use crate::{
    engine::{object::Handle, Category, Config},
    rig::{for_seeds, process, Rig, CONFIG},
};
use std::sync::atomic::Ordering::Relaxed;

fn report(function: &str, object: Handle) -> String {
    let Handle { index, serial } = object;
    format!(
        "at\t/lib/libibverbs.so.1\tabcd\t\t\t4096\t0\n\
         lead\t/bin/app\t\t{function}\tapp.c\t7\t0\nfor\t{index}:{serial}\n"
    )
}

fn users_pd(rig: &Rig, key: usize) -> Handle {
    rig.object_of(&process(77, 1), key, Category::Pd, &[])
}

fn made_in(rig: &Rig, object: Handle) -> String {
    rig.function(rig.summary_of(object).unwrap().program)
}

#[test]
fn a_stack_goes_only_to_the_processs_object_that_it_names() {
    let rig = Rig::new();
    let (users, kernels) = (users_pd(&rig, 1), rig.object(2, Category::Pd, &[]));
    let earlier_in_that_slot = Handle {
        serial: users.serial + 100,
        ..users
    };
    for (function, object) in [
        ("other", earlier_in_that_slot),
        ("other", kernels),
        ("first", users),
        ("second", users),
    ] {
        rig.read_report(report(function, object).as_bytes())
            .unwrap();
    }
    assert_eq!([users, kernels].map(|it| made_in(&rig, it)), ["first", ""]);
    // The object that has gone counts too, so that every birth is accounted for.
    assert_eq!(rig.agent.stacks.load(Relaxed), 2);
}

#[test]
fn programs_cannot_take_the_kernels_room_for_names() {
    let rig = Rig::with(Config {
        max_symbols: 512,
        ..CONFIG
    });
    let objects: Vec<_> = (1..=600).map(|key| users_pd(&rig, key)).collect();
    for (number, &object) in objects.iter().enumerate() {
        let text = report(&format!("function{number}"), object);
        rig.read_report(text.as_bytes()).unwrap();
    }
    rig.collect_symbols();
    assert!(rig.agent.no_room.load(Relaxed) > 0);
    assert_eq!(made_in(&rig, objects[0]), "function0");
    assert_eq!(rig.function(rig.at("in_the_kernel")), "in_the_kernel");
    assert_eq!(rig.dropped(), []);
}

#[test]
fn a_damaged_report_is_refused_at_one_of_its_lines() {
    let rig = Rig::new();
    let whole = report("main", users_pd(&rig, 1)).into_bytes();
    let mut refused = 0;
    for_seeds(500, |rng| {
        let mut text = whole.clone();
        text[rng.usize(..whole.len())] = b"\t\n:9/\xff"[rng.usize(..6)];
        if let Err(line) = rig.read_report(&text) {
            assert!((1..=4).contains(&line));
            refused += 1;
        }
    });
    assert!(refused > 100);
}
