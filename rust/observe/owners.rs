// SPDX-License-Identifier: GPL-2.0

//! Whose an object is: its process, that process's tenant, and the runs that claim it.

use super::Observer;
use crate::{
    engine::{
        cgroup::{
            CgroupPath,
            NameBuffer, //
        },
        object::Process,
        runs::{
            RunSet,
            Total, //
        },
        symbols::Name,
        Mask,
        Reason,
        Recorder,
        Scope,
        Tenant, //
    },
    os::{
        cgroup::Ancestry,
        sync::Rcu,
        thread::{
            Facts,
            Thread, //
        }, //
    },
    rdma::Resource, //
};

impl CgroupPath for Ancestry {
    fn levels(&self) -> usize {
        self.len()
    }

    fn name<'a>(&self, level: usize, buffer: &'a mut NameBuffer) -> &'a [u8] {
        self.name_at(level, buffer)
    }

    fn id(&self, level: usize) -> u64 {
        self.id_at(level)
    }
}

#[cold]
#[inline(never)]
fn add_cgroup(recorder: &Recorder, facts: &Facts) -> (Name, Tenant) {
    let path = facts.cgroup.ancestry();
    let (name, tenant) =
        recorder
            .symbols
            .add_cgroup(facts.cgroup_key, facts.uid, &path, path.is_cut);
    if name == Name::NONE {
        recorder
            .coverage
            .drops
            .add(Scope::Tenant, Mask::VERBS, Reason::Names, 1);
    }
    (name, tenant)
}

/// The process of a thread. No run has claimed it yet.
#[inline(always)]
pub(crate) fn describe(recorder: &Recorder, thread: Thread<'_>) -> Process {
    let facts = thread.facts();
    let known = recorder.symbols.cached_cgroup(facts.cgroup_key, facts.uid);
    let (cgroup, tenant) = known.unwrap_or_else(|| add_cgroup(recorder, &facts));
    Process {
        pid: facts.pid,
        uid: facts.uid,
        netns: facts.netns,
        start: facts.start,
        comm: facts.comm,
        cgroup,
        tenant,
        runs: RunSet::NONE,
        hash: facts.hash,
    }
}

impl Observer {
    /// The runs that a thread descends from, and those whose cgroup it is in.
    #[inline(never)]
    fn runs_of(&self, thread: Thread<'_>) -> RunSet {
        let runs = &self.recorder.runs;
        let mut by_cgroup = RunSet::NONE;
        if runs.any_has_cgroup() {
            for cgroup in thread.cgroups() {
                let path = cgroup.ancestry();
                by_cgroup = by_cgroup.with(runs.of_cgroup(&path, path.is_unified));
            }
            runs.count(by_cgroup, Total::InCgroup);
        }
        runs.of_descendant(thread.lineage()).with(by_cgroup)
    }

    /// The runs of the process whose system call has led here. `None` if there is no such process, or
    /// no run.
    #[inline(always)]
    pub(super) fn callers_runs(&self) -> Option<RunSet> {
        if self.recorder.runs.active() == RunSet::NONE {
            return None;
        }
        Thread::caller(&Rcu::lock()).map(|caller| self.runs_of(caller))
    }

    pub(super) fn callers_tenant(&self) -> Tenant {
        describe(self.recorder, Thread::running(&Rcu::lock())).tenant
    }

    /// The owner of an object: the process that restrack names in `resource`, or else the running one.
    /// No run claims an object that was only `found`.
    pub(super) fn process(&self, resource: Option<&Resource>, found: bool) -> Process {
        let rcu = Rcu::lock();
        let owner =
            resource.map_or_else(|| Thread::running(&rcu), |resource| resource.thread(&rcu));
        let mut process = describe(self.recorder, owner);
        if !found && self.recorder.runs.active() != RunSet::NONE {
            // Restrack gives some objects the process of their parent object, though another process is
            // making them. The runs of both processes claim such an object.
            let other_caller = Thread::caller(&rcu).filter(|caller| *caller != owner);
            let threads = other_caller.into_iter().chain([owner]);
            process.runs =
                threads.fold(RunSet::NONE, |runs, thread| runs.with(self.runs_of(thread)));
        }
        process
    }
}
