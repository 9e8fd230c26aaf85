// SPDX-License-Identifier: GPL-2.0

//! The resources that have only a receipt, and the graves of objects that are used again.

use crate::{
    engine::{
        details::Details,
        finding::Type,
        object::{Failure, Handle},
        symbols::SiteId,
        Category, Mask, Reason, Receipt, Scope,
    },
    os::{platform::Platform, Os},
    rig::{Idle, Rig},
};

const CONTEXT: usize = 0x100;
const LOOKS: u8 = 2;

fn issue(rig: &Rig, key: usize, holder: Handle, function: &str) {
    let (category, path) = (Category::Umem, rig.through(&[function]));
    rig.issue(
        key,
        &Receipt {
            category,
            holder: holder.index,
            path,
            pinned: 8192,
            born: Os::now(),
        },
    );
}

fn rounds(rig: &Rig, rounds: u8) {
    (0..rounds).for_each(|_| rig.checks().watch_receipts(0..usize::MAX, Some(LOOKS)));
}

/// A context with one umem.
fn pinning() -> (Rig, Handle) {
    let rig = Rig::new();
    let context = rig.object(CONTEXT, Category::Context, &[]);
    issue(&rig, 8, context, "register");
    (rig, context)
}

#[test]
fn a_receipt_is_a_leak_only_a_while_after_its_holder_has_died() {
    for is_released_late in [false, true] {
        let (rig, context) = pinning();
        rounds(&rig, 10);
        rig.destroy(context, Some(rig.at("close")));
        rounds(&rig, LOOKS);
        assert!(rig.findings().is_empty());
        assert!(!is_released_late || rig.receipts.redeem(8));
        rounds(&rig, 10);
        let subjects = Vec::from_iter(
            rig.findings()
                .iter()
                .map(|finding| finding.facts.subject.details),
        );
        assert_eq!(
            subjects,
            vec![Details::Pinned(8192); usize::from(!is_released_late)]
        );
    }
}

#[test]
fn a_resource_that_is_made_again_in_place_keeps_its_first_maker() {
    let (rig, context) = pinning();
    issue(&rig, 8, context, "innocent");
    assert!(rig.receipts.redeem(8));
    rig.destroy(context, Some(rig.at("close")));
    rig.module_left(rig.name(b"ulp"), &mut Idle).unwrap();
    assert_eq!(
        rig.verdicts(),
        [(Type::Leak, rig.symbols.plain(rig.through(&["register"])))]
    );
}

#[test]
fn a_missed_call_or_a_providers_failure_excuses_a_receipt() {
    for has_failed in [false, true] {
        let (rig, context) = pinning();
        match has_failed {
            true => rig.set_failed(
                context,
                Failure {
                    errno: 5,
                    call: SiteId::NONE,
                },
            ),
            false => rig.coverage.missed(
                Scope::All,
                Mask::of(&[Category::Umem]),
                Reason::MissedCall,
                1,
            ),
        }
        rig.destroy(context, Some(rig.at("close")));
        rounds(&rig, 10);
        assert!(rig.findings().is_empty() && !rig.receipts.redeem(8));
    }
}

#[test]
fn the_table_grows_ahead_of_its_receipts_and_counts_those_that_it_has_no_room_for() {
    let keys = || (1..=200_000).map(|number| number * 192);
    for has_worker in [true, false] {
        let (rig, context) = pinning();
        for (number, key) in keys().enumerate() {
            issue(&rig, key, context, "register");
            if has_worker && number % 1000 == 0 {
                rig.upkeep();
            }
        }
        let lost = keys().filter(|key| !rig.receipts.redeem(*key)).count() as u64;
        assert_eq!(
            (lost == 0, rig.coverage.drops.get(Reason::Receipts)),
            (has_worker, lost)
        );
    }
}

#[test]
fn a_grave_is_found_by_its_key_unless_a_later_birth_could_have_been_missed() {
    let rig = Rig::new();
    let queue = rig.object(8, Category::Cq, &[]);
    assert_eq!(rig.grave_at(8, Category::Cq), None);
    rig.destroy(queue, Some(rig.at("close")));
    assert_eq!(rig.grave_at(8, Category::Cq), Some(queue));
    assert_eq!(
        (
            rig.grave_at(8, Category::Qp),
            rig.grave_at(16, Category::Cq)
        ),
        (None, None)
    );
    rig.coverage.missed(
        Scope::Kernel,
        Mask::of(&[Category::Cq]),
        Reason::MissedCall,
        1,
    );
    assert_eq!(rig.grave_at(8, Category::Cq), None);
}
