// SPDX-License-Identifier: GPL-2.0

//! Work requests and completions.

use super::{
    layout::{
        layout,
        Field, //
    },
    view::is_readable,
    Device, //
};
use crate::os::bindings as c;
use core::iter::successors;

views! {
    SendWr = ib_send_wr: |it| is_link(peek!(it, send_next)) && peek!(it, send_opcode).is_some();
    RecvWr = ib_recv_wr: |it| is_link(peek!(it, recv_next)) && peek!(it, recv_len).is_some();
    /// Where a post that failed says from which request on nothing was posted.
    BadSendWr: is_readable;
    BadRecvWr: is_readable;
    /// The array that a poll fills.
    Completions: is_readable;
}

/// Whether a request's `next` could be read, and is null or leads to something.
fn is_link(next: Option<usize>) -> bool {
    next.is_some_and(|next| next == 0 || is_readable(next))
}

/// What a post's `bad_wr` holds if the provider does not set it, unless that is one of the requests.
#[derive(Clone, Copy)]
pub(crate) struct Unset(usize);

/// The address of an item in an array.
fn nth(array: usize, index: u32, size: u32) -> usize {
    array.wrapping_add((index as usize).wrapping_mul(size as usize))
}

macro_rules! requests {
    ($($view:ident, $bad:ident: $next:ident, $list:ident, $len:ident;)+) => {$(
        impl $view {
            /// This request and those chained to it.
            pub(crate) fn chain(&self) -> impl Iterator<Item = &Self> {
                successors(Some(self), |request| follow!(*request, $next => $view))
            }

            /// Zero for a list so long that the provider will refuse it unread.
            fn gathered(&self, device: &Device) -> u64 {
                let (list, len) = (read!(self, $list), read!(self, $len));
                let len = if list == 0 || len > device.max_sge() { 0 } else { len };
                let entries = (0..len).map(|index| nth(list, index, layout().sge_size));
                // SAFETY: The provider is about to read, or has refused, these same entries.
                let lengths = entries.map(|it| unsafe { layout().sge_length.read(it) });
                lengths.map(u64::from).fold(0, u64::wrapping_add)
            }
        }

        impl $bad {
            fn value(&self) -> usize {
                // SAFETY: It is the caller's own variable.
                unsafe { (self.address() as *const usize).read_volatile() }
            }

            /// Call it before the post, while the whole chain can be read.
            pub(crate) fn before(&self, first: &$view) -> Unset {
                let value = self.value();
                Unset(if first.chain().any(|it| it.address() == value) { 0 } else { value })
            }

            /// The first request that a failed post left out, given the address of its chain.
            ///
            /// Those before it were posted, so a completion may have freed them. They are not read.
            pub(crate) fn unposted(&self, status: i32, first: usize, unset: Unset) -> Option<&$view> {
                let bad = (status != 0).then(|| self.value())?;
                // Some providers refuse the whole chain without setting it.
                let bad = if bad == unset.0 || bad == 0 { first } else { bad };
                // SAFETY: The caller is still in its post, and owns the requests that were refused.
                unsafe { $view::at(bad) }
            }
        }
    )+};
}

requests! {
    SendWr, BadSendWr: send_next, send_list, send_len;
    RecvWr, BadRecvWr: recv_next, recv_list, recv_len;
}

/// The opcodes that we count, in the order of helpers/layout.c.
pub(super) const OPCODES: [&str; c::RR_OPCODES as usize] = [
    "send",
    "send_with_imm",
    "send_with_inv",
    "rdma_write",
    "rdma_write_with_imm",
    "rdma_read",
    "rdma_read_with_inv",
    "atomic_cmp_and_swp",
    "atomic_fetch_and_add",
    "masked_atomic_cmp_and_swp",
    "masked_atomic_fetch_and_add",
    "lso",
    "reg_mr",
    "reg_mr_integrity",
    "local_inv",
    "bind_mw",
];

/// Those before `reg_mr` move the bytes of their scatter list.
const WITH_DATA: usize = 12;

impl SendWr {
    /// The index of its opcode, which for any other is one past the last, and its bytes.
    pub(crate) fn opcode_and_bytes(&self, device: &Device) -> (usize, u64) {
        let opcode = read!(self, send_opcode);
        match layout().opcodes.iter().position(|it| *it == opcode) {
            Some(index @ ..WITH_DATA) => (index, self.gathered(device)),
            other => (other.unwrap_or(OPCODES.len()), 0),
        }
    }
}

impl RecvWr {
    pub(crate) fn bytes(&self, device: &Device) -> u64 {
        self.gathered(device)
    }
}

impl Completions {
    /// The status and the QP's key of each failure, given what the poll returned.
    pub(crate) fn failures(&self, polled: i32) -> impl Iterator<Item = (usize, usize)> + '_ {
        (0..polled.max(0) as u32).filter_map(|index| {
            let (layout, completion) = (
                layout(),
                nth(self.address(), index, layout().completion_size),
            );
            // SAFETY: The poll has just filled in this many.
            let (status, qp) = unsafe {
                (
                    layout.completion_status.read(completion),
                    layout.completion_qp.read(completion),
                )
            };
            (status != 0).then(|| (status as usize, layout.qp_usecnt.place(qp)))
        })
    }
}
