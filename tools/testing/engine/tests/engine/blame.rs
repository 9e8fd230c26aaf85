// SPDX-License-Identifier: GPL-2.0

//! Untagged references are blamed on the site that leaked them, whatever else is going on.

use crate::{
    engine::{object::Count, symbols::SiteId, Birth, Category, Ending},
    rig::{for_seeds, Rig},
};
use fastrand::Rng;

/// So many references, taken at one function and dropped at another, or never.
type Flow = (&'static str, Option<&'static str>, usize);

const REQUESTS: Flow = ("start", Some("finish"), 500);

/// One object's traffic, all in one module. No two functions have been seen to pair before.
struct Traffic<'a> {
    rig: &'a Rig,
    module: String,
    count: i32,
    puts_due: Vec<SiteId>,
}

impl Traffic<'_> {
    fn at(&self, function: &str) -> SiteId {
        self.rig.tagged(&self.module, function, 1, "")
    }

    fn get(&mut self, function: &str) {
        assert!(self.rig.get(1, self.at(function), self.count, None));
        self.count += 1;
    }

    fn put(&mut self, site: SiteId) {
        assert!(self.rig.put(1, site, self.count, None));
        self.count -= 1;
    }

    /// Shuffles the flows together, with up to `overlap` references in flight.
    fn mix(&mut self, rng: &mut Rng, overlap: usize, flows: &[Flow]) {
        let each = flows.iter().flat_map(|it| std::iter::repeat_n(it, it.2));
        let mut each: Vec<_> = each.collect();
        rng.shuffle(&mut each);
        for (get, put, _) in each {
            self.get(get);
            self.puts_due.extend(put.map(|it| self.at(it)));
            self.drain(rng.usize(..overlap), rng);
        }
        self.drain(0, rng);
    }

    fn drain(&mut self, keep: usize, rng: &mut Rng) {
        while self.puts_due.len() > keep {
            let site = self.puts_due.swap_remove(rng.usize(..self.puts_due.len()));
            self.put(site);
        }
    }
}

/// `story` returns the functions that hold the object at its end, most references first. They must
/// be its only holders but for the owner, with up to each of `overlaps` references in flight.
fn check(
    overlaps: &[usize],
    story: impl Fn(&mut Traffic, &mut Rng, usize) -> Vec<(&'static str, usize)>,
) {
    let mut misses = Vec::new();
    for &overlap in overlaps {
        let rig = Rig::new();
        for_seeds(40, |rng| {
            rig.upkeep();
            rig.counted(1);
            let mut traffic = Traffic {
                rig: &rig,
                module: format!("ulp{}", rng.get_seed()),
                count: 1,
                puts_due: Vec::new(),
            };
            let mut holders = story(&mut traffic, rng, overlap);
            holders.push(("driver", 1));
            let claims = rig.claims().into_iter().map(|claim| {
                let function: &str = rig.text(rig.symbols.site(claim.site).function).leak();
                (function, claim.unpaired as usize)
            });
            let claims: Vec<_> = claims.collect();
            if claims != holders {
                misses.push(format!("overlap {overlap}: {claims:?}, not {holders:?}"));
            }
            rig.checks().end(1, rig.at("free"), 0, Ending::Discard);
        });
        assert_eq!(rig.verdicts(), []);
    }
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

#[test]
fn a_site_that_never_puts_stands_out_of_healthy_traffic() {
    check(&[1, 2, 8], |traffic, rng, overlap| {
        let leaks = rng.usize(1..20);
        let (timers, leak) = (("arm", Some("fire"), 310), ("leak", None, leaks));
        traffic.mix(rng, overlap, &[REQUESTS, timers, leak]);
        vec![("leak", leaks)]
    });
}

#[test]
fn a_site_that_seldom_forgets_its_put_stands_out_too() {
    check(&[1, 2, 8], |traffic, rng, overlap| {
        let leaks = rng.usize(1..20);
        let (timers, leak) = (("arm", Some("fire"), 310), ("arm", None, leaks));
        traffic.mix(rng, overlap, &[REQUESTS, timers, leak]);
        vec![("arm", leaks)]
    });
}

#[test]
fn holders_that_come_first_and_leave_last_are_innocent() {
    check(&[1, 2, 8], |traffic, rng, overlap| {
        let (sessions, leaks) = (rng.usize(1..12), rng.usize(1..12));
        (0..sessions).for_each(|_| traffic.get("open"));
        traffic.mix(rng, overlap, &[REQUESTS, ("start", None, leaks)]);
        traffic.mix(rng, 1, &[REQUESTS]);
        (0..sessions).for_each(|_| traffic.put(traffic.at("close")));
        vec![("start", leaks)]
    });
}

#[test]
fn holders_that_stay_are_listed_with_their_own_counts() {
    check(&[1, 2, 8], |traffic, rng, overlap| {
        let leaks = rng.usize(3..20);
        (0..2).for_each(|_| traffic.get("open"));
        traffic.mix(rng, overlap, &[REQUESTS, ("leak", None, leaks)]);
        vec![("leak", leaks), ("open", 2)]
    });
}

#[test]
fn one_get_site_may_have_many_put_sites() {
    check(&[1, 2, 8], |traffic, rng, overlap| {
        let leaks = rng.usize(1..20);
        let failed = ("start", Some("fail"), rng.usize(20..60));
        let cancelled = ("start", Some("cancel"), rng.usize(60..90));
        let flows = [REQUESTS, failed, cancelled, ("leak", None, leaks)];
        traffic.mix(rng, overlap, &flows);
        vec![("leak", leaks)]
    });
}

/// Where references overlap, nothing tells which of the sites a shared put was for.
#[test]
fn many_get_sites_may_share_one_put_site() {
    check(&[1], |traffic, rng, overlap| {
        let leaks = rng.usize(1..20);
        let culprit = ["start", "retry", "leak"][rng.usize(..3)];
        let retries = ("retry", Some("finish"), rng.usize(30..600));
        traffic.mix(rng, overlap, &[REQUESTS, retries, (culprit, None, leaks)]);
        vec![(culprit, leaks)]
    });
}

/// The queue takes its reference before the submitter lets go.
#[test]
fn a_hand_over_blames_only_the_last_holder() {
    check(&[1], |traffic, rng, _| {
        let leaks = rng.usize(1..5);
        let mut rounds = [vec![true; 200], vec![false; leaks]].concat();
        rng.shuffle(&mut rounds[1..]);
        for completes in rounds {
            traffic.get("submit");
            traffic.get("queue");
            traffic.put(traffic.rig.tagged(&traffic.module, "submit", 2, ""));
            if completes {
                traffic.put(traffic.at("complete"));
            }
        }
        vec![("queue", leaks)]
    });
}

#[test]
fn healthy_traffic_leaves_nobody_holding() {
    check(&[1, 2, 8], |traffic, rng, overlap| {
        let (gets, puts) = (["a", "b", "c", "d"], ["w", "x", "y", "z"]);
        let mut flow = |_| {
            (
                gets[rng.usize(..4)],
                Some(puts[rng.usize(..4)]),
                rng.usize(1..99),
            )
        };
        let flows = [(); 5].map(&mut flow);
        traffic.mix(rng, overlap, &flows);
        vec![]
    });
}

#[test]
fn the_owners_last_put_does_not_excuse_a_leak() {
    let rig = Rig::new();
    rig.counted(1);
    rig.get(1, rig.at("leak"), 1, None);
    rig.put(1, rig.at("remove"), 2, None);
    let holders = Vec::from_iter(rig.claims().iter().map(|it| (it.site, it.count)));
    assert_eq!(holders, [(rig.at("leak"), Some(1))]);
}

#[test]
fn a_clients_only_put_is_not_taken_for_the_owners() {
    let rig = Rig::new();
    rig.counted(1);
    rig.get(1, rig.tagged("client", "open", 1, ""), 1, None);
    rig.put(1, rig.tagged("client", "close", 1, ""), 2, None);
    let holders = Vec::from_iter(rig.claims().iter().map(|it| it.site));
    assert_eq!(holders, [rig.at("driver")]);
}

#[test]
fn where_puts_are_unseen_the_oldest_stranger_comes_first() {
    let rig = Rig::new();
    rig.create(Birth {
        count: Count::Open,
        ..rig.birth(1, Category::Netdev)
    });
    let [owner, old, new] = ["ulp", "old", "new"].map(|it| rig.tagged(it, "get", 1, ""));
    for site in [owner, old, new] {
        rig.get(1, site, 1, None);
    }
    let holders = Vec::from_iter(rig.claims().iter().map(|it| (it.site, it.count)));
    assert_eq!(holders, [(old, None), (new, None), (owner, None)]);
}
