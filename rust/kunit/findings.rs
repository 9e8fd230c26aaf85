// SPDX-License-Identifier: GPL-2.0

//! The findings that probes give. Each case first does the same thing correctly, in silence.

use super::rig::Rig;
use crate::engine::{
    object::{
        Count,
        Handle, //
    },
    Birth,
    Category,
    Hold,
    Mask,
    Parent,
    Presence,
    Wait, //
};
use kernel::prelude::*;

const PD: &str = "  object pd dev=dev0 id=1 serial=1 owner=ulp born=* age=* balance=exact refs=1 \
                  at make+0x1/0x2 [ulp]";
const NOTICED: &str = "  noticed cpu=* task=kunit* pid=* at free+0x1/0x2 [ulp]";
const HELD_BY_MR: &str = "  held-by mr dev=dev0 id=2 serial=3 owner=ulp born=* age=* count=1 \
                          claim=exact at make+0x1/0x2 [ulp]";

/// A child of the object at key 1.
fn child(rig: &Rig, category: Category, hold: Hold) -> Result<Handle> {
    rig.add(2, category, &[Parent { key: 1, hold }])
}

/// A PD whose only MR has come and gone.
fn unused_pd(rig: &Rig) -> Result<Handle> {
    let pd = rig.add(1, Category::Pd, &[])?;
    rig.destroy(child(rig, Category::Mr, Hold::Once)?, Some(rig.at("free")));
    Ok(pd)
}

#[kunit_tests(rdma_reftrace_findings)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_destroy_is_busy_and_repeats_are_counted() -> Result {
        let rig = Rig::new()?;
        let pd = unused_pd(&rig)?;
        child(&rig, Category::Mr, Hold::Once)?;
        assert!(rig.shows("findings", []));

        for _ in 0..3 {
            rig.checks().refused(pd, rig.at("free"), 1, true);
        }
        let head = "finding 1: busy pd dev=dev0 id=1 serial=1 blame=ulp blame_function=make \
                    time=* repeats=2 status=open last=* basis=child \
                    blame_site=make+0x1/0x2\\x20[ulp]";
        let noticed = "  noticed cpu=* task=kunit* pid=* ancestors=* at free+0x1/0x2 [ulp]";
        assert!(rig.shows("findings", [head, HELD_BY_MR, PD, noticed]));
        Ok(())
    }

    #[test]
    fn a_pd_with_a_child_is_freed_in_use() -> Result {
        let rig = Rig::new()?;
        let pd = unused_pd(&rig)?;
        rig.checks().check_uses(pd, rig.at("free"), || 0);
        assert!(rig.shows("findings", []));

        child(&rig, Category::Mr, Hold::Once)?;
        rig.checks().check_uses(pd, rig.at("free"), || 1);
        let head = "finding 1: freed-in-use pd dev=dev0 id=1 serial=1 blame=ulp \
                    blame_function=make time=* repeats=0 status=open basis=child runner_up=free \
                    blame_site=make+0x1/0x2\\x20[ulp]";
        assert!(rig.shows("findings", [head, HELD_BY_MR, PD, NOTICED]));
        Ok(())
    }

    #[test]
    fn a_count_that_no_child_explains_is_a_miscount() -> Result {
        let rig = Rig::new()?;
        let pd = rig.add(1, Category::Pd, &[])?;
        let mr = child(&rig, Category::Mr, Hold::Once)?;
        rig.set_dying(mr, true);
        rig.checks().check_uses(pd, rig.at("free"), || 1);
        assert!(rig.shows("findings", []));

        rig.destroy(mr, Some(rig.at("free")));
        rig.checks().check_uses(pd, rig.at("free"), || 1);
        let head = "finding 1: miscount pd dev=dev0 id=1 serial=1 blame=ulp blame_function=make \
                    time=* repeats=0 status=open basis=maker blame_site=make+0x1/0x2\\x20[ulp]";
        assert!(rig.shows("findings", [head, "  unexplained count=1", PD, NOTICED]));
        Ok(())
    }

    #[test]
    fn an_overdue_wait_is_stuck_on_the_site_that_holds() -> Result {
        let rig = Rig::new()?;
        let wait = Wait {
            handle: rig.create(Birth {
                count: Count::Probed,
                ..rig.birth(1, Category::Device)
            }),
            count: 1,
            function: "disable",
            site: rig.at("free"),
            ..Wait::default()
        };
        rig.watchdog()
            .end_wait(rig.watchdog().begin_wait(wait).ok_or(ENOMEM)?);
        rig.watchdog().watch(0, |_| Some(1));
        assert!(rig.shows("findings", []));

        rig.get(1, rig.at("leak"), 0, None);
        let id = rig.watchdog().begin_wait(wait).ok_or(ENOMEM)?;
        rig.watchdog().watch(0, |_| Some(1));
        let lines = |head| {
            [
            head,
            "  held-at count=1 claim=exact age=* gets=1 at leak+0x1/0x2 [ulp]",
            "  object device dev=dev0 id=1 serial=1 owner=ulp born=* age=* balance=exact refs=1 \
             at make+0x1/0x2 [ulp]",
            "  noticed cpu=* task=* pid=* in=disable at free+0x1/0x2 [ulp]",
            "  event * get total=1 before=0 cpu=* pid=* at leak+0x1/0x2 [ulp]",
        ]
        };
        let head = "finding 1: stuck device dev=dev0 id=1 serial=1 blame=ulp blame_function=leak \
                    time=* repeats=0 state=waiting status=open since=* basis=exact blame_site=*";
        assert!(rig.shows("findings", lines(head)));

        rig.watchdog().end_wait(id);
        let head = "finding 1: stuck device dev=dev0 id=1 serial=1 blame=ulp blame_function=leak \
                    time=* repeats=0 state=ended waited=* status=resolved since=* basis=exact \
                    blame_site=*";
        assert!(rig.shows("findings", lines(head)));
        Ok(())
    }

    #[test]
    fn an_object_that_outlives_its_device_is_a_leak() -> Result {
        let rig = Rig::new()?;
        let site = rig.at("free");
        let remove = || {
            rig.checks()
                .check_removal(1, Mask::VERBS, site, |_, _| Presence::Unlisted)
        };
        rig.add(1, Category::Device, &[])?;
        rig.destroy(child(&rig, Category::Cq, Hold::Member)?, Some(site));
        remove();
        assert!(rig.shows("findings", []));

        child(&rig, Category::Cq, Hold::Member)?;
        remove();
        let lines = [
            "finding 1: leak cq dev=dev0 id=2 serial=3 blame=ulp blame_function=make when=removal \
             time=* repeats=0 status=open basis=maker blame_site=*",
            "  object cq dev=dev0 id=2 serial=3 owner=ulp born=* age=* balance=exact \
             at make+0x1/0x2 [ulp]",
            NOTICED,
        ];
        assert!(rig.shows("findings", lines));
        Ok(())
    }
}
