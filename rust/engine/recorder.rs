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
        families::Point,
        object::{
            Handle,
            Object, //
        },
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
        cause::Cause,
        growth::Growth,
        leaks::DeviceCounts,
        library_waits::LibraryWaits,
        store::{
            FindingSink,
            Findings, //
        },
        waits::{
            Waits,
            Watchdog, //
        },
        Checks, //
    }, //
};
use crate::os::platform::{
    Boxed,
    NoMemory,
    Os,
    Platform,
    Ticks, //
};
use core::{
    ops::Deref,
    sync::atomic::{
        AtomicU32,
        AtomicU64,
        AtomicUsize,
        Ordering::Relaxed, //
    }, //
};

/// A collection that leaves a table nearly full is followed by a rest this many times as long.
const REST: u64 = 20;

/// How many slots, and how many buckets of receipts, one round looks at.
const ROUND_SLOTS: usize = 512;
const ROUND_BUCKETS: usize = 1 << 14;

/// It dereferences to its ledger. Its own methods are the few that concern more than one part.
pub(crate) struct Recorder {
    ledger: Boxed<Ledger>,
    pub(crate) findings: Boxed<Findings>,
    pub(crate) waits: Boxed<Waits>,
    pub(crate) library_waits: Boxed<LibraryWaits>,
    growth: Boxed<Growth>,
    /// When the watchdog last looked at the waits, or zero. A reader can tell from it that hangs would be seen.
    pub(crate) watched: AtomicU64,
    /// When the next collection of symbols may begin.
    rested: AtomicU64,
    /// Where the watchdog goes on with its rounds of the slots, and of the receipts' buckets.
    next_slot: AtomicU32,
    next_bucket: AtomicUsize,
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
    ///
    /// Each part takes kilobytes of stack on its way into its box, so they take turns.
    pub(crate) fn new(
        config: Config,
        sink: &'static (impl EventSink + FindingSink),
    ) -> Result<Self, NoMemory> {
        let recorder = Self {
            ledger: Ledger::new(config, sink)?,
            findings: Boxed::new(|| Findings::new(&config, sink))?,
            waits: Boxed::new(Waits::new)?,
            library_waits: Boxed::new(LibraryWaits::new)?,
            growth: Boxed::new(Growth::new)?,
            watched: AtomicU64::new(0),
            rested: AtomicU64::new(0),
            next_slot: AtomicU32::new(0),
            next_bucket: AtomicUsize::new(0),
        };
        recorder.refill()?;
        Ok(recorder)
    }

    #[inline(always)]
    pub(crate) fn checks(&self) -> Checks<'_> {
        Checks {
            ledger: &self.ledger,
            findings: &self.findings,
        }
    }

    #[inline(always)]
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
            self.library_waits.bytes(),
            self.growth.bytes(),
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
            let cause = match fault {
                Fault::OverPut => Cause::OverPut,
                Fault::UseAfterDestroy => Cause::UseAfterDestroy,
            };
            self.checks().wrong_count(subject, cause, site, before);
        }
        !matches!(outcome, Outcome::UnknownObject)
    }

    /// Drops the objects and the waits whose ends we will no longer see. May sleep.
    pub(crate) fn forget(&self, mask: Mask) {
        self.watchdog()
            .end_waits(|wait| mask.has(wait.subject.category));
        self.checks().lose_sight(mask, |_| true);
        self.ledger
            .forget_objects(|object| mask.has(object.category));
    }

    /// Drops the objects of these categories that are still in doubt after a catch-up. May sleep.
    pub(crate) fn forget_doubted(&self, mask: Mask) {
        let is_doubted =
            |handle: Option<Handle>| handle.is_some_and(|handle| self.is_doubted(handle));
        self.checks().lose_sight(mask, is_doubted);
        self.ledger
            .forget_objects(|object| object.is(Object::DOUBTED));
    }

    /// A module has run its exit function. Reports what it left behind. May sleep.
    pub(crate) fn module_left(
        &self,
        module: Name,
        devices: &mut impl DeviceCounts,
    ) -> Result<(), NoMemory> {
        self.watchdog()
            .end_waits(|wait| wait.marked && self.symbols.site(wait.site).module == module);
        let checked = self.checks().check_unload(module, devices);
        self.ledger.release_module(module);
        checked
    }

    /// Looks at some of the tracked counts and of the receipts. A receipt is a leak after so many `looks` at which
    /// its holder was dead. Only one may run at a time. May sleep.
    #[inline(never)]
    pub(crate) fn make_round(&self, looks: u8) {
        if self.families.active().next().is_some() {
            let next = self.drop_stale_counts(self.next_slot.load(Relaxed), ROUND_SLOTS);
            self.next_slot.store(next, Relaxed);
        }
        let first = self.next_bucket.load(Relaxed);
        let end = first.saturating_add(ROUND_BUCKETS);
        self.next_bucket.store(
            if end < self.receipts.buckets() {
                end
            } else {
                0
            },
            Relaxed,
        );
        // A provider that waits for its firmware may yet release what it has.
        let looks = (!self.waits.has_provider_call()).then_some(looks);
        self.checks().watch_receipts(first..end, looks);
    }

    /// Drops the tracked counts of the families that are `lost`. May sleep.
    pub(crate) fn forget_counts(&self, is_lost: impl Fn(&Point) -> bool) {
        self.ledger
            .forget_objects(|object| self.family_of(object).is_some_and(&is_lost));
    }

    /// Looks for growth over windows of this length. Only one may run at a time. May sleep.
    pub(crate) fn watch_growth(&self, window: Ticks) {
        self.checks().watch_growth(&self.growth, window);
    }

    pub(crate) fn is_collection_due(&self) -> bool {
        self.symbols.want_collection() && Os::now() >= self.rested.load(Relaxed)
    }

    /// Frees the symbols that are no longer used. Only one may run at a time. May sleep.
    pub(crate) fn collect_symbols(&self) {
        let start = Os::now();
        if self.symbols.are_scarce() {
            self.gather_young_graves(|_| true);
        }
        self.symbols.collect(|marker| {
            // Ids are copied only from an earlier one of these to a later, so none slips through.
            self.ledger.mark_symbols(marker);
            self.watchdog().take_in_all();
            self.waits.mark_symbols(marker);
            self.library_waits.mark_symbols(marker);
            self.findings.mark_symbols(marker);
            self.history.mark_symbols(marker);
        });
        if self.symbols.are_scarce() {
            let rest = Os::now().saturating_sub(start).saturating_mul(REST);
            self.rested.store(Os::now().saturating_add(rest), Relaxed);
        }
    }
}
