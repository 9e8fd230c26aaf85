// SPDX-License-Identifier: GPL-2.0

//! The short cuts of pairing choose the get that the whole search would.

use crate::{
    engine::symbols::SiteId,
    rig::{for_seeds, Rig},
};

const KEY: usize = 0x1000;

/// Those of `gets` that the running guess has references out for.
fn guessed(rig: &Rig, gets: &[SiteId]) -> Vec<SiteId> {
    let claims = rig.claims().into_iter().filter(|it| it.agreed > 0);
    let sites = claims.map(|it| it.site);
    sites.filter(|it| gets.contains(it)).collect()
}

#[test]
fn a_usual_put_does_not_take_a_leak_for_the_later_get_of_a_rival() {
    for rival_is_new in [false, true] {
        let rig = Rig::new();
        rig.counted(KEY);
        let site = |line, tag| rig.tagged("ulp", "work", line, tag);
        let [usual, rival, put] = [1, 2, 3].map(|line| site(line, "ours"));
        let [other_get, other_put] = [4, 5].map(|line| site(line, "theirs"));
        let overlap = |get| {
            assert!(rig.get(KEY, get, 1, None) && rig.get(KEY, other_get, 2, None));
            assert!(rig.put(KEY, put, 3, None) && rig.put(KEY, other_put, 2, None));
        };
        if !rival_is_new {
            overlap(rival);
        }
        (0..40).for_each(|_| overlap(usual));
        assert_eq!(guessed(&rig, &[usual, rival]), []);

        rig.get(KEY, usual, 1, None);
        // After only one, the totals would add up as if the rival had leaked.
        (0..2).for_each(|_| overlap(rival));
        assert_eq!(guessed(&rig, &[usual, rival]), [usual], "{rival_is_new}");
    }
}

/// A count that is too large for the short cuts.
const LARGE: i32 = 1 << 20;

#[test]
fn a_put_that_serves_several_gets_releases_those_that_the_search_would() {
    for_seeds(100, |rng| {
        let steps = Vec::from_iter((0..300).map(|_| rng.usize(..8)));
        let [quick, searched] = [1, LARGE].map(|before| {
            let rig = Rig::new();
            rig.counted(KEY);
            let gets = [1, 2, 3].map(|line| rig.tagged("ulp", "send", line, "io"));
            let put = rig.tagged("ulp", "done", 4, "io");
            // The search takes more care over a site's first puts.
            for _ in 0..8 {
                assert!(rig.get(KEY, gets[0], before, None) && rig.put(KEY, put, before, None));
            }
            let mut out = 0;
            let step = |step: &usize| {
                match gets.get(*step) {
                    Some(get) => out += i32::from(rig.get(KEY, *get, before, None)),
                    None if out > 1 => out -= i32::from(rig.put(KEY, put, before, None)),
                    None => {}
                }
                Vec::from_iter(rig.claims().iter().map(|it| (it.site, it.agreed)))
            };
            Vec::from_iter(steps.iter().map(step))
        });
        for (step, (quick, searched)) in quick.iter().zip(&searched).enumerate() {
            assert_eq!(quick, searched, "after {:?}", &steps[..=step]);
        }
    });
}

#[test]
fn a_put_takes_the_nearest_of_its_rivals_before_the_latest() {
    let rig = Rig::new();
    rig.counted(KEY);
    let site = |function, line| rig.tagged("ulp", function, line, "io");
    let [near, far, later, put] =
        [("work", 1), ("far", 2), ("far", 3), ("work", 4)].map(|it| site(it.0, it.1));
    for get in [near, later].into_iter().chain([far; 20]) {
        assert!(rig.get(KEY, get, 1, None) && rig.put(KEY, put, 2, None));
    }
    assert!(rig.get(KEY, near, 1, None) && rig.get(KEY, later, 2, None));
    rig.put(KEY, put, 3, None);
    assert_eq!(guessed(&rig, &[near, far, later]), [later]);
}
