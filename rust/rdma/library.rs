// SPDX-License-Identifier: GPL-2.0

//! What libibverbs and librdmacm keep for an object, in the memory of the running process.
//!
//! They give the kernel its address as a cookie. Their structures are believed only if the object's
//! handle is where it should be, so other libraries and 32-bit programs are left alone.

use super::{
    layout::layout,
    CmId,
    Destroyed, //
};
use crate::os::{
    memory::peek_user,
    task, //
};

/// The size of a `pthread_cond_t`.
const CONDITION: usize = 48;

/// How many events of one kind the kernel has handed out, and how many the library has had back.
#[derive(Clone, Copy, Default)]
pub(crate) struct Events {
    pub(crate) delivered: u32,
    pub(crate) acknowledged: u32,
}

impl Events {
    pub(crate) fn differ(&self) -> bool {
        self.delivered != self.acknowledged
    }
}

/// What the library will look at when the kernel returns from a destroy.
pub(crate) struct Pending {
    pub(crate) function: &'static str,
    /// The address of the variable on which it waits until the counts agree.
    pub(crate) condition: usize,
    pub(crate) completions: Events,
    /// The asynchronous events of a verbs object, or the events of a CM id.
    pub(crate) others: Events,
}

pub(crate) fn sleeps_on(thread: u32, condition: usize) -> bool {
    task::futex_of(thread).wrapping_sub(condition) < CONDITION
}

fn mutex() -> usize {
    layout().pthread_mutex_size as usize
}

impl Destroyed {
    /// The library's function for this kind of object, and where its structure has its handle and
    /// its mutex. A condition variable and the counts follow. This is the ABI of <infiniband/verbs.h>.
    #[inline(always)]
    fn library_layout(&self) -> Option<(&'static str, usize, usize)> {
        let kinds = layout();
        match self.kind()? {
            it if it == kinds.handle_cq => Some(("ibv_destroy_cq", 24, 32)),
            it if it == kinds.handle_qp => Some(("ibv_destroy_qp", 48, 64)),
            it if it == kinds.handle_srq => Some(("ibv_destroy_srq", 24, 32)),
            it if it == kinds.handle_wq => Some(("ibv_destroy_wq", 36, 56)),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn has_events(&self) -> bool {
        self.library_layout().is_some()
    }

    /// Whether it is a QP's, and none of its events has been handed out. Then none can be pending.
    #[inline(always)]
    pub(crate) fn is_quiet_qp(&self) -> bool {
        if self.kind() != Some(layout().handle_qp) {
            return false;
        }
        // SAFETY: A QP's handle starts with this structure, and has a mutex and more after that. So the
        // word is within it even if a vendor's structure is not quite as we think.
        unsafe { layout().handle_async_events.read(self.address()) == 0 }
    }

    pub(crate) fn pending(&self) -> Option<Pending> {
        let (function, handle_at, mutex_at) = self.library_layout()?;
        let (ours, theirs) = (self.address(), read!(self, handle_cookie));
        let condition = theirs.wrapping_add(mutex_at).wrapping_add(mutex());
        let count =
            |offset: usize| peek_user(condition.wrapping_add(CONDITION).wrapping_add(offset));
        let (mut completions, mut others_at) = (Events::default(), 0);
        if self.kind() == Some(layout().handle_cq) {
            completions.delivered = peek!(ours, handle_completion_events)?;
            (completions.acknowledged, others_at) = (count(0)?, 4);
        }
        let others = Events {
            delivered: peek!(ours, handle_async_events)?,
            acknowledged: count(others_at)?,
        };
        let will_wait = (completions.differ() || others.differ())
            && peek_user(theirs.wrapping_add(handle_at)) == Some(read!(self, handle_id));
        will_wait.then_some(Pending {
            function,
            condition,
            completions,
            others,
        })
    }
}

/// What `rdma_ucm` keeps for a process's CM id. It outlasts the id by a moment.
#[derive(Clone, Copy)]
pub(crate) struct UserId(usize);

impl CmId {
    pub(crate) fn user(&self) -> Option<UserId> {
        let context = read!(self, cm_context);
        (peek!(context, ucma_cm_id)? == self.address()).then_some(UserId(context))
    }
}

impl UserId {
    /// Where librdmacm's private structure has its count, and its condition variable. A mutex and
    /// the handle follow that.
    const COUNT_AT: usize = 440;
    const CONDITION_AT: usize = 456;

    pub(crate) fn pending(self) -> Option<Pending> {
        let theirs = peek!(self.0, ucma_cookie)?;
        let condition = theirs.wrapping_add(Self::CONDITION_AT);
        let others = Events {
            delivered: peek!(self.0, ucma_events)?,
            acknowledged: peek_user(theirs.wrapping_add(Self::COUNT_AT))?,
        };
        let handle_at = condition.wrapping_add(CONDITION).wrapping_add(mutex());
        let will_wait = others.acknowledged < others.delivered
            && peek_user(handle_at)? == peek!(self.0, ucma_id)?;
        will_wait.then_some(Pending {
            function: "rdma_destroy_id",
            condition,
            completions: Events::default(),
            others,
        })
    }
}
