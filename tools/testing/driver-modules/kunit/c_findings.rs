// SPDX-License-Identifier: GPL-2.0

//! The findings that misuse of the C wrappers gives.

use crate::{
    report::pattern,
    subject::Subject, //
};
use kernel::prelude::*;

#[kunit_tests(reftrace_c_findings)]
mod tests {
    use super::*;

    #[test]
    fn leak_names_the_holder() -> Result {
        let (subject, serial) = Subject::declared("untagged_init")?;
        subject.run("tagged_get tagged_get untagged_put destroy_refcount")?;
        let head = pattern!("leak driver|name=subject|blame=reftrace_driver_kunit");
        let finding = serial.finding(head)?;
        assert!(finding.line_is(0, head));
        assert!(finding.line_is(
            1,
            pattern!("held-at|count=2|claim=exact|tag=timer|call_tagged_get")
        ));
        assert!(finding.has(pattern!("noticed|call_destroy_refcount")));
        assert!(finding.has(pattern!("event|get|total=2|call_tagged_get")));
        Ok(())
    }

    #[test]
    fn the_first_reference_can_leak_and_repeats_are_counted() -> Result {
        let (subject, serial) = Subject::declared("kref_init")?;
        subject.run("destroy_kref kref_init destroy_kref kref_init destroy_kref")?;
        // The first came through another caller, so only the other two are one finding.
        let head = pattern!("leak driver|repeats=1");
        let finding = serial.next().finding(head)?;
        assert!(finding.line_is(0, head));
        assert!(finding.line_is(1, pattern!("held-at|count=1|call_kref_init")));
        Ok(())
    }

    #[test]
    fn over_put_of_a_tag() -> Result {
        let (subject, serial) = Subject::declared("untagged_init")?;
        subject.run("untagged_get tagged_get tagged_put tagged_put_again untagged_put")?;
        let head = pattern!("over-put driver");
        let finding = serial.finding(head)?;
        assert!(finding.line_is(0, head));
        assert!(finding.line_is(1, pattern!("noticed|call_tagged_put_again")));
        assert!(finding.has(pattern!("event|get|tag=timer|call_tagged_get")));
        assert!(finding.has(pattern!("event|put|tag=timer|call_tagged_put")));
        assert_eq!(finding.count(pattern!("finding")), 1);
        Ok(())
    }

    #[test]
    fn over_put_of_a_spent_token() -> Result {
        let (subject, serial) = Subject::declared("untagged_init")?;
        // Another reference from the same site and tag does not hide it.
        subject.run("refcount_inc refcount_inc refcount_dec kref_put untagged_put")?;
        let finding = serial.finding(pattern!("over-put driver"))?;
        assert!(finding.line_is(1, pattern!("noticed|call_kref_put")));
        assert!(finding.has(pattern!("event|put|call_refcount_dec")));
        Ok(())
    }

    #[test]
    fn over_put_of_an_empty_token() -> Result {
        let (subject, serial) = Subject::declared("untagged_init")?;
        subject.run("untagged_get refcount_dec untagged_put")?;
        let finding = serial.finding(pattern!("over-put driver"))?;
        assert!(finding.line_is(1, pattern!("noticed|call_refcount_dec")));
        Ok(())
    }

    #[test]
    fn over_put_after_the_end() -> Result {
        let (subject, serial) = Subject::declared("atomic_init")?;
        subject.run("late_get late_put destroy_atomic late_put")?;
        let finding = serial.finding(pattern!("over-put driver"))?;
        assert!(finding.line_is(1, pattern!("noticed|call_late_put")));
        assert!(finding.has(pattern!("event|call_destroy_atomic")));
        Ok(())
    }

    #[test]
    fn use_after_destroy() -> Result {
        let (subject, serial) = Subject::declared("atomic_init")?;
        subject.run("late_get late_put destroy_atomic late_get")?;
        let head = pattern!("use-after-destroy driver|name=subject");
        let finding = serial.finding(head)?;
        assert!(finding.line_is(0, head));
        assert!(finding.line_is(1, pattern!("noticed|call_late_get")));
        assert!(finding.has(pattern!("event|call_destroy_atomic")));
        Ok(())
    }

    #[test]
    fn miscount_after_a_plain_put() -> Result {
        let (subject, serial) = Subject::declared("untagged_init")?;
        subject.run("tagged_get hidden_put untagged_put")?;
        let head = pattern!("miscount driver|name=subject");
        let finding = serial.finding(head)?;
        assert!(finding.line_is(0, head));
        assert!(finding.has(pattern!("held-at|count=1|tag=timer|call_tagged_get")));
        Ok(())
    }

    #[test]
    fn miscount_after_a_plain_get() -> Result {
        let (subject, serial) = Subject::declared("atomic_init")?;
        subject.run("late_get hidden_get late_put destroy_atomic")?;
        let finding = serial.finding(pattern!("miscount driver"))?;
        assert!(finding.has(pattern!("unexplained|count=1")));
        Ok(())
    }

    #[test]
    fn a_count_that_was_never_declared_is_partial_and_silent() -> Result {
        let subject = Subject::new()?;
        subject.run("atomic_inc hidden_get late_put")?;
        let serial = crate::report::Serial::newest(pattern!("driver|found=1|balance=partial"))?;
        subject.run("atomic_dec destroy_atomic")?;
        assert!(serial.ended_well()?);
        Ok(())
    }

    #[test]
    fn stuck_while_the_wait_lasts() -> Result {
        let (subject, serial) = Subject::declared("atomic_init")?;
        subject.run("atomic_inc wait_begin")?;
        let head = pattern!("stuck driver|name=subject|state=waiting");
        let finding = serial.finding(head);
        subject.run("atomic_dec wait_end destroy_atomic")?;
        let finding = finding?;
        assert!(finding.line_is(0, head));
        assert!(finding.line_is(1, pattern!("held-at|count=1|tag=why|call_atomic_inc")));
        let ended = pattern!("stuck driver|state=ended");
        assert!(serial.finding(ended)?.has(ended));
        Ok(())
    }
}
