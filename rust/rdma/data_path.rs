// SPDX-License-Identifier: GPL-2.0

//! The functions that are reached through pointers, and so are probed by address: those of the data
//! path, a provider's re-registration of an MR, and any of its functions in which a thread stays long.

use super::{
    Cq,
    Device, //
};
use crate::os::{
    error::{
        Result,
        ENOENT, //
    },
    hook::{
        Attachment,
        Probe, //
    },
    module::Pinned,
    platform::{
        Os,
        Platform, //
    }, //
};
use core::{
    str::from_utf8,
    sync::atomic::{
        AtomicUsize,
        Ordering::Relaxed, //
    }, //
};

/// The names that [`super::functions`] gives them.
const OPERATIONS: [&str; 8] = [
    "post_send",
    "post_recv",
    "post_srq_recv",
    "poll_cq",
    "req_notify_cq",
    SLOW_CALL,
    REREGISTER,
    "comp_handler",
];

const REREGISTER: &str = "rereg_user_mr";

/// Its probe takes no argument, so any function has its type.
const SLOW_CALL: &str = "slow_call";

/// How many providers, or handlers, can be probed at once.
const EACH: usize = 32;

/// The functions that have been seen in use.
///
/// # Invariants
///
/// An address in row `n` is zero, or starts a function of the type of `OPERATIONS[n]`.
pub(crate) struct Targets([[AtomicUsize; EACH]; OPERATIONS.len()]);

/// What became of a function that was seen in use.
pub(crate) enum Added {
    Nothing,
    New,
    NoRoom,
}

/// Why a function is probed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    DataPath,
    Reregistration,
    SlowCall,
}

/// One of [`Targets`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Target {
    operation: &'static str,
    address: usize,
}

impl Targets {
    pub(crate) const fn new() -> Self {
        Self([const { [const { AtomicUsize::new(0) }; EACH] }; OPERATIONS.len()])
    }

    fn add(row: &[AtomicUsize; EACH], address: usize) -> Added {
        let claim = |it: &AtomicUsize| it.compare_exchange(0, address, Relaxed, Relaxed).is_ok();
        if address == 0 || row.iter().any(|it| it.load(Relaxed) == address) {
            Added::Nothing
        } else if row.iter().any(claim) {
            Added::New
        } else {
            Added::NoRoom
        }
    }

    pub(crate) fn add_device(&self, device: &Device) -> [Added; 5] {
        let [send, recv, srq_recv, poll, notify, ..] = &self.0;
        // INVARIANT: This is the order of `OPERATIONS`.
        [
            Self::add(send, read!(device, device_post_send)),
            Self::add(recv, read!(device, device_post_recv)),
            Self::add(srq_recv, read!(device, device_post_srq_recv)),
            Self::add(poll, read!(device, device_poll_cq)),
            Self::add(notify, read!(device, device_req_notify_cq)),
        ]
    }

    pub(crate) fn add_reregistration(&self, device: &Device) -> Added {
        let [.., row, _] = &self.0;
        Self::add(row, read!(device, device_rereg_mr))
    }

    /// A function starts at `address`.
    pub(crate) fn add_slow_call(&self, address: usize) -> Added {
        let [.., row, _, _] = &self.0;
        Self::add(row, address)
    }

    pub(crate) fn add_cq(&self, cq: &Cq) -> Added {
        let [.., handlers] = &self.0;
        Self::add(handlers, cq.own_handler().unwrap_or(0))
    }

    pub(crate) fn forget(&self, is_unwanted: impl Fn(&Target) -> bool) {
        for (operation, row) in OPERATIONS.into_iter().zip(&self.0) {
            for place in row {
                let address = place.load(Relaxed);
                if is_unwanted(&Target { operation, address }) {
                    place.store(0, Relaxed);
                }
            }
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Target> + '_ {
        OPERATIONS
            .into_iter()
            .zip(&self.0)
            .flat_map(|(operation, row)| {
                let addresses = row.iter().map(|it| it.load(Relaxed)).filter(|it| *it != 0);
                addresses.map(move |address| Target { operation, address })
            })
    }
}

impl Target {
    pub(crate) fn operation(&self) -> &'static str {
        self.operation
    }

    pub(crate) fn purpose(&self) -> Purpose {
        match self.operation {
            REREGISTER => Purpose::Reregistration,
            SLOW_CALL => Purpose::SlowCall,
            _ => Purpose::DataPath,
        }
    }

    /// The function to probe. mlx5's posts are inline functions such as `mlx5_ib_post_send_nodrain`, which
    /// ftrace cannot reach. Each only adds a last argument, and calls the function without the suffix.
    fn traceable(&self) -> usize {
        let callee = Os::with_symbol(self.address, |symbol| {
            let function = from_utf8(symbol.function.strip_suffix(b"_nodrain")?).ok()?;
            Pinned::find(from_utf8(symbol.module).ok()?)?.function(function)
        });
        callee.flatten().unwrap_or(self.address)
    }

    pub(crate) fn address(&self) -> usize {
        self.address
    }

    /// Attaches whichever of `probes` is for this operation.
    pub(crate) fn attach<X: Sync>(
        &self,
        probes: &'static [Probe<X>],
        context: &'static X,
    ) -> Result<Attachment<X>> {
        let probe = probes
            .iter()
            .find(|it| it.name == self.operation)
            .ok_or(ENOENT)?;
        // SAFETY: By the invariant of `Targets`, the function has the type of that name. So has the one
        // that it hands its arguments to.
        unsafe { Attachment::by_address(probe, context, self.traceable(), 0) }
    }
}
