// SPDX-License-Identifier: GPL-2.0

//! The `reftrace` crate.

use crate::{
    report::{
        pattern,
        Report,
        Serial, //
    },
    subject::Subject,
};
use core::mem::forget;
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
};
use reftrace::{
    Arc,
    Client,
    Cq,
    Device,
    DeviceRef,
    Gid,
    InFlight,
    Pd,
    PollContext,
    Registration, //
};

reftrace::counters! {
    static STATS: Stats = "kunit_rust" { first, second };
}

/// Counts its drops.
struct Value<'a>(&'a Atomic<i32>);

impl Drop for Value<'_> {
    fn drop(&mut self) {
        self.0.add(1, Relaxed);
    }
}

/// Holds each device that it is told of.
struct Holder(#[expect(dead_code, reason = "it is only held")] DeviceRef);

impl Client for Holder {
    fn add(device: &Device) -> Result<Self> {
        Ok(Self(device.get("client")))
    }
}

struct Refuser;

impl Client for Refuser {
    fn add(_device: &Device) -> Result<Self> {
        Err(ENODEV)
    }
}

/// One line for every type, as generic code has.
fn duplicate<T: Clone>(handle: &T) -> T {
    handle.clone()
}

#[kunit_tests(reftrace_rust)]
mod tests {
    use super::*;

    #[test]
    fn each_clone_is_a_holder_until_it_is_dropped() -> Result {
        let drops = Atomic::new(0);
        let (first, born) = (Arc::new(Value(&drops), GFP_KERNEL)?, line!());
        let serial = Serial::newest(pattern!("Value|balance=exact|rust_api.rs:{}", born))?;
        let (second, cloned) = (first.clone(), line!());
        let (third, tagged) = (Arc::clone_tagged(&first, "timer"), line!());
        assert!(Arc::ptr_eq(&second, &third));

        drop(first);
        let holders = serial.in_file(c"holders")?;
        assert!(holders.lacks(pattern!("rust_api.rs:{}", born)));
        assert!(holders.has(pattern!("count=1|claim=exact|rust_api.rs:{}", cloned)));
        assert!(holders.has(pattern!(
            "tag=timer|rust_api.rs:{} [reftrace_driver_kunit]",
            tagged
        )));

        drop(second);
        assert_eq!(drops.load(Relaxed), 0);
        let ((), released) = (Arc::release(third), line!());
        assert_eq!(drops.load(Relaxed), 1);
        assert!(serial.ended_well()?);
        let grave = serial.in_file(c"graveyard")?;
        assert!(grave.has(pattern!("event|put|before=1|rust_api.rs:{}", released)));
        Ok(())
    }

    #[test]
    fn one_line_can_take_several_tags() -> Result {
        let first = Arc::new(7_u16, GFP_KERNEL)?;
        let serial = Serial::newest(pattern!("name=u16"))?;
        let text = "sender";
        let tags = [text, text.trim_end_matches("er"), "other"];
        let _clones = tags.map(|tag| Arc::clone_tagged(&first, tag));
        for tag in tags {
            assert!(serial
                .in_file(c"holders")?
                .has(pattern!("count=1|tag={}", tag)));
        }
        Ok(())
    }

    #[test]
    fn a_raw_pointer_is_a_holder() -> Result {
        let handle = Arc::new(1_u128, GFP_KERNEL)?;
        let serial = Serial::newest(pattern!("name=u128"))?;
        let (raw, line) = (Arc::into_raw(handle), line!());
        let holders = serial.in_file(c"holders")?;
        assert!(holders.line_is(0, pattern!("count=1|tag=into_raw|rust_api.rs:{}", line)));
        assert_eq!(holders.count(pattern!("driver")), 1);

        // SAFETY: It comes from `into_raw`, and this is its only use.
        let handle = unsafe { Arc::from_raw(raw) };
        assert_eq!(*handle, 1);
        assert!(serial.in_file(c"holders")?.lacks(pattern!("tag=into_raw")));
        drop(handle);
        assert!(serial.ended_well()?);
        Ok(())
    }

    #[test]
    fn an_edge_lasts_until_it_is_unlinked() -> Result {
        let parent = Arc::pin_init(InFlight::new("parent"), GFP_KERNEL)?;
        let child = Arc::new(0_i8, GFP_KERNEL)?;
        let edge = pattern!("parents={}", Serial::newest(pattern!("name=parent"))?.0);
        reftrace::link(&child, &*parent);
        assert!(Report::read(c"objects")?.has(edge));
        reftrace::unlink(&child, &*parent);
        assert!(Report::read(c"objects")?.lacks(edge));
        Ok(())
    }

    #[test]
    fn balanced_work_in_flight_is_silent() -> Result {
        let work = KBox::pin_init(InFlight::new("balanced"), GFP_KERNEL)?;
        let serial = Serial::newest(pattern!("name=balanced|balance=exact"))?;
        assert_eq!(work.inc("send"), 1);
        let (first, second) = (work.enter("recv"), work.enter(""));
        assert!(serial
            .in_file(c"holders")?
            .has(pattern!("count=1|tag=recv")));
        assert_eq!(first.release(), 2);
        drop(second);
        assert_eq!(work.dec("send"), 0);
        assert_eq!(work.waiting(|| work.read()), 0);
        drop(work);
        assert!(serial.ended_well()?);
        Ok(())
    }

    #[test]
    fn a_forgotten_guard_is_a_leak() -> Result {
        let work = KBox::pin_init(InFlight::new("forgotten"), GFP_KERNEL)?;
        let serial = Serial::newest(pattern!("name=forgotten"))?;
        let ((), line) = (forget(work.enter("send")), line!());
        drop(work);
        let finding = serial.finding(pattern!("leak driver"))?;
        assert!(finding.line_is(1, pattern!("held-at|count=1|tag=send|rust_api.rs:{}", line)));
        Ok(())
    }

    #[test]
    fn a_second_decrement_is_an_over_put() -> Result {
        let work = KBox::pin_init(InFlight::new("twice"), GFP_KERNEL)?;
        let serial = Serial::newest(pattern!("name=twice"))?;
        work.inc("send");
        work.dec("send");
        let (count, line) = (work.dec("send"), line!());
        assert_eq!(count, -1);
        drop(work);
        let finding = serial.finding(pattern!("over-put driver"))?;
        assert!(finding.line_is(1, pattern!("noticed|rust_api.rs:{}", line)));
        assert_eq!(finding.count(pattern!("finding")), 1);
        Ok(())
    }

    #[test]
    fn a_long_wait_is_stuck() -> Result {
        let work = KBox::pin_init(InFlight::new("awaited"), GFP_KERNEL)?;
        let serial = Serial::newest(pattern!("name=awaited"))?;
        let (_guard, line) = (work.enter("send"), line!());
        let head = pattern!("stuck driver|state=waiting");
        let finding = work.waiting(|| serial.finding(head))?;
        assert!(finding.line_is(0, head));
        assert!(finding.line_is(1, pattern!("held-at|rust_api.rs:{}", line)));
        Ok(())
    }

    #[test]
    fn device_and_gid_handles_are_holders() -> Result {
        assert_eq!(DeviceRef::by_netdev(c"lo").err(), Some(ENODEV));
        assert_eq!(DeviceRef::by_netdev(c"absent").err(), Some(ENODEV));
        let (device, found) = (DeviceRef::by_netdev(c"d0")?, line!());
        assert_eq!(Gid::get(&device, 1, 100).err(), Some(ENODATA));
        assert_eq!(Gid::get(&device, 9, 0).err(), Some(EINVAL));
        let (gid, taken) = (Gid::get(&device, 1, 0)?, line!());
        assert!(gid.address().starts_with(&[0xfe, 0x80]));
        let copies = (duplicate(&device), duplicate(&gid));

        let holders = Report::read(c"holders")?;
        assert!(holders.has(pattern!("device|count=1|rust_api.rs:{}", found)));
        assert!(holders.has(pattern!("device|count=1|tag=gid|rust_api.rs:{}", taken)));
        assert!(holders.has(pattern!("gid|count=1|claim=exact|rust_api.rs:{}", taken)));
        assert_eq!(
            holders.count(pattern!("count=1|[reftrace_driver_kunit]")),
            6
        );

        drop(copies);
        gid.release();
        device.release();
        assert!(!Report::read(c"holders")?.mentions("rust_api.rs"));
        assert!(!Report::read(c"history/all")?.mentions("unprobed"));
        Ok(())
    }

    #[test]
    fn a_pd_and_a_cq_belong_to_the_module() -> Result {
        let device = DeviceRef::by_netdev(c"d0")?;
        for entries in [0, 1 << 30, u32::MAX] {
            assert_eq!(
                Cq::new(&device, entries, PollContext::Direct).err(),
                Some(EINVAL)
            );
        }
        let handles = (
            Pd::new(&device)?,
            Cq::new(&device, 8, PollContext::Softirq)?,
        );
        drop(device);
        let pd = Serial::newest(pattern!("pd dev=rxe0|owner=reftrace_driver_kunit"))?;
        let cq = Serial::newest(pattern!("cq dev=rxe0|owner=reftrace_driver_kunit"))?;
        reftrace::err!(Pd, on: &handles.0, "about the {}", "PD");
        reftrace::err!(Cq, on: &handles.1, "about the {}", "CQ");
        assert!(pd
            .in_file(c"history/pd")?
            .has(pattern!("level=error|msg=\"about the PD\"")));
        assert!(cq
            .in_file(c"history/cq")?
            .has(pattern!("level=error|msg=\"about the CQ\"")));
        drop(handles);
        assert!(pd.ended_well()? && cq.ended_well()?);
        Ok(())
    }

    #[test]
    fn a_device_without_kernel_verbs_gives_no_pd_or_cq() -> Result {
        let (subject, device) = (Subject::attached()?, DeviceRef::by_netdev(c"d0")?);
        subject.run("hide_verbs")?;
        let pd = Pd::new(&device).err();
        let cq = Cq::new(&device, 8, PollContext::Softirq).err();
        subject.run("show_verbs")?;
        let unsupported = Error::from_errno(-(kernel::bindings::EOPNOTSUPP as c_int));
        assert_eq!(pd, Some(unsupported));
        assert_eq!(cq, Some(unsupported));
        Ok(())
    }

    #[test]
    fn a_client_lasts_as_long_as_its_registration() -> Result {
        drop(Registration::<Refuser>::new()?);
        let registration = Registration::<Holder>::new()?;
        assert_eq!(Registration::<Refuser>::new().err(), Some(EBUSY));
        assert!(Report::read(c"holders")?.has(pattern!("device|count=1|tag=client")));
        drop(registration);
        assert!(Report::read(c"holders")?.lacks(pattern!("tag=client")));
        Ok(())
    }

    #[test]
    fn only_recorded_messages_evaluate_their_arguments() -> Result {
        let evaluated = Atomic::new(0);
        let next = || evaluated.fetch_add(1, Relaxed);
        reftrace::warn!(Driver, "{}", next());
        reftrace::info!(Driver, "{}", next());
        reftrace::debug!(Driver, "{}", next());
        reftrace::err!(Rxe, "{}", next());
        reftrace::err!(Driver, "evaluation {}", next());
        assert_eq!(evaluated.load(Relaxed), 1);
        assert!(Report::read(c"history/driver")?.has(pattern!("msg=\"evaluation 0\"")));
        Ok(())
    }

    #[test]
    fn counters_count_once_registered() -> Result {
        STATS.first.inc();
        assert_eq!(STATS.read_all(), [0, 0]);
        STATS.register()?;
        STATS.first.inc();
        STATS.register()?;
        STATS.second.add(1 << 40);
        assert_eq!(STATS.second.read(), 1 << 40);
        assert_eq!(STATS.read_all(), [1, 1 << 40]);
        assert!(Report::read(c"counters")?.has(pattern!("group=kunit_rust name=first value=1")));
        STATS.first.dump();
        STATS.dump_all();
        STATS.reset();
        assert_eq!(STATS.read_all(), [0, 0]);
        Ok(())
    }
}
