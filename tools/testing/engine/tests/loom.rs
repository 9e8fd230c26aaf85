// SPDX-License-Identifier: GPL-2.0

//! A reader races the writer of a ring, and the watchdog a task that waits briefly.
//!
//! Run it with `--cfg loom`.

#![cfg(loom)]

#[allow(dead_code, unused_imports, reason = "only what has no lock is used")]
#[path = "../../../../rust/engine/mod.rs"]
mod engine;
#[path = "../host/os.rs"]
mod os;
#[path = "models/routes.rs"]
mod routes;
#[allow(dead_code, reason = "some of it serves only the kernel or the tool")]
#[path = "../../../../rust/shared/mod.rs"]
mod shared;
#[path = "../host/spin.rs"]
mod spin;

use engine::{
    brief::{Brief, Briefs},
    event::{Label, Op, Record},
    merge::{Line, Merge},
    ring::Ring,
    symbols::{Name, SiteId},
    Category,
};
use os::platform::{Comm, Stamp, Task};
use std::sync::Arc;

/// An operation on the object with a serial.
type Step = (Op, u8);

/// Every word of its slot tells of the serial, so that a mixture of two cannot pass.
fn record(seq: usize, (op, serial): Step) -> Record {
    Record {
        stamp: Stamp {
            time: seq as u64 + 1,
            cpu: 0,
            task: Task(serial.into()),
            process: serial.into(),
            comm: Comm([serial; 16]),
        },
        op,
        site: SiteId(u32::from(serial) * 2),
        label: Label::new(serial.into(), Some(serial.into()), Name::NONE),
        value: serial.into(),
    }
}

/// Returns how many events the ring accounts for, which must be the first of `script`.
fn read(ring: &Ring, script: &[Step]) -> usize {
    let mut merge = Merge::new([(Category::Driver, 0, ring)].into_iter()).unwrap();
    let mut seq = 0;
    while let Some((_, line)) = merge.line() {
        match line {
            Line::Lost { events, .. } => {
                assert_eq!(seq, 0);
                seq = *events as usize;
            }
            Line::Run(run) => {
                let (seen, written) = (run.record, record(seq, script[seq]));
                let whole = |it: Record| (it.site, it.label, it.value, it.stamp.comm);
                assert_eq!((run.seq, whole(seen)), (seq as u64, whole(written)));
                assert!(run.repeat > 0);
                // The time of a get that follows a run of pairs can lag or lead by a repeat.
                let timed = script.get(seen.stamp.time as usize - 1);
                assert_eq!(timed, Some(&script[seq]));
                for _ in 0..run.repeat {
                    for op in [Some(seen.op), run.put_site.map(|_| Op::Put)] {
                        if let Some(op) = op {
                            assert_eq!((op, seen.label.serial as u8), script[seq]);
                            seq += 1;
                        }
                    }
                }
            }
        }
        merge.advance();
    }
    seq
}

/// The first `settled` steps are written before the race begins.
fn race(preemptions: usize, slots: usize, settled: usize, script: &'static [Step]) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        let ring = Arc::new(Ring::new(0, slots, u64::MAX - 1).unwrap());
        let write = move |ring: &Ring, steps: std::ops::Range<usize>| {
            steps.for_each(|seq| ring.push(&record(seq, script[seq]), || 0));
        };
        write(&ring, 0..settled);
        let reader = loom::thread::spawn({
            let ring = ring.clone();
            move || assert!((settled..=script.len()).contains(&read(&ring, script)))
        });
        write(&ring, settled..script.len());
        reader.join().unwrap();
        assert_eq!(read(&ring, script), script.len());
    });
}

#[test]
fn a_reader_sees_no_torn_event_as_the_ring_wraps() {
    // Loom also tries each stale value for each word, which stands in for more preemptions.
    race(1, 2, 1, &[(Op::Get, 1), (Op::Put, 2), (Op::Get, 3)]);
}

#[test]
fn a_reader_counts_a_run_that_grows_and_is_overwritten() {
    race(2, 2, 1, &[(Op::Get, 1), (Op::Get, 1), (Op::Put, 2)]);
}

#[test]
fn a_reader_counts_pairs_as_they_fold() {
    const PAIR: [Step; 2] = [(Op::Get, 1), (Op::Put, 1)];
    race(2, 4, 2, &[PAIR[0], PAIR[1], PAIR[0], PAIR[1], (Op::Get, 2)]);
}

#[test]
fn a_reader_counts_pairs_whose_get_is_overwritten() {
    const PAIR: [Step; 2] = [(Op::Get, 1), (Op::Put, 1)];
    const SCRIPT: [Step; 5] = [PAIR[0], PAIR[1], PAIR[0], (Op::Get, 2), (Op::Get, 3)];
    race(2, 4, 4, &SCRIPT);
}

/// Every field tells of the number, so that a mixture of two cannot pass.
fn brief(number: u32) -> Brief {
    Brief {
        slot: number,
        category: Category::Qp,
        dev: Name(number),
        function: &"wait",
        site: SiteId(number),
        provider: Some(number as usize),
    }
}

#[test]
fn a_brief_wait_is_either_ended_or_taken_whole() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(|| {
        let briefs = Arc::new(Briefs::new().unwrap());
        let watchdog = loom::thread::spawn({
            let briefs = briefs.clone();
            move || briefs.take(0, u64::MAX)
        });
        // The second wait has the place of the first.
        let left_to_watchdog = [1, 2].map(|number| {
            let ticket = briefs
                .begin(Task(0), number.into(), || brief(number))
                .unwrap();
            (!briefs.free(ticket)).then_some((ticket, brief(number), u64::from(number)))
        });
        let taken = watchdog.join().unwrap();
        let taken = Vec::from_iter(taken.map(|wait| (wait.ticket, wait.brief, wait.time)));
        assert_eq!(
            taken,
            Vec::from_iter(left_to_watchdog.into_iter().flatten())
        );
        assert!(briefs.take(0, u64::MAX).is_none());
    });
}
