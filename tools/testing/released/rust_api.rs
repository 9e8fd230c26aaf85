// SPDX-License-Identifier: GPL-2.0

//! Uses the parts of the released Rust API that the sample does not, so that the build fails if
//! one is removed or changes its type. Nothing here runs.

#![expect(dead_code, reason = "it only has to compile")]

use core::ffi::c_void;
use kernel::{
    alloc::{
        AllocError,
        Flags, //
    },
    prelude::*, //
};
use reftrace::{
    Arc,
    Category,
    Counter,
    Cq,
    Device,
    DeviceRef,
    Gid,
    Group,
    InFlight,
    InFlightGuard,
    Key,
    Pd,
    PollContext,
    Tracked, //
};

const _: fn(u8, Flags) -> Result<Arc<u8>, AllocError> = Arc::new;
const _: fn(&Arc<u8>) -> Arc<u8> = Arc::clone;
const _: fn(&Arc<u8>) -> &u8 = Arc::as_ref;
const _: fn(Arc<u8>) -> *const u8 = Arc::into_raw;
const _: unsafe fn(*const u8) -> Arc<u8> = Arc::from_raw;
const _: fn(&Arc<u8>, &Arc<u8>) -> bool = Arc::ptr_eq;

const _: fn(&InFlight) -> i32 = InFlight::read;
const _: for<'a> fn(&'a InFlight, &'static str) -> InFlightGuard<'a> = InFlight::enter;
const _: fn(&InFlight, fn() -> u8) -> u8 = InFlight::waiting;
const _: fn(InFlightGuard<'static>) -> i32 = InFlightGuard::release;

const _: unsafe fn(*mut c_void) -> &'static Device = Device::from_raw;
const _: fn(&Device) -> *mut c_void = Device::as_raw;
const _: fn(&Device, &'static str) -> DeviceRef = Device::get;
const _: fn(&CStr) -> Result<DeviceRef> = DeviceRef::by_netdev;
const _: fn(&DeviceRef) -> DeviceRef = DeviceRef::clone;
const _: fn(&DeviceRef) -> &Device = core::ops::Deref::deref;
const _: fn(DeviceRef) = DeviceRef::release;

const _: fn(&Gid) -> Gid = Gid::clone;
const _: fn(&Gid) -> &Device = Gid::device;
const _: fn(&Gid) -> *const c_void = Gid::as_raw;
const _: fn(Gid) = Gid::release;
const _: fn(&Pd) -> &Device = Pd::device;
const _: fn(&Pd) -> *mut c_void = Pd::as_raw;
const _: fn(&Cq) -> &Device = Cq::device;
const _: fn(&Cq) -> *mut c_void = Cq::as_raw;
const _: &[PollContext] = &[
    PollContext::Softirq,
    PollContext::Workqueue,
    PollContext::UnboundWorkqueue,
    PollContext::Direct,
];

const _: fn(&Counter, u64) = Counter::add;
const _: fn(&Counter) -> u64 = Counter::read;
const _: fn(&Counter) = Counter::dump;
const _: fn(&Group<2>) -> [u64; 2] = Group::read_all;
const _: fn(&Group<2>) = Group::dump_all;
const _: fn(&Group<2>) = Group::reset;

const _: fn(&Pd) -> Key = Tracked::key;
const _: fn(&Arc<u8>, &Device) = reftrace::link;
const _: fn(&InFlight, &DeviceRef) = reftrace::link;
const _: fn(&Cq, &Gid) = reftrace::unlink;

const _: &[Category] = &[
    Category::Device,
    Category::Context,
    Category::Pd,
    Category::Cq,
    Category::Qp,
    Category::Srq,
    Category::Mr,
    Category::Mw,
    Category::Ah,
    Category::Xrcd,
    Category::Wq,
    Category::Cm,
    Category::Gid,
    Category::Netdev,
    Category::Rxe,
    Category::Driver,
    Category::Counters,
];

fn messages(pd: &Pd) {
    reftrace::warn!(Pd, "{}", 1);
    reftrace::info!(Pd, on: pd, "{}", 1);
}

fn shared_between_threads(
    handles: &(Arc<u8>, InFlight, DeviceRef, Gid, Pd, Cq),
) -> &(impl Send + Sync) {
    handles
}
