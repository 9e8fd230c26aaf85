// SPDX-License-Identifier: GPL-2.0

//! No correct program gets a finding, and a planted fault gets the right one.

use crate::{
    engine::{
        finding::{Basis, Holding, Type},
        object::{Count, Owner},
        symbols::SiteId,
        Birth, Category, Ending, Mask, Token,
    },
    os::{ANNOUNCED, CPU, PID},
    rig::{for_seeds, once, Idle, Rig},
};
use fastrand::Rng;

const DRIVER: Mask = Mask::of(&[Category::Driver]);

struct Reference {
    get: SiteId,
    tag: &'static str,
    token: Option<Token>,
}

/// A driver that takes and drops references on the count at key 1, in all the ways there are.
struct Program<'a> {
    rig: &'a Rig,
    held: Vec<Reference>,
    count: i32,
    /// Its wrappers are off.
    unseen: bool,
}

impl<'a> Program<'a> {
    fn new(rig: &'a Rig) -> Self {
        rig.upkeep();
        let birth = Birth {
            count: Count::Atomic,
            ..rig.birth(1, Category::Driver)
        };
        rig.create(birth).unwrap();
        Self {
            rig,
            held: Vec::new(),
            count: 0,
            unseen: false,
        }
    }

    fn take(&mut self, line: u32, tag: &'static str, mut token: Option<Token>) -> Reference {
        let get = self.rig.tagged("ulp", "get", line, tag);
        assert!(self.unseen || self.rig.get(1, get, self.count, token.as_mut()));
        self.count += 1;
        Reference { get, tag, token }
    }

    fn release(&mut self, line: u32, reference: &mut Reference) -> SiteId {
        let put = self.rig.tagged("ulp", "put", line, reference.tag);
        assert!(self.unseen || self.rig.put(1, put, self.count, reference.token.as_mut()));
        self.count -= 1;
        put
    }

    fn run(&mut self, rng: &mut Rng) {
        for _ in 0..rng.usize(..200) {
            CPU.set(rng.u32(..4));
            PID.set(rng.u32(1..4));
            if self.held.is_empty() || rng.bool() {
                let tag = ["", "timer", "work"][rng.usize(..3)];
                let reference = self.take(rng.u32(..4), tag, rng.bool().then(Token::default));
                self.held.push(reference);
            } else {
                let mut reference = self.held.swap_remove(rng.usize(..self.held.len()));
                self.release(rng.u32(..4), &mut reference);
            }
        }
    }

    fn finish(&mut self) {
        while let Some(mut reference) = self.held.pop() {
            self.release(0, &mut reference);
        }
        self.rig
            .checks()
            .end(1, self.rig.at("free"), self.count, Ending::Destroy);
    }
}

#[test]
fn no_correct_program_gets_a_finding() {
    let rig = Rig::new();
    for_seeds(1000, |rng| {
        let mut program = Program::new(&rig);
        program.run(rng);
        let claimed: u64 = rig.claims().iter().map(|it| it.unpaired).sum();
        assert_eq!(claimed, program.count as u64);
        program.finish();
        assert_eq!(rig.findings.counts().made, 0);
    });
    assert_eq!(rig.dropped(), []);
}

#[test]
fn a_gap_in_the_recording_causes_no_finding_and_no_exact_claim() {
    let rig = Rig::new();
    for_seeds(500, |rng| {
        let mut program = Program::new(&rig);
        program.run(rng);
        rig.coverage.uncover(DRIVER);
        program.unseen = true;
        program.run(rng);
        program.unseen = false;
        rig.coverage.cover(DRIVER);
        program.run(rng);
        assert!(rig.claims().iter().all(|it| it.basis != Basis::Exact));
        program.finish();
        assert_eq!(rig.verdicts(), []);
    });
}

/// `plant` runs amid a correct program, and returns the site that must be blamed.
fn check_fault(kind: Type, plant: impl Fn(&mut Program) -> SiteId) {
    let rig = Rig::new();
    let mut runs = 0;
    for_seeds(100, |rng| {
        let mut program = Program::new(&rig);
        let bystander = program.take(0, "", None);
        program.run(rng);
        let culprit = plant(&mut program);
        program.run(rng);
        program.held.push(bystander);
        program.finish();
        assert_eq!(rig.verdicts(), [(kind, culprit)]);
        assert_eq!(rig.findings()[0].facts.life.repeats, runs);
        runs += 1;
    });
    assert_eq!(ANNOUNCED.get(), 1);
}

#[test]
fn a_leaked_token_names_its_get() {
    check_fault(Type::Leak, |it| {
        it.take(2, "work", Some(Token::default())).get
    });
}

#[test]
fn a_leaked_tag_names_its_get() {
    check_fault(Type::Leak, |it| it.take(2, "rare", None).get);
}

#[test]
fn a_token_that_is_spent_twice_is_an_over_put() {
    check_fault(Type::OverPut, |it| {
        let mut reference = it.take(1, "", Some(Token::default()));
        it.release(1, &mut reference);
        it.release(9, &mut reference)
    });
}

#[test]
fn a_tag_that_is_dropped_twice_is_an_over_put() {
    check_fault(Type::OverPut, |it| {
        let mut reference = it.take(1, "rare", None);
        it.release(1, &mut reference);
        it.release(9, &mut reference)
    });
}

#[test]
fn a_get_after_the_last_put_is_a_use_after_destroy() {
    let rig = Rig::new();
    let (put, late) = (rig.at("put"), rig.at("late"));
    rig.counted(1);
    rig.put(1, put, 1, None);
    rig.checks().end(1, put, 0, Ending::Zero);
    // A live count at that address is a successor's.
    assert!(!rig.get(1, late, 1, None));
    assert_eq!(rig.verdicts(), []);
    assert!(rig.get(1, late, 0, None));
    assert_eq!(rig.verdicts(), [(Type::UseAfterDestroy, late)]);
}

#[test]
fn a_pd_is_judged_by_its_children_and_its_true_count() {
    for (children, dying, usecnt, verdict) in [
        (0, false, 0, None),
        (1, true, 0, None),
        (1, true, 1, None),
        (1, false, 1, Some(Type::FreedInUse)),
        (0, false, 1, Some(Type::Miscount)),
        (1, false, 0, Some(Type::Miscount)),
    ] {
        let rig = Rig::new();
        let pd = rig.object(1, Category::Pd, &[]);
        for _ in 0..children {
            rig.set_dying(rig.object(2, Category::Mr, &[once(1)]), dying);
        }
        rig.checks().check_uses(pd, rig.at("free"), || usecnt);
        assert_eq!(rig.verdicts().first().map(|it| it.0), verdict);
    }
}

#[test]
fn a_refusal_blames_the_end_of_the_chain_and_accounts_for_every_child() {
    let rig = Rig::new();
    let pd = rig.object(1, Category::Pd, &[]);
    (10..110).for_each(|key| _ = rig.object(key, Category::Ah, &[once(1)]));
    rig.object(2, Category::Mr, &[once(1)]);
    rig.object(3, Category::Mw, &[once(2)]);
    rig.checks().refused(pd, rig.at("free"), 103, false);
    assert_eq!(rig.verdicts(), [(Type::Busy, rig.at("mw"))]);

    let finding = &rig.findings()[0];
    let direct = finding.holders().filter(|it| it.depth == 0);
    let listed = direct.map(|it| match it.holding {
        Holding::Child { count, .. } => count,
        Holding::Site(_) => 0,
    });
    assert_eq!((listed.sum::<u32>(), finding.facts.unexplained), (101, 2));
}

#[test]
fn a_module_that_unloads_answers_only_for_what_it_left() {
    let rig = Rig::new();
    let other = rig.name(b"other");
    let birth = Birth {
        owner: Owner::Module(other),
        ..rig.birth(1, Category::Pd)
    };
    let pd = rig.create(birth).unwrap();
    rig.object(2, Category::Cq, &[]);
    rig.destroy(pd, Some(rig.at("free")));
    rig.module_left(other, &mut Idle).unwrap();
    assert_eq!(rig.verdicts(), []);
    rig.module_left(rig.name(b"ulp"), &mut Idle).unwrap();
    assert_eq!(rig.verdicts(), [(Type::Leak, rig.at("cq"))]);
}
