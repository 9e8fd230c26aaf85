// SPDX-License-Identifier: GPL-2.0

//! The C wrappers of a driver's own counts, used correctly; and its messages and counters.

use crate::{
    report::{
        pattern,
        Report,
        Serial, //
    },
    subject::{
        Outcome,
        Subject, //
    },
};
use kernel::prelude::*;

#[kunit_tests(reftrace_c_counts)]
mod tests {
    use super::*;

    #[test]
    fn each_get_is_a_holder_until_its_put() -> Result {
        // Each call, its result, and how many references the pair moves.
        for (init, get, got, put, left, moved) in [
            ("untagged_init", "refcount_inc", 0, "refcount_dec", 0, 1),
            (
                "untagged_init",
                "refcount_inc_not_zero",
                1,
                "refcount_dec_and_test",
                0,
                1,
            ),
            (
                "untagged_init",
                "refcount_add",
                0,
                "refcount_sub_and_test",
                0,
                2,
            ),
            (
                "untagged_init",
                "tag_then_token",
                0,
                "refcount_dec_and_lock",
                0,
                1,
            ),
            ("untagged_init", "kref_get", 0, "kref_put", 0, 1),
            (
                "untagged_init",
                "kref_get_unless_zero",
                1,
                "kref_put_mutex",
                0,
                1,
            ),
            ("atomic_init", "atomic_inc", 0, "atomic_dec", 0, 1),
            (
                "atomic_init",
                "atomic_inc_return",
                1,
                "atomic_dec_return",
                0,
                1,
            ),
            ("atomic_init", "atomic_inc", 0, "atomic_dec_and_test", 1, 1),
            ("atomic_init", "atomic_add", 0, "atomic_sub", 0, 2),
            ("atomic_init", "atomic_add", 0, "atomic_sub_and_test", 1, 2),
        ] {
            let (subject, serial) = Subject::declared(init)?;
            assert_eq!(subject.call(get)?.result, got);
            let holder = pattern!("count={}|claim=exact|tag=why|call_{}", moved, get);
            assert!(serial.in_file(c"holders")?.has(holder));

            assert_eq!(subject.call(put)?.result, left);
            assert!(serial.in_file(c"holders")?.lacks(pattern!("tag=why")));

            subject.run(if init == "atomic_init" {
                "destroy_atomic"
            } else {
                "untagged_put"
            })?;
            assert!(serial.ended_well()?);
            assert!(serial
                .in_file(c"graveyard")?
                .has(pattern!("event|put|call_{}", put)));
        }
        Ok(())
    }

    #[test]
    fn each_last_put_ends_the_object() -> Result {
        for (init, put, releases, locked) in [
            ("refcount_init", "refcount_dec_and_test", 0, false),
            ("refcount_init", "refcount_dec_if_one", 0, false),
            ("refcount_init", "refcount_dec_and_lock", 0, true),
            ("refcount_init", "refcount_dec_and_lock_irqsave", 0, true),
            ("refcount_init", "refcount_dec_and_mutex_lock", 0, true),
            ("kref_init", "kref_put", 1, false),
            ("kref_init", "kref_put_lock", 1, true),
            ("kref_init", "kref_put_mutex", 1, true),
        ] {
            let (subject, serial) = Subject::declared(init)?;
            assert!(serial
                .in_file(c"holders")?
                .has(pattern!("count=1|tag=why|call_{}", init)));
            assert_eq!(
                subject.call(put)?,
                Outcome {
                    result: 1,
                    count: 0,
                    releases,
                    locked
                }
            );
            assert!(serial.ended_well()?);
            assert!(serial
                .in_file(c"graveyard")?
                .has(pattern!("event|put|before=1|call_{}", put)));
        }
        Ok(())
    }

    #[test]
    fn a_subtraction_can_be_the_last_put() -> Result {
        let (subject, serial) = Subject::declared("refcount_init")?;
        subject.run("refcount_inc")?;
        assert_eq!(subject.call("refcount_sub_and_test")?.result, 1);
        assert!(serial.ended_well()?);
        Ok(())
    }

    #[test]
    fn adding_a_negative_number_is_a_put() -> Result {
        let (subject, serial) = Subject::declared("atomic_init")?;
        subject.run("atomic_add negate")?;
        assert_eq!(subject.call("atomic_add")?.count, 0);
        subject.run("destroy_atomic")?;
        assert!(serial.ended_well()?);
        Ok(())
    }

    #[test]
    fn a_call_that_declines_records_nothing() -> Result {
        let (subject, serial) = Subject::declared("untagged_init")?;
        subject.run("untagged_get")?;
        assert_eq!(subject.call("refcount_dec_if_one")?.result, 0);
        subject.run("untagged_put untagged_put")?;
        assert_eq!(subject.call("refcount_inc_not_zero")?.result, 0);
        assert_eq!(subject.call("kref_get_unless_zero")?.result, 0);
        assert!(serial.ended_well()?);
        assert!(serial
            .in_file(c"history/driver")?
            .lacks(pattern!("tag=why")));
        Ok(())
    }

    #[test]
    fn an_atomic_rises_unless_it_is_zero() -> Result {
        let (subject, serial) = Subject::declared("atomic_init")?;
        assert_eq!(subject.call("atomic_inc_not_zero")?, Outcome::default());
        subject.run("late_get")?;
        assert_eq!(subject.call("atomic_inc_not_zero")?.count, 2);
        assert!(serial
            .in_file(c"holders")?
            .has(pattern!("count=1|call_atomic_inc_not_zero")));
        subject.run("atomic_dec late_put destroy_atomic")?;
        assert!(serial.ended_well()?);
        Ok(())
    }

    #[test]
    fn a_run_of_pairs_is_one_line() -> Result {
        let (subject, serial) = Subject::declared("untagged_init")?;
        for _ in 0..500 {
            subject.run("tagged_get tagged_put")?;
        }
        subject.run("untagged_put")?;
        let history = serial.in_file(c"history/driver")?;
        let run = pattern!("get+put|before=1|tag=timer|call_tagged_get");
        // The task may move to another CPU, whose ring has a run of its own.
        assert!(history.greatest(run, "repeat")? >= 50);
        Ok(())
    }

    #[test]
    fn an_edge_lasts_until_it_is_unlinked() -> Result {
        let (subject, parent) = Subject::declared("untagged_init")?;
        subject.run("child_init link")?;
        let child = Serial::newest(pattern!("name=child"))?;
        let edge = pattern!("parents={}", parent.0);
        assert!(child.in_file(c"objects")?.has(edge));
        subject.run("unlink")?;
        assert!(child.in_file(c"objects")?.lacks(edge));
        subject.run("untagged_put child_put")?;
        assert!(parent.ended_well()? && child.ended_well()?);
        Ok(())
    }

    #[test]
    fn a_discarded_object_is_no_leak() -> Result {
        let (subject, serial) = Subject::declared("untagged_init")?;
        subject.run("tagged_get discard")?;
        assert!(serial.ended_well()?);
        Ok(())
    }

    #[test]
    fn errors_are_in_the_history() -> Result {
        let (subject, serial) = Subject::declared("untagged_init")?;
        subject.run("err err_on untagged_put")?;
        let plain = pattern!("message|level=error|msg=\"plain 7\"|[reftrace_driver_kunit]");
        assert!(Report::read(c"history/driver")?.has(plain));
        let history = serial.in_file(c"history/driver")?;
        assert!(history.line_is(0, pattern!("create")));
        assert!(history.line_is(1, pattern!("message|name=subject|msg=\"on it\"")));
        assert!(history.line_is(2, pattern!("put")));
        Ok(())
    }

    #[test]
    fn counters_count_once_registered() -> Result {
        let subject = Subject::new()?;
        subject.run("count_one")?;
        assert_eq!(subject.call("read_both")?.result, 0);
        assert_eq!(subject.call("register")?.result, 0);
        subject.run("count_one count_five count_five")?;
        assert_eq!(subject.call("read_second")?.result, 10);
        assert_eq!(subject.call("read_both")?.result, 110);
        assert!(Report::read(c"counters")?.has(pattern!("group=kunit_c name=second value=10")));
        subject.run("reset")?;
        assert_eq!(subject.call("read_both")?.result, 0);
        Ok(())
    }
}
