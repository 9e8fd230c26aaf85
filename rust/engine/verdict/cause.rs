// SPDX-License-Identifier: GPL-2.0

//! Why a finding is made.
//!
//! Each step that treats causes differently matches on [`Cause`] with no wildcard. So the compiler
//! shows the author of a new cause every decision that has to be made for it.

use super::prelude::*;

/// A process, its parent and so on, by pid. A zero ends the list.
pub(crate) type Ancestors = [u32; 16];

/// A fault, with the facts that only this sort of fault has.
#[derive(Clone, Copy, Default)]
pub(crate) enum Cause {
    /// The core refused to destroy an object that is in use. If a process asked for the destroy,
    /// this has the ancestors of that process.
    Refused(Option<Ancestors>),
    /// The core freed an object that children still use.
    FreedInUse,
    /// An object was destroyed with references still out.
    LeakAtDestroy,
    /// An object was still there when its device was removed.
    LeakAtRemoval,
    /// This module unloaded, and left an object or a reference behind.
    LeakAtUnload(Name),
    /// A resource was still there when its QP, context or device had gone.
    LeakAtClose,
    /// A put came when no reference was left, or after the object was destroyed.
    OverPut,
    /// A get came after the object was destroyed.
    UseAfterDestroy,
    /// An object's count differs from the sum of the gets and puts that were recorded.
    #[default]
    Miscount,
    /// A teardown in the kernel has waited too long.
    Stuck(Hang),
    /// A program's destroy has waited too long for the program to acknowledge events.
    Unacknowledged {
        /// The library's function that waits.
        function: &'static str,
        events: Events,
        ancestors: Ancestors,
    },
    /// The objects that one stack makes keep piling up.
    GrowingObjects { rise: Rise, of_process: bool },
    /// The references that one call path takes keep piling up.
    GrowingReferences { rise: Rise, path: SiteId },
}

/// What is known of a teardown that is stuck in the kernel.
#[derive(Clone, Copy)]
pub(crate) struct Hang {
    /// The function that waits.
    pub(crate) function: &'static str,
    pub(crate) blocker: Blocker,
    /// Another task that holds this wait up. That task is the one inside the provider's function.
    pub(crate) behind: Option<Stamp>,
    /// The wait began before the recording did.
    pub(crate) is_older: bool,
    /// The wait is only for children of this category.
    pub(super) only: Option<Category>,
    /// The holders of this count are what the teardown waits for.
    pub(crate) awaited: Option<Awaited>,
}

/// A tracked count that a task sleeps on.
#[derive(Clone, Copy)]
pub(crate) struct Awaited {
    pub(crate) count: Handle,
    /// The put by which the task has dropped the count's first reference, or `NONE`.
    pub(crate) put: SiteId,
}

/// What a wait in the kernel is waiting for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Blocker {
    /// For the holders of its object to let go.
    #[default]
    Holders,
    /// For this function of the provider's to return.
    Provider(SiteId),
    /// For a client's `remove` to return. The site is `NONE` if we do not know the function.
    Client(SiteId),
}

impl Blocker {
    pub(crate) fn site(self) -> SiteId {
        match self {
            Self::Holders => SiteId::NONE,
            Self::Provider(site) | Self::Client(site) => site,
        }
    }
}

/// How far a growth has got.
#[derive(Clone, Copy)]
pub(crate) struct Rise {
    /// The lowest count in the latest window.
    pub(crate) count: u32,
    /// The lowest count has risen `by` this much, within `span`.
    pub(crate) by: u32,
    pub(crate) span: Ticks,
}

impl Cause {
    /// The type that users see, and for a leak, the check that found it.
    pub(crate) fn class(&self) -> (Type, Option<When>) {
        match self {
            Self::Refused(_) => (Type::Busy, None),
            Self::FreedInUse => (Type::FreedInUse, None),
            Self::LeakAtDestroy => (Type::Leak, Some(When::Destroy)),
            Self::LeakAtRemoval => (Type::Leak, Some(When::Removal)),
            Self::LeakAtUnload(_) => (Type::Leak, Some(When::Unload)),
            Self::LeakAtClose => (Type::Leak, Some(When::Close)),
            Self::OverPut => (Type::OverPut, None),
            Self::UseAfterDestroy => (Type::UseAfterDestroy, None),
            Self::Miscount => (Type::Miscount, None),
            Self::Stuck(_) | Self::Unacknowledged { .. } => (Type::Stuck, None),
            Self::GrowingObjects { .. } | Self::GrowingReferences { .. } => (Type::Growth, None),
        }
    }

    pub(crate) fn rise(&self) -> Option<Rise> {
        match self {
            Self::GrowingObjects { rise, .. } | Self::GrowingReferences { rise, .. } => Some(*rise),
            _ => None,
        }
    }

    pub(crate) fn awaited(&self) -> Option<Awaited> {
        match self {
            Self::Stuck(hang) => hang.awaited,
            _ => None,
        }
    }

    /// Whether this is a wait that began before the recording did.
    pub(crate) fn is_older(&self) -> bool {
        matches!(self, Self::Stuck(hang) if hang.is_older)
    }

    /// Whether any process can bring the fault about, with no bug in the kernel. Such findings have
    /// their own room in the store and their own rate limit in the log.
    pub(crate) fn is_provoked(&self) -> bool {
        match self {
            Self::Refused(ancestors) => ancestors.is_some(),
            Self::GrowingObjects { of_process, .. } => *of_process,
            Self::Unacknowledged { .. } => true,
            Self::FreedInUse
            | Self::LeakAtDestroy
            | Self::LeakAtRemoval
            | Self::LeakAtUnload(_)
            | Self::LeakAtClose
            | Self::OverPut
            | Self::UseAfterDestroy
            | Self::Miscount
            | Self::Stuck(_)
            | Self::GrowingReferences { .. } => false,
        }
    }
}
