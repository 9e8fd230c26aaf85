// SPDX-License-Identifier: GPL-2.0

//! The short cuts of pairing choose the get that the whole search would.

use crate::{engine::symbols::SiteId, rig::Rig};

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
