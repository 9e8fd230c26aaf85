// SPDX-License-Identifier: GPL-2.0

//! A thread that can be looked at for as long as RCU is held: its process, ancestors and cgroups.

use super::{
    bindings,
    cgroup::Cgroup,
    hook::Call,
    platform::Comm,
    sync::Rcu, //
};
use core::{
    iter::successors,
    marker::PhantomData,
    ptr::NonNull, //
};

/// What is known of a thread's process.
pub(crate) struct Facts {
    pub(crate) pid: u32,
    pub(crate) netns: u32,
    pub(crate) uid: u32,
    pub(crate) start: u64,
    pub(crate) comm: Comm,
    /// The deepest of its cgroups, and a number that no other cgroup has.
    pub(crate) cgroup: Cgroup,
    pub(crate) cgroup_key: u64,
    /// It changes if any of the facts after `pid` does.
    pub(crate) hash: u64,
}

/// The `pid` and the `hash` of the [`Facts`] of `Thread::at(task)`. The hash is zero if it takes more to tell.
///
/// # Safety
///
/// Preemption is off, and `task` is zero or the address of a task that somebody holds.
#[inline(always)]
pub(crate) unsafe fn mark(task: usize) -> (u32, u64) {
    let mut pid = 0;
    // SAFETY: The caller promises this.
    let hash = unsafe { bindings::rr_process_hash(task as *mut bindings::task_struct, &mut pid) };
    (pid, hash)
}

/// The same for the running thread. `_call` shows that preemption is off.
#[inline(always)]
pub(crate) fn own_mark<X>(_call: &Call<'_, X>) -> (u32, u64) {
    // SAFETY: A hook's handler runs with preemption off.
    unsafe { mark(0) }
}

/// # Invariants
///
/// It points to a task that is not freed during `'a`, for all of which RCU is held.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Thread<'a>(*mut bindings::task_struct, PhantomData<&'a Rcu>);

impl<'a> Thread<'a> {
    /// `task` is null, or a helper has just found it under the RCU of `'a`.
    fn found(task: *mut bindings::task_struct) -> Option<Self> {
        // INVARIANT: A task is freed only a grace period after it could last be found.
        NonNull::new(task).map(|task| Self(task.as_ptr(), PhantomData))
    }

    #[inline(always)]
    pub(crate) fn running(rcu: &'a Rcu) -> Self {
        // SAFETY: Zero is allowed.
        unsafe { Self::at(0, rcu) }
    }

    /// The running thread, if that is a process whose system call has led here.
    pub(crate) fn caller(_: &'a Rcu) -> Option<Self> {
        // SAFETY: It can be called in any context.
        Self::found(unsafe { bindings::rr_caller() })
    }

    /// The thread at `task`, or another of its process if that has ended. Zero is the running one.
    ///
    /// # Safety
    ///
    /// `task` is zero, or the address of a task that somebody holds during `'a`.
    #[inline(always)]
    pub(crate) unsafe fn at(task: usize, _: &'a Rcu) -> Self {
        // SAFETY: The caller promises this, and RCU is held.
        let thread = unsafe { bindings::rr_stand_in(task as *mut bindings::task_struct) };
        // INVARIANT: It is that task, the running one, or one that was found under RCU.
        Self(thread, PhantomData)
    }

    /// Any thread of a process that has not ended.
    pub(crate) fn of_process(pid: u32, _: &'a Rcu) -> Option<Self> {
        // SAFETY: RCU is held.
        Self::found(unsafe { bindings::rr_live_thread(pid) })
    }

    #[inline(always)]
    pub(crate) fn facts(self) -> Facts {
        let mut facts = bindings::rr_process {
            pid: 0,
            netns: 0,
            uid: 0,
            start: 0,
            cgroup: 0,
            cgroup_key: 0,
            comm: [0; 16],
            hash: 0,
        };
        // SAFETY: This is the type invariant.
        unsafe { bindings::rr_process(self.0, &mut facts) };
        Facts {
            pid: facts.pid,
            netns: facts.netns,
            uid: facts.uid,
            start: facts.start,
            comm: Comm(facts.comm),
            cgroup: Cgroup(facts.cgroup),
            cgroup_key: facts.cgroup_key,
            hash: facts.hash,
        }
    }

    /// The id and the start time of its process, then of that one's parent, and so on up to init.
    pub(crate) fn lineage(self) -> impl Iterator<Item = (u32, u64)> + 'a {
        // SAFETY: This is the type invariant.
        let parent = |child: &Self| Self::found(unsafe { bindings::rr_parent(child.0) });
        successors(Some(self), parent).map(|thread| {
            let mut start = 0;
            // SAFETY: This is the type invariant.
            let pid = unsafe { bindings::rr_process_id(thread.0, &mut start) };
            (pid, start)
        })
    }

    /// Its cgroup in each hierarchy.
    pub(crate) fn cgroups(self) -> impl Iterator<Item = Cgroup> + 'a {
        // SAFETY: This is the type invariant.
        let address = move |index| unsafe { bindings::rr_cgroup_in(self.0, index) };
        let cgroups = (0..=u32::MAX).map(address);
        cgroups.take_while(|address| *address != 0).map(Cgroup)
    }
}
