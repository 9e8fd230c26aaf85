// SPDX-License-Identifier: GPL-2.0

//! A module's own counts, as its traps report them.

use crate::{
    engine::{
        cause::Cause,
        families::{Standing, BURST},
        finding::{Basis, Type},
        inspect::Among,
        symbols::SiteId,
        tracked::{Change, Hit},
        Category, Mask, Presence, Wait,
    },
    os::{MEMORY, PID},
    rig::{member, Idle, Rig},
};

const COUNT: usize = 0x1000;

/// A module with one point for each function that changes a count.
struct Module {
    rig: Rig,
    points: Vec<(&'static str, u32)>,
}

impl std::ops::Deref for Module {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

fn store(address: usize, value: usize) {
    MEMORY.with_borrow_mut(|memory| memory.insert(address, value));
}

impl Module {
    fn new() -> Self {
        let rig = Rig::new();
        let add = |(function, address)| {
            (
                function,
                rig.families.add(address, rig.name(b"ulp"), true).unwrap(),
            )
        };
        let points = ["take", "drop"].into_iter().zip(0x100..).map(add).collect();
        Self { rig, points }
    }

    /// Runs the point in the first of these functions, which the others have called.
    fn change(&self, key: usize, functions: &[&str], by: i32) {
        let point = self
            .points
            .iter()
            .find(|(function, _)| *function == functions[0])
            .unwrap()
            .1;
        let before = MEMORY.with_borrow(|memory| memory[&key]) as i32;
        let (path, after) = (self.through(functions), before + by);
        self.follow(&Hit { point, key, path }, || Some(Change { before, after }));
        store(key, after as usize);
        if before <= 0 {
            self.checks().refcount_warning(key, Cause::OverPut, path);
        }
    }

    /// Makes a count, has a request use it, runs `fault`, and drops the first reference.
    fn live(&self, key: usize, fault: impl FnOnce()) {
        store(key, 1);
        self.change(key, &["take", "submit"], 1);
        self.change(key, &["drop", "complete"], -1);
        fault();
        self.change(key, &["drop", "close"], -1);
    }

    fn leak(&self, key: usize) {
        self.live(key, || self.change(key, &["take", "on_error"], 1));
    }

    fn unload(&self) {
        self.module_left(self.name(b"ulp"), &mut Idle).unwrap();
    }

    fn blamed(&self) -> Vec<(Type, String)> {
        let findings = self.findings().into_iter().map(|finding| finding.facts);
        findings
            .map(|facts| (facts.kind(), self.function(facts.blame.keeper)))
            .collect()
    }

    /// The lives and the mismatches of each family.
    fn records(&self) -> Vec<(u32, u32)> {
        self.families
            .active()
            .map(|(_, family)| (family.lives(), family.mismatches()))
            .collect()
    }
}

#[test]
fn points_that_meet_on_a_count_are_one_family_and_zero_ends_a_life() {
    let module = Module::new();
    (0..3).for_each(|_| module.live(COUNT, || {}));
    assert_eq!(module.records(), [(3, 0)]);
    assert_eq!(
        (
            module.serials(Among::Live).len(),
            module.serials(Among::Dead).len()
        ),
        (0, 3)
    );
}

#[test]
fn rule_strange_put_names_the_first_frame_that_no_good_life_has_had() {
    let module = Module::new();
    module.live(COUNT, || {});
    // The second time shows that a life which ran out has not taught us that its puts are good.
    for _ in 0..2 {
        module.live(COUNT, || module.change(COUNT, &["drop", "on_error"], -1));
    }
    assert_eq!(module.blamed(), [(Type::OverPut, "on_error".into())]);
    assert_eq!(module.findings()[0].facts.life.repeats, 1);
}

#[test]
fn a_get_that_is_kept_leaks_at_unload_and_an_object_that_only_lives_on_does_not() {
    let module = Module::new();
    module.live(COUNT, || {});
    module.leak(COUNT);
    store(2 * COUNT, 1);
    module.change(2 * COUNT, &["take", "submit"], 1);
    module.change(2 * COUNT, &["drop", "complete"], -1);
    module.unload();
    assert_eq!(module.blamed(), [(Type::Leak, "on_error".into())]);
    assert_eq!(module.findings()[0].facts.life.repeats, 0);
}

#[test]
fn no_finding_rests_on_a_count_that_other_code_changes() {
    for is_this_count in [true, false] {
        let module = Module::new();
        module.live(COUNT, || {});
        module.leak(COUNT);
        module.leak(2 * COUNT);
        store(COUNT, 7);
        match is_this_count {
            true => store(2 * COUNT, 0),
            false => module.change(COUNT, &["take", "submit"], 1),
        }
        module.unload();
        assert_eq!(module.blamed(), []);
    }
}

#[test]
fn a_count_that_was_freed_above_zero_leaves_the_ledger() {
    let module = Module::new();
    module.leak(COUNT);
    module.make_round(2);
    assert_eq!(module.serials(Among::Live).len(), 1);
    store(COUNT, 0x6b6b_6b6b);
    (0..2).for_each(|_| module.make_round(2));
    assert_eq!(
        (module.serials(Among::Live).len(), module.records()),
        (0, vec![(0, 1)])
    );
}

#[test]
fn an_object_that_is_born_over_a_freed_count_takes_its_place() {
    let module = Module::new();
    module.leak(COUNT);
    let region = module.object(COUNT, Category::Mr, &[]);
    assert_eq!(
        (module.handle(COUNT), module.dropped()),
        (Some(region), vec![])
    );
}

#[test]
fn a_family_is_dropped_past_its_budget_and_earns_more_with_time() {
    for earned in [0, 100] {
        let module = Module::new();
        let lives = |lives| (0..lives).for_each(|_| module.live(COUNT, || {}));
        lives(BURST / 3 - 1);
        module.families.earn(earned);
        lives(10);
        let standing = module.families.active().next().unwrap().1.standing();
        assert_eq!(
            standing,
            if earned == 0 {
                Standing::Hot
            } else {
                Standing::Followed
            }
        );
        assert_eq!(
            (module.families.take_dropped(), module.dropped()),
            (earned == 0, vec![])
        );
    }
}

#[test]
fn rule_waiter_gives_the_first_reference_to_the_put_of_the_task_that_sleeps() {
    let module = Module::new();
    store(COUNT, 1);
    module.change(COUNT, &["take", "on_error"], 1);
    module.change(COUNT, &["take", "submit"], 1);
    module.change(COUNT, &["drop", "complete"], -1);
    module.change(COUNT, &["drop", "close"], -1);
    let wait: Wait = module
        .checks()
        .wait_on_count(COUNT, module.through(&["drop", "close"]))
        .unwrap();
    module.watchdog().begin_wait(wait);
    module.watchdog().watch(0, |_| Some(1));
    assert_eq!(module.blamed(), [(Type::Stuck, "on_error".into())]);
}

#[test]
fn a_leftover_object_is_blamed_on_a_held_count_only_if_that_points_to_it() {
    const DEVICE: usize = 0x8000;
    const PD: usize = 0x9000;
    for (pointer, basis, function) in [(PD, Basis::Aftermath, "on_error"), (0, Basis::Maker, "pd")]
    {
        let module = Module::new();
        module.object(DEVICE, Category::Device, &[]);
        module.object(PD, Category::Pd, &[member(DEVICE)]);
        module.live(COUNT, || {});
        module.leak(COUNT);
        store(COUNT + 16, pointer);
        module
            .checks()
            .check_removal(DEVICE, Mask::VERBS, SiteId::NONE, |_, _| {
                Presence::Listed(Some(0))
            });
        assert_eq!(module.blamed(), [(Type::Leak, function.into())]);
        assert_eq!(module.findings()[0].facts.blame.basis, basis);
    }
}

#[test]
fn rule_set_up_gives_the_teardowns_second_put_to_the_earliest_get() {
    let module = Module::new();
    module.live(COUNT, || {});
    store(COUNT, 1);
    module.change(COUNT, &["take", "add"], 1);
    module.change(COUNT, &["take", "connect"], 1);
    module.change(COUNT, &["drop", "unlist"], -1);
    module.change(COUNT, &["drop", "close"], -1);
    module.unload();
    assert_eq!(module.blamed(), [(Type::Leak, "connect".into())]);
}

#[test]
fn rule_set_up_holds_after_a_good_life_with_the_same_teardown() {
    let module = Module::new();
    for connects in [false, true] {
        store(COUNT, 1);
        module.change(COUNT, &["take", "add"], 1);
        if connects {
            let own_task = PID.replace(7);
            module.change(COUNT, &["take", "connect"], 1);
            PID.set(own_task);
        }
        module.change(COUNT, &["drop", "unlist"], -1);
        module.change(COUNT, &["drop", "close"], -1);
    }
    module.unload();
    assert_eq!(module.blamed(), [(Type::Leak, "connect".into())]);
}

#[test]
fn rule_set_up_leaves_a_tasks_own_get_and_put_together() {
    let module = Module::new();
    module.live(COUNT, || {});
    store(COUNT, 1);
    module.change(COUNT, &["take", "on_error"], 1);
    module.change(COUNT, &["take", "submit"], 1);
    module.change(COUNT, &["drop", "complete"], -1);
    module.change(COUNT, &["drop", "close"], -1);
    module.unload();
    assert_eq!(module.blamed(), [(Type::Leak, "on_error".into())]);
}

#[test]
fn a_get_that_every_caller_keeps_is_blamed_on_what_their_paths_share() {
    let module = Module::new();
    module.live(COUNT, || {});
    module.live(COUNT, || {
        module.change(COUNT, &["take", "attach", "listen"], 1);
        module.change(COUNT, &["drop", "complete"], -1);
    });
    store(COUNT, 1);
    module.change(COUNT, &["take", "attach", "bind"], 1);
    module.change(COUNT, &["take", "attach", "accept"], 1);
    module.change(COUNT, &["drop", "close"], -1);
    module.unload();
    assert_eq!(module.blamed(), [(Type::Leak, "attach".into())]);
}
