// SPDX-License-Identifier: GPL-2.0

//! Faults in a Rust driver. Tests find the lines that should be blamed by their `mark:` comments.

use core::mem::forget;
use kernel::prelude::*;
use reftrace::{
    Arc,
    Cq,
    DeviceRef,
    Gid,
    InFlight,
    Pd,
    PollContext, //
};

module! {
    type: Faults,
    name: "driver_faults_rust",
    description: "Planted faults for the reftrace crate",
    license: "GPL",
    params: {
        scenario: u8 {
            default: 0,
            description: "1 a raw pointer, 2 d1's device, 3 odd text, 4 a failed load, 5 a count",
        },
        fixed: u8 {
            default: 0,
            description: "1 runs the corrected twin",
        },
    },
}

reftrace::counters! {
    static ODD: Odd = "odd group=\n%s\x1b" { loads };
}

struct Request;

fn lose_raw_pointer(fixed: bool) -> Result {
    let request = Arc::new(Request, GFP_KERNEL)?;
    let cookie = Arc::into_raw(request.clone()); // mark: into-raw
    if fixed {
        // SAFETY: It comes from `into_raw`, and this is its only use.
        drop(unsafe { Arc::from_raw(cookie) });
    }
    Ok(())
}

fn forget_handles(fixed: bool) -> Result {
    let device = DeviceRef::by_netdev(c"d1")?; // mark: device
    let gid = Gid::get(&device, 1, 0)?; // mark: gid
    let pd = Pd::new(&device)?; // mark: pd
    let cq = Cq::new(&device, 4, PollContext::Direct)?; // mark: cq
    if !fixed {
        forget((device, gid, pd, cq));
    }
    Ok(())
}

#[inline(never)]
fn open_session(count: &InFlight) {
    core::hint::black_box(count.inc(""));
}

#[inline(never)]
fn close_session(count: &InFlight) {
    core::hint::black_box(count.dec(""));
}

#[inline(never)]
fn start_timer(count: &InFlight, fixed: bool) {
    count.inc(""); // mark: timer
    if fixed {
        count.dec("");
    }
}

/// The sessions end after the leak, so that pairing by order would blame them.
fn lose_timers(fixed: bool) -> Result {
    let count = KBox::pin_init(InFlight::new("sessions"), GFP_KERNEL)?;
    let times = |times: u32| 0..core::hint::black_box(times);
    times(2).for_each(|_| open_session(&count));
    times(3).for_each(|_| start_timer(&count, fixed));
    times(2).for_each(|_| close_session(&count));
    Ok(())
}

struct Faults;

impl kernel::Module for Faults {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        ODD.register()?;
        ODD.loads.inc();
        // Linux 7.2 gives a reference here and 7.3 a value. A pattern fits both.
        let fixed = matches!(module_parameters::fixed.value(), 1);
        match module_parameters::scenario.value() {
            1 => lose_raw_pointer(fixed)?,
            2 => forget_handles(fixed)?,
            3 => reftrace::err!(Driver, "{}", "%s%n \"é\"\n\x1b[2J\\"), // mark: odd
            5 => lose_timers(fixed)?,
            _ => return Err(EINVAL),
        }
        Ok(Self)
    }
}
