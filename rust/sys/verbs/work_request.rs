// SPDX-License-Identifier: GPL-2.0

//! Work requests and completions.

use super::Device;
use crate::bindings as c;
use core::iter::successors;

views! {
    SendWr(c::ib_send_wr);
    RecvWr(c::ib_recv_wr);
    /// Where a post that failed says from which request on nothing was posted.
    BadSendWr(*const c::ib_send_wr);
    BadRecvWr(*const c::ib_recv_wr);
    /// The array that a poll fills.
    Completions(c::ib_wc);
}

macro_rules! requests {
    ($($view:ident, $bad:ident;)+) => {$(
        impl $view {
            /// This request and those chained to it.
            pub(crate) fn chain(&self) -> impl Iterator<Item = &Self> {
                successors(Some(self), |it| follow!(it, next => $view))
            }

            /// Zero for a list so long that the provider will refuse it unread.
            fn gathered(&self, device: &Device) -> u64 {
                let (list, len) = (read!(self, sg_list), read!(self, num_sge) as usize);
                let len = if list.is_null() || len > device.max_sge() { 0 } else { len };
                // SAFETY: The provider is about to read, or has refused, these same entries.
                let length = |index| u64::from(unsafe { (*list.add(index)).length });
                (0..len).map(length).fold(0, u64::wrapping_add)
            }
        }

        impl $bad {
            /// The first request that a failed post left out, given the address of its chain.
            pub(crate) fn unposted(&self, status: i32, chain: usize) -> Option<&$view> {
                if status == 0 {
                    return None;
                }
                // SAFETY: It is the caller's own variable.
                let bad = unsafe { self.0.get().read_volatile() };
                // Some providers fail without setting it, and then it holds anything at all.
                // SAFETY: The caller is still in its post, and has to keep its chain to be able to
                // deal with the part that failed.
                let chain = unsafe { $view::from_ptr(chain as *const _) }?;
                chain.chain().find(|it| it.0.get().cast_const() == bad).or(Some(chain))
            }
        }
    )+};
}

requests! {
    SendWr, BadSendWr;
    RecvWr, BadRecvWr;
}

/// The opcodes that we count, and whether each moves the bytes of its scatter list.
const OPCODES: [(u32, &str, bool); 17] = [
    (c::IB_WR_SEND, "send", true),
    (c::IB_WR_SEND_WITH_IMM, "send_with_imm", true),
    (c::IB_WR_SEND_WITH_INV, "send_with_inv", true),
    (c::IB_WR_RDMA_WRITE, "rdma_write", true),
    (c::IB_WR_RDMA_WRITE_WITH_IMM, "rdma_write_with_imm", true),
    (c::IB_WR_RDMA_READ, "rdma_read", true),
    (c::IB_WR_RDMA_READ_WITH_INV, "rdma_read_with_inv", true),
    (c::IB_WR_ATOMIC_CMP_AND_SWP, "atomic_cmp_and_swp", true),
    (c::IB_WR_ATOMIC_FETCH_AND_ADD, "atomic_fetch_and_add", true),
    (
        c::IB_WR_MASKED_ATOMIC_CMP_AND_SWP,
        "masked_atomic_cmp_and_swp",
        true,
    ),
    (
        c::IB_WR_MASKED_ATOMIC_FETCH_AND_ADD,
        "masked_atomic_fetch_and_add",
        true,
    ),
    (c::IB_WR_LSO, "lso", true),
    (c::IB_WR_REG_MR, "reg_mr", false),
    (c::IB_WR_REG_MR_INTEGRITY, "reg_mr_integrity", false),
    (c::IB_WR_LOCAL_INV, "local_inv", false),
    (c::IB_WR_BIND_MW, "bind_mw", false),
    (u32::MAX, "other", false),
];

pub(crate) const OPCODE_COUNT: usize = OPCODES.len();

pub(crate) fn opcode_name(index: usize) -> Option<&'static str> {
    OPCODES.get(index).map(|(_, name, _)| *name)
}

impl SendWr {
    /// The index of its opcode, and its bytes.
    pub(crate) fn cargo(&self, device: &Device) -> (usize, u64) {
        let opcode = read!(self, opcode);
        match OPCODES.iter().enumerate().find(|(_, it)| it.0 == opcode) {
            Some((index, (.., true))) => (index, self.gathered(device)),
            Some((index, _)) => (index, 0),
            None => (OPCODE_COUNT - 1, 0),
        }
    }
}

impl RecvWr {
    pub(crate) fn bytes(&self, device: &Device) -> u64 {
        self.gathered(device)
    }
}

/// Calls `ib_wc_status_msg`, which only looks up a string.
pub(crate) fn describe_success() {
    // SAFETY: It takes any value. Bindings do not know that it is pure, so the call stays.
    unsafe { c::ib_wc_status_msg(c::IB_WC_SUCCESS) };
}

impl Completions {
    /// The status and the QP's key of each failure, given what the poll returned.
    pub(crate) fn failures(&self, polled: i32) -> impl Iterator<Item = (usize, usize)> + '_ {
        (0..polled.max(0) as usize).filter_map(|index| {
            // SAFETY: The poll has just filled in this many.
            let completion = unsafe { &*self.0.get().add(index) };
            let key =
                (completion.qp as usize).wrapping_add(core::mem::offset_of!(c::ib_qp, usecnt));
            (completion.status != c::IB_WC_SUCCESS).then_some((completion.status as usize, key))
        })
    }
}
