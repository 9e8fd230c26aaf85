// SPDX-License-Identifier: GPL-2.0

//! A floor that keeps rising is growth, and no other shape of load is.

use crate::{
    engine::{
        finding::{Status, Type},
        object::{Count, Owner},
        Birth, Category,
    },
    os::CLOCK,
    rig::{for_seeds, process, Rig},
};

const WINDOW: u64 = 16 << 30;
const SAMPLES: usize = 4;

/// Has `count(sample)` PDs live at each sample of so many windows.
fn load(rig: &Rig, windows: usize, mut count: impl FnMut(usize) -> usize) {
    let mut live = Vec::new();
    for sample in 0..windows * SAMPLES {
        let count = count(sample);
        while live.len() < count {
            live.push(rig.object(live.len() + 100, Category::Pd, &[]));
        }
        for handle in live.split_off(count) {
            rig.destroy(handle, Some(rig.at("free")));
        }
        sample_once(rig);
    }
}

fn sample_once(rig: &Rig) {
    CLOCK.set(CLOCK.get() + WINDOW / SAMPLES as u64);
    rig.watch_growth(WINDOW);
}

#[test]
fn a_leak_under_churn_is_found_with_its_rate_and_resolved_when_it_goes() {
    for_seeds(3, |rng| {
        let rig = Rig::new();
        load(&rig, 12, |sample| sample * 5 + rng.usize(..8));
        let [finding] = &rig.findings()[..] else {
            panic!("{:?}", rig.verdicts())
        };
        let (facts, rise) = (finding.facts, finding.facts.cause.rise().unwrap());
        assert_eq!(
            (facts.kind(), facts.life.status),
            (Type::Growth, Status::Open)
        );
        assert!((19..=21).contains(&(u64::from(rise.by) * WINDOW / rise.span)));

        rig.forget_objects(|object| object.category == Category::Pd);
        sample_once(&rig);
        assert_eq!(rig.findings()[0].facts.life.status, Status::Resolved);
    });
}

#[test]
fn a_pool_a_ramp_and_a_load_that_comes_and_goes_are_no_growth() {
    for_seeds(4, |rng| {
        let start = rng.usize(..SAMPLES * 2);
        let shapes: [&mut dyn FnMut(usize) -> usize; 4] = [
            &mut |sample| (sample * 20).min(100),
            &mut |sample| 10 + sample.saturating_sub(start).min(4 * SAMPLES - 1) * 3,
            &mut |sample| if sample % SAMPLES == 0 { 5 } else { 5 + sample },
            &mut |_| rng.usize(50..150),
        ];
        for shape in shapes {
            let rig = Rig::new();
            load(&rig, 20, shape);
            assert_eq!(rig.verdicts(), []);
        }
    });
}

#[test]
fn rising_references_are_blamed_on_their_path_and_not_on_the_largest() {
    let rig = Rig::new();
    rig.create(Birth {
        count: Count::Probed,
        ..rig.birth(1, Category::Gid)
    });
    let mut count = 0;
    let mut get = |caller| {
        count += 1;
        rig.get(1, rig.through(&[caller, "dispatch"]), count, None);
    };
    (0..500).for_each(|_| get("steady"));
    for _ in 0..9 * SAMPLES {
        get("leaky");
        sample_once(&rig);
    }
    let [finding] = &rig.findings()[..] else {
        panic!("{:?}", rig.verdicts())
    };
    assert_eq!(rig.function(finding.facts.blame.keeper), "leaky");
}

#[test]
fn gets_whose_puts_we_missed_are_no_growth() {
    let rig = Rig::new();
    rig.create(Birth {
        count: Count::Open,
        ..rig.birth(1, Category::Device)
    });
    for _ in 0..9 * SAMPLES {
        rig.get(1, rig.at("get"), 3, None);
        sample_once(&rig);
    }
    assert_eq!(rig.verdicts(), []);
}

#[test]
fn more_and_more_tenants_are_no_growth_but_one_that_grows_is() {
    let rig = Rig::new();
    for sample in 1..9 * SAMPLES {
        rig.object_of(
            &process(sample as u32 + 10, 1),
            sample * 2,
            Category::Mr,
            &[],
        );
        rig.object_of(&process(7, 2), sample * 2 + 1, Category::Mr, &[]);
        sample_once(&rig);
    }
    let all = rig.findings().into_iter().map(|finding| finding.facts);
    let culprits = all.map(|facts| {
        (
            facts.cause.is_provoked(),
            facts.blame.culprit.process().unwrap().pid,
        )
    });
    assert_eq!(Vec::from_iter(culprits), [(true, 7)]);
}

#[test]
fn a_pool_that_is_renewed_through_another_path_is_no_growth() {
    let (rig, owner) = (Rig::new(), process(7, 1));
    let make = |key, function| {
        let birth = Birth {
            owner: Owner::Process(&owner),
            site: rig.at(function),
            stack: rig.stack(&[rig.at(function)]),
            ..rig.birth(key, Category::Mr)
        };
        rig.create(birth).unwrap()
    };
    let first = Vec::from_iter((1..=300).map(|key| make(key, "fill")));
    for (index, old) in first.into_iter().enumerate() {
        rig.destroy(old, Some(rig.at("free")));
        make(1000 + index, "renew");
        sample_once(&rig);
    }
    assert_eq!(rig.verdicts(), []);
}

#[test]
fn a_leak_is_found_among_many_sites_that_have_no_callers() {
    let rig = Rig::new();
    rig.create(Birth {
        count: Count::Probed,
        ..rig.birth(1, Category::Gid)
    });
    let site = |line| rig.tagged("ulp", &format!("get_{line}"), line, "");
    let mut count = 0;
    let mut get = |line| {
        count += 1;
        rig.get(1, site(line), count, None);
    };
    (1..=40).for_each(&mut get);
    for _ in 0..9 * SAMPLES {
        get(40);
        sample_once(&rig);
    }
    assert_eq!(rig.dropped(), []);
    assert_eq!(rig.verdicts(), [(Type::Growth, site(40))]);
}
