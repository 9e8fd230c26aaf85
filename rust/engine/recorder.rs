// SPDX-License-Identifier: GPL-2.0

//! The ledger, together with the verdicts that are drawn from it.

use super::{
    base::{
        mask::Mask,
        symbols::{
            Name,
            SiteId, //
        },
        total, //
    },
    ledger::{
        references::{
            Fault,
            Outcome,
            Token, //
        },
        sink::EventSink,
        Config,
        Ledger, //
    },
    verdict::{
        finding::{
            FindingSink,
            Findings,
            Type, //
        },
        leaks::DeviceCounts,
        waits::{
            Waits,
            Watchdog, //
        },
        Checks, //
    }, //
};
use crate::os::platform::{
    Boxed,
    NoMemory, //
};
use core::ops::Deref;

/// It dereferences to its ledger. Its own methods are the few that concern more than one part.
pub(crate) struct Recorder {
    ledger: Ledger,
    pub(crate) findings: Boxed<Findings>,
    waits: Boxed<Waits>,
}

impl Deref for Recorder {
    type Target = Ledger;

    #[inline(always)]
    fn deref(&self) -> &Ledger {
        &self.ledger
    }
}

impl Recorder {
    /// May sleep. No category is covered yet.
    #[inline(never)]
    pub(crate) fn new(
        config: Config,
        sink: &'static (impl EventSink + FindingSink),
    ) -> Result<Self, NoMemory> {
        let recorder = Self {
            ledger: Ledger::new(config, sink)?,
            findings: Boxed::new(|| Findings::new(sink))?,
            waits: Boxed::new(Waits::new)?,
        };
        recorder.refill()?;
        Ok(recorder)
    }

    pub(crate) fn checks(&self) -> Checks<'_> {
        Checks {
            ledger: &self.ledger,
            findings: &self.findings,
        }
    }

    pub(crate) fn watchdog(&self) -> Watchdog<'_> {
        Watchdog {
            waits: &self.waits,
            checks: self.checks(),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        total([
            self.ledger.bytes(),
            self.findings.bytes(),
            self.waits.bytes(),
        ])
    }

    /// Returns false if there is no such object.
    #[inline(always)]
    pub(crate) fn get(
        &self,
        key: usize,
        site: SiteId,
        before: i32,
        token: Option<&mut Token>,
    ) -> bool {
        self.report(
            self.ledger.record_get(key, site, before, token),
            site,
            before,
        )
    }

    /// Returns false if there is no such object.
    #[inline(always)]
    pub(crate) fn put(
        &self,
        key: usize,
        site: SiteId,
        before: i32,
        token: Option<&mut Token>,
    ) -> bool {
        self.report(
            self.ledger.record_put(key, site, before, token),
            site,
            before,
        )
    }

    #[inline(always)]
    fn report(&self, outcome: Outcome, site: SiteId, before: i32) -> bool {
        if let Outcome::Fault(fault, subject) = outcome {
            let kind = match fault {
                Fault::OverPut => Type::OverPut,
                Fault::UseAfterDestroy => Type::UseAfterDestroy,
            };
            self.checks().wrong_count(subject, kind, site, before);
        }
        !matches!(outcome, Outcome::UnknownObject)
    }

    /// Drops the objects and the waits whose ends we will no longer see. May sleep.
    pub(crate) fn forget(&self, mask: Mask) {
        self.watchdog()
            .end_waits(|wait| mask.has(wait.subject.category));
        self.ledger.forget_objects(mask);
    }

    /// A module has run its exit function. Reports what it left behind. May sleep.
    pub(crate) fn module_left(
        &self,
        module: Name,
        devices: &mut impl DeviceCounts,
    ) -> Result<(), NoMemory> {
        self.watchdog()
            .end_waits(|wait| wait.marked && self.symbols.site(wait.site).module == module);
        self.checks().check_unload(module, devices)
    }
}
