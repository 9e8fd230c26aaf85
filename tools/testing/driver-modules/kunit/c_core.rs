// SPDX-License-Identifier: GPL-2.0

//! The C wrappers of the RDMA core's counts, which must land on the entries that the probes keep.

use crate::{
    report::{
        pattern,
        Report,
        Serial, //
    },
    subject::Subject,
};
use kernel::prelude::*;

/// How many lines of a history are about a call from this module.
fn our_events(history: &CStr) -> Result<usize> {
    Ok(Report::read(history)?.count(pattern!("[reftrace_driver_kunit]")))
}

#[kunit_tests(reftrace_c_core)]
mod tests {
    use super::*;

    #[test]
    fn device_and_gid_references_are_counted_once() -> Result {
        let subject = Subject::attached()?;
        let device = ("device dev=rxe0", c"history/device", "ib_device_put");
        let gid = ("gid dev=rxe0 id=0", c"history/gid", "rdma_put_gid_attr");
        let references = subject.call("device_count")?.result;
        for (get, (object, history, put)) in [
            ("ib_device_try_get", device),
            ("ib_device_get_by_netdev", device),
            ("rdma_get_gid_attr", gid),
            ("rdma_find_gid", gid),
            ("rdma_find_gid_by_port", gid),
            ("rdma_hold_gid_attr", gid),
        ] {
            let serial = Serial::newest(pattern!("{}", object))?;
            let before = our_events(history)?;
            subject.run(get)?;
            let (holders, after) = (serial.in_file(c"holders"), our_events(history));
            subject.run(put)?;

            assert!(holders?.has(pattern!("count=1|tag=why|call_{}", get)));
            assert_eq!(after?.checked_sub(before), Some(1));
            assert!(serial.in_file(c"holders")?.lacks(pattern!("tag=why")));
            // The put may have joined its get's line.
            assert!(matches!(
                our_events(history)?.checked_sub(before),
                Some(1 | 2)
            ));
            assert!(!Report::read(history)?.mentions("unprobed"));
            assert!(serial.in_file(c"findings")?.is_empty());
        }
        assert_eq!(subject.call("device_count")?.result, references);
        Ok(())
    }

    #[test]
    fn a_failed_lookup_records_nothing() -> Result {
        let subject = Subject::attached()?;
        let before = our_events(c"history/gid")?;
        subject.run("choose_no_slot")?;
        assert_eq!(
            subject.call("rdma_get_gid_attr")?.result,
            EINVAL.to_errno() as c_long
        );
        assert_eq!(our_events(c"history/gid")?, before);
        Ok(())
    }

    #[test]
    fn use_counts_land_on_the_probed_objects() -> Result {
        let subject = Subject::attached()?;
        for (category, get, put) in [
            ("pd", "pd_inc", "pd_dec"),
            ("cq", "cq_inc", "cq_dec"),
            ("srq", "srq_inc", "srq_dec"),
            ("qp", "qp_inc", "qp_dec"),
        ] {
            let ours = pattern!("{} dev=rxe0|owner=reftrace_driver_kunit", category);
            let serial = Serial::newest(ours)?;
            subject.run(get)?;
            let holders = serial.in_file(c"holders");
            subject.run(put)?;
            assert!(holders?.has(pattern!("{}|count=1|tag=why|call_{}", category, get)));
            assert!(serial.in_file(c"holders")?.lacks(pattern!("tag=why")));
        }
        let pd = Serial::newest(pattern!("pd dev=rxe0|owner=reftrace_driver_kunit"))?;
        drop(subject);
        assert!(pd.ended_well()?);
        Ok(())
    }

    #[test]
    fn edges_and_messages_can_name_a_pd() -> Result {
        let subject = Subject::attached()?;
        let pd = Serial::newest(pattern!("pd dev=rxe0|owner=reftrace_driver_kunit"))?;
        subject.run("child_init link_to_pd err_on_pd")?;
        let objects = Report::read(c"objects");
        subject.run("child_put")?;
        assert!(objects?.has(pattern!("name=child|parents={}", pd.0)));
        assert!(pd
            .in_file(c"history/pd")?
            .has(pattern!("message|dev=rxe0|msg=\"on a PD\"")));
        Ok(())
    }
}
