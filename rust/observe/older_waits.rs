// SPDX-License-Identifier: GPL-2.0

//! The teardowns that were under way before we began to record, as on a host that already hangs.
//!
//! No hook saw them begin, and none will see them end. They are found by the stacks of the threads that
//! are blocked, and are followed by looking at those stacks again. A stack does not say which object
//! its function was given. But whoever removes a device holds a lock of that device, so that is known.

use super::{
    blocked::{
        self,
        Stack,
        LOOKS,
        THREADS_AT_ONCE, //
    },
    device,
    Observer, //
};
use crate::{
    engine::{
        cause::Blocker,
        object::Identity,
        symbols::{
            Name,
            Site,
            SiteId, //
        },
        Category::{
            self,
            *, //
        },
        Wait, //
    },
    os::{
        error::Result,
        platform::{
            Array,
            List,
            Task, //
        },
        task, //
    },
    rdma::for_each_device, //
};

/// What a function waits for.
#[derive(Clone, Copy)]
enum Awaits {
    Holders,
    /// The objects of this category on its device.
    Only(Category),
    /// A client's `remove`, which is the function that it has called.
    Remove,
    /// Something within the core or IPoIB.
    Work,
    /// The provider's function that it has called, or else those who hold the object in restrack.
    Provider,
}

/// The functions that waits.rs, destroys.rs and their like hook, with the category of each.
const TEARDOWNS: [(&str, Category, Awaits); 30] = [
    ("disable_device", Device, Awaits::Holders),
    ("remove_client_context", Device, Awaits::Remove),
    ("cma_remove_one", Device, Awaits::Only(Cm)),
    ("ib_uverbs_remove_one", Device, Awaits::Only(Context)),
    ("ib_unregister_client", Device, Awaits::Work),
    ("ib_cache_cleanup_one", Device, Awaits::Work),
    ("ipoib_ib_dev_stop", Device, Awaits::Work),
    ("ipoib_flush_paths", Device, Awaits::Work),
    ("ipoib_mcast_dev_flush", Device, Awaits::Work),
    ("ipoib_ndo_uninit", Device, Awaits::Work),
    ("_destroy_id", Cm, Awaits::Holders),
    ("cm_destroy_id", Cm, Awaits::Holders),
    ("ucma_close_id", Cm, Awaits::Holders),
    ("ucma_destroy_private_ctx", Cm, Awaits::Holders),
    ("ib_unregister_mad_agent", Mad, Awaits::Holders),
    ("ib_sa_unregister_client", Mad, Awaits::Holders),
    ("ib_sa_free_multicast", Mcast, Awaits::Holders),
    ("ib_dealloc_pd_user", Pd, Awaits::Provider),
    ("ib_destroy_cq_user", Cq, Awaits::Provider),
    ("ib_free_cq", Cq, Awaits::Provider),
    ("ib_destroy_qp_user", Qp, Awaits::Provider),
    ("ib_drain_qp", Qp, Awaits::Provider),
    ("ib_drain_sq", Qp, Awaits::Provider),
    ("ib_drain_rq", Qp, Awaits::Provider),
    ("ib_destroy_srq_user", Srq, Awaits::Provider),
    ("ib_dereg_mr_user", Mr, Awaits::Provider),
    ("uverbs_dealloc_mw", Mw, Awaits::Provider),
    ("rdma_destroy_ah_user", Ah, Awaits::Provider),
    ("ib_dealloc_xrcd_user", Xrcd, Awaits::Provider),
    ("ib_destroy_wq_user", Wq, Awaits::Provider),
];

/// A device that is being removed.
struct Removal {
    thread: u32,
    key: usize,
    identity: Identity,
}

impl Observer {
    /// May sleep.
    fn removals(&self) -> Result<List<Removal>> {
        let (mut removals, mut result) = (List::default(), Ok(()));
        for_each_device(|device| {
            let Some(thread) = device.remover() else {
                return;
            };
            if let Some(identity) = device.pinned(|device| device::identity(self, device)) {
                let key = device.key();
                result = result.and(removals.push(Removal {
                    thread,
                    key,
                    identity,
                }));
            }
        });
        Ok(result.map(|()| removals)?)
    }

    /// The innermost teardown among `frames` whose beginning no hook has seen. Also returns the
    /// outermost function of a provider or a client that it has called.
    fn teardown_in(
        &self,
        task: Task,
        stack: &Stack,
    ) -> Option<(&'static str, Category, Awaits, SiteId)> {
        let (symbols, watchdog) = (&self.recorder.symbols, self.recorder.watchdog());
        let (mut callee, mut removed) = (SiteId::NONE, None);
        for frame in stack.sites(self.recorder) {
            let site = symbols.site(frame);
            let is_named = |name: &str| symbols.is(site.stem, |stem| stem == name.as_bytes());
            match TEARDOWNS.into_iter().find(|(name, ..)| is_named(name)) {
                // A hook on its caller watches this one.
                Some((.., Awaits::Remove)) => removed = Some(callee),
                Some((name, ..)) if watchdog.is_watching(task, |function| function == name) => {
                    (callee, removed) = (SiteId::NONE, None);
                }
                Some((name, category, awaits)) => {
                    return Some(match removed {
                        Some(remove) => (name, category, Awaits::Remove, remove),
                        None => (name, category, awaits, callee),
                    });
                }
                None if site.module != Name::NONE && !site.is(Site::CORE) => callee = frame,
                None => {}
            }
        }
        None
    }

    /// The wait that a thread is in, if no hook saw that begin. May sleep.
    fn older_wait(&self, task: Task, removals: &List<Removal>) -> Option<Wait> {
        let (recorder, stack) = (self.recorder, Stack::of(task.pid()));
        let removal = removals.iter().find(|removal| removal.thread == task.pid());
        let (function, category, awaits, callee) =
            self.teardown_in(task, &stack).or_else(|| {
                // Without a stack, the lock of its device is all that shows what the thread does.
                let is_unseen =
                    removal.is_some() && !recorder.watchdog().is_watching(task, |_| true);
                is_unseen.then_some((
                    "ib_unregister_device",
                    Device,
                    Awaits::Holders,
                    SiteId::NONE,
                ))
            })?;

        let mut wait = Wait {
            subject: Identity::of(category),
            function,
            site: stack.site(recorder),
            is_older: true,
            ..Wait::default()
        };
        match awaits {
            Awaits::Only(category) => wait.only = Some(category),
            Awaits::Remove => wait.blocker = Blocker::Client(callee),
            Awaits::Work => wait.blocker = Blocker::Client(SiteId::NONE),
            Awaits::Provider if callee != SiteId::NONE => wait.blocker = Blocker::Provider(callee),
            Awaits::Provider | Awaits::Holders => {}
        }
        match removal {
            Some(removal) if category == Device => {
                (wait.subject, wait.handle) = (removal.identity, recorder.handle(removal.key));
                wait.count = if wait.only.is_none() { removal.key } else { 0 };
            }
            Some(removal) => wait.subject.dev = removal.identity.dev,
            None => {}
        }
        Some(wait)
    }

    /// Begins to watch the teardowns that are under way. May sleep.
    pub(crate) fn adopt_older_waits(&self) -> Result {
        let removals = self.removals()?;
        let adopt = |thread| {
            let wait = self.older_wait(Task(thread), &removals);
            if let Some((wait, waiter)) = wait.zip(task::stamp_of(thread)) {
                self.recorder.watchdog().adopt_wait(wait, waiter);
            }
        };
        removals.iter().for_each(|removal| adopt(removal.thread));
        blocked::search(&mut Array::new(THREADS_AT_ONCE, || 0)?, LOOKS, adopt);
        Ok(())
    }

    /// Looks whether those teardowns have ended, or have moved on. May sleep.
    pub(crate) fn follow_older_waits(&self) {
        let mut removals = None;
        self.recorder.watchdog().follow_adopted(|task| {
            let removals = removals.get_or_insert_with(|| self.removals().unwrap_or_default());
            self.older_wait(task, removals)
        });
    }
}
