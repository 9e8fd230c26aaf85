// SPDX-License-Identifier: GPL-2.0

//! How one hook stands: attached, or why not.

use super::{
    Hook,
    Observer, //
};
use crate::{
    engine::coverage::HookStatus,
    os::{
        error::{
            Result,
            ENOENT, //
        },
        hook::{
            Attachment,
            Missed, //
        },
        module::{
            Module,
            Pinned, //
        }, //
    },
    rdma::prototype_differs, //
};

impl Hook {
    /// Call it when the hook goes, since the waits that it began would never be seen to end.
    pub(super) fn end_waits(&self, observer: &Observer) {
        let watchdog = observer.recorder.watchdog();
        watchdog.end_waits(|wait| wait.function == self.probe.name && !wait.is_older);
    }
}

pub(super) enum State {
    Off,
    Attached {
        attachment: Attachment<Observer>,
        /// How many of its missed calls have been accounted for.
        missed: Missed,
    },
    /// Its module is not loaded.
    Waiting,
    /// Its module has no such function.
    Missing,
    Failed,
    /// The function is not what we took it for.
    Unconfirmed,
}

impl State {
    pub(super) fn of(
        result: Result<Attachment<Observer>>,
        name: &str,
        observer: &Observer,
    ) -> Self {
        match result {
            Ok(attachment) => Self::Attached {
                attachment,
                missed: Missed::NONE,
            },
            Err(ENOENT) => Self::Missing,
            Err(error) => {
                let errno = error.to_errno();
                observer
                    .recorder
                    .own_error(format_args!("cannot probe {name}: error {errno}"));
                Self::Failed
            }
        }
    }

    /// Attaches a hook. `loading` is a module that cannot be found by its name yet.
    pub(super) fn attach(
        hook: &'static Hook,
        observer: &'static Observer,
        loading: Option<&Module>,
    ) -> Self {
        let (probe, host) = (&hook.probe, hook.probe.host);
        let tag = if hook.is_vital { hook.serves.bits() } else { 0 };
        let attach = |module: Option<&Module>| {
            Self::of(
                Attachment::by_name(probe, observer, module, tag),
                probe.name,
                observer,
            )
        };
        if prototype_differs(probe.name) {
            return Self::Unconfirmed;
        }
        let mut state = Self::Waiting;
        for name in host.modules {
            let found = Pinned::find(name);
            let module = loading
                .filter(|module| module.name() == name.as_bytes())
                .or(found.as_deref());
            if module.is_some() && matches!(state, Self::Waiting | Self::Missing) {
                state = attach(module);
            }
        }
        match state {
            Self::Waiting if (host.is_built_in)() => attach(None),
            state => state,
        }
    }

    pub(super) fn attachment(&self) -> Option<&Attachment<Observer>> {
        match self {
            Self::Attached { attachment, .. } => Some(attachment),
            _ => None,
        }
    }

    pub(super) fn attachment_mut(&mut self) -> Option<&mut Attachment<Observer>> {
        match self {
            Self::Attached { attachment, .. } => Some(attachment),
            _ => None,
        }
    }

    /// Its word in `status`.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Attached { attachment, .. } if !attachment.is_refuted() => "attached",
            Self::Waiting => "waiting",
            Self::Missing => "missing",
            Self::Failed => "failed",
            Self::Attached { .. } | Self::Unconfirmed => "unconfirmed",
        }
    }

    /// Whether the function runs, and we do not see it.
    pub(super) fn is_blind(&self) -> bool {
        matches!(self, Self::Failed | Self::Unconfirmed)
            || self.attachment().is_some_and(Attachment::is_refuted)
    }

    /// How many calls have been missed since this was last asked.
    pub(super) fn take_missed(&mut self) -> Missed {
        match self {
            Self::Attached { attachment, missed } => {
                let earlier = core::mem::replace(missed, attachment.missed());
                Missed {
                    in_interrupts: missed.in_interrupts.wrapping_sub(earlier.in_interrupts),
                    anywhere: missed.anywhere.wrapping_sub(earlier.anywhere),
                }
            }
            _ => Missed::NONE,
        }
    }

    pub(super) fn status(
        &self,
        name: &'static str,
        module: core::result::Result<&'static str, usize>,
    ) -> HookStatus {
        let missed = self.attachment().map_or(Missed::NONE, Attachment::missed);
        HookStatus {
            name,
            module,
            state: self.name(),
            missed: missed.in_interrupts.saturating_add(missed.anywhere) as usize,
            affects: None,
        }
    }
}
