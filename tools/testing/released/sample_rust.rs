// SPDX-License-Identifier: GPL-2.0

//! A small RDMA client that uses the `reftrace` crate.
//!
//! For each device it opens a session with a PD and a CQ, then a route for each GID of port 1.
//! The first empty GID slot sends it down an error path, which records a message, and is where
//! `fault=` plants a bug.

#![forbid(unsafe_code)]

use kernel::prelude::*;
use reftrace::{
    Arc,
    Client,
    Cq,
    Device,
    Gid,
    InFlight,
    Pd,
    PollContext,
    Registration, //
};

module! {
    type: Sample,
    name: "reftrace_sample_rust",
    description: "Sample RDMA client in Rust, with tracked references",
    license: "GPL",
    params: {
        fault_number: u8 {
            default: 0,
            description: "What fault= sets: 0 none, 1 leak, 2 over-put",
        },
    },
}

const MAX_ROUTES: u16 = 16;

enum Fault {
    None,
    Leak,
    OverPut,
}

fn planted_fault() -> Fault {
    match module_parameters::fault_number.value() {
        1 => Fault::Leak,
        2 => Fault::OverPut,
        _ => Fault::None,
    }
}

reftrace::counters! {
    static STATS: Stats = "sample_rust" { sessions, routes, failed_lookups };
}

#[pin_data]
struct Session {
    #[pin]
    lookups: InFlight,
}

struct Route {
    _gid: Gid,
    _session: Arc<Session>,
}

impl Route {
    fn open(session: &Arc<Session>, device: &Device, index: u16) -> Result<Self> {
        let session = Arc::clone_tagged(session, "route");

        session.lookups.inc("lookup");
        let gid = Gid::get(device, 1, index);
        session.lookups.dec("lookup");

        match gid {
            Ok(gid) => {
                reftrace::debug!(Driver, "slot {} routes from {:02x?}", index, gid.address());
                STATS.routes.inc();
                Ok(Self {
                    _gid: gid,
                    _session: session,
                })
            }
            Err(error) => {
                reftrace::err!(Driver, on: &session, "no GID in slot {}: {:?}", index, error);
                STATS.failed_lookups.inc();
                match planted_fault() {
                    Fault::Leak => core::mem::forget(session),
                    Fault::OverPut => _ = session.lookups.dec("lookup"),
                    Fault::None => Arc::release(session),
                }
                Err(error)
            }
        }
    }
}

/// All that the sample holds on one device. Dropping it is the whole teardown.
struct Port {
    _routes: KVec<Route>,
    _cq: Cq,
    _pd: Pd,
    _session: Arc<Session>,
}

impl Client for Port {
    fn add(device: &Device) -> Result<Self> {
        let session = pin_init!(Session { lookups <- InFlight::new("lookups") });
        let session = Arc::pin_init(session, GFP_KERNEL)?;
        let pd = Pd::new(device)?;
        let cq = Cq::new(device, 16, PollContext::Workqueue)?;

        let mut routes = KVec::new();
        for route in (0..MAX_ROUTES).map_while(|index| Route::open(&session, device, index).ok()) {
            routes.push(route, GFP_KERNEL)?;
        }

        STATS.sessions.inc();
        Ok(Self {
            _routes: routes,
            _cq: cq,
            _pd: pd,
            _session: session,
        })
    }
}

struct Sample {
    _client: Registration<Port>,
}

impl kernel::Module for Sample {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        STATS.register()?;
        Ok(Self {
            _client: Registration::new()?,
        })
    }
}
