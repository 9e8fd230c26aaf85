// SPDX-License-Identifier: GPL-2.0

//! Traces an object that is left over back to a wrong count of its module's own.
//!
//! A module's connection has a `kref`, and its release function destroys a QP and a PD. If a reference is
//! lost, those two outlive their device, though the code that made them is right. So before a maker is
//! blamed, we look for the count. It is either in an earlier finding, or still held and in a structure that
//! points to one of the module's objects on that device.

use super::{
    draft::Draft,
    prelude::*, //
};

/// How many words before and after a count are taken to be of the same structure.
const REACH: isize = 32;
const WORD: usize = size_of::<usize>();

/// Whether the fault is that a module's object is still there.
fn is_leftover(facts: &Facts) -> bool {
    matches!(
        facts.cause,
        Cause::Stuck(_) | Cause::LeakAtRemoval | Cause::LeakAtUnload(_)
    )
}

/// Whether `earlier` is about a count whose fault would leave `object` behind.
fn explains(earlier: &Facts, object: &Summary) -> bool {
    let is_of_owner = |owner: &Owner| owner.is_same(&object.owner);
    let is_related = match earlier.blame.basis {
        Basis::Aftermath => {
            is_of_owner(&earlier.blame.culprit)
                && earlier.subject.identity.dev == object.identity.dev
        }
        _ => {
            (earlier.subject.tracked || earlier.cause.awaited().is_some())
                && is_of_owner(&earlier.subject.owner)
        }
    };
    let is_over = earlier.kind() == Type::Stuck && !earlier.is_open();
    is_related
        && !is_over
        && earlier.kind() != Type::Growth
        && earlier.time > object.born
        && earlier.blame.keeper != SiteId::NONE
}

impl Checks<'_> {
    fn has_counts(&self, owner: &Owner) -> bool {
        let mut families = self.ledger.families.active();
        families.any(|(_, family)| Owner::Module(family.module()) == *owner)
    }

    /// Whether a worker, which can search the ledger, may find a count that explains this fault.
    pub(super) fn may_be_aftermath(&self, facts: &Facts) -> bool {
        is_leftover(facts) && self.has_counts(&facts.subject.owner)
    }

    /// Whether the structure around the count at `key` points to an object of `module` on the device `dev`.
    fn points_to_objects(&self, key: usize, module: Name, dev: Name) -> bool {
        let place =
            |word: isize| (key & !(WORD - 1)).wrapping_add_signed(word.wrapping_mul(WORD as isize));
        let words =
            (-REACH..=REACH).filter_map(|word| Os::peek(place(word)).map(usize::from_ne_bytes));
        let mut keys = words.flat_map(|word| {
            self.ledger
                .config
                .key_offsets
                .map(|offset| word.wrapping_add(offset))
        });
        keys.any(|key| {
            self.ledger.lock(key).is_some_and(|(_, object)| {
                object.is_live()
                    && object.owner() == Owner::Module(module)
                    && object.dev == dev
                    && Mask::VERBS.has(object.category)
            })
        })
    }

    /// Blames the keeper of a count that is still held, and that stands for `object`. May sleep.
    fn held_count(&self, object: &Summary, worksheet: &mut Worksheet) -> Option<Blame> {
        let (Owner::Module(module), true) = (object.owner, self.has_counts(&object.owner)) else {
            return None;
        };
        let keys = self
            .ledger
            .tracked_keys(|count| count.owner() == Owner::Module(module));
        let mut keys = keys.filter(|key| self.points_to_objects(*key, module, object.identity.dev));
        keys.find_map(|key| {
            let count = self.trusted(key)?;
            let claim = self.keeper_of(&count, worksheet)?;
            // It has had its finding now, and gets no other when its module unloads.
            self.ledger.index.lock(count.handle)?.1.mark(Object::LEAKED);
            Some(Blame {
                culprit: object.owner,
                site: self.ledger.symbols.plain(claim.site),
                keeper: claim.keeper,
                path: claim.site,
                ..Blame::default()
            })
        })
    }

    /// The blame of an earlier finding that explains why `object` is left.
    fn earlier_fault(&self, object: &Summary) -> Option<Blame> {
        self.findings.lock().find_map(|earlier| {
            let facts = Some(&earlier.facts).filter(|facts| explains(facts, object))?;
            let path = match earlier.chain().next().map(|holder| &holder.holding) {
                _ if facts.blame.path != SiteId::NONE => facts.blame.path,
                Some(Holding::Site(claim)) if facts.blame.basis.is_from_pairing() => claim.site,
                _ => facts.site,
            };
            Some(Blame {
                path,
                ..facts.blame
            })
        })
    }

    /// A count that runs out too soon has its release function free a PD that is still in use. The extra put shows
    /// only afterwards, in `over_put`. This moves the blame for that PD from the maker of its child to the put.
    #[inline(never)]
    pub(super) fn explain_early_release(&self, over_put: &Facts) {
        let count = &over_put.subject;
        let Some(died) = count
            .died
            .filter(|_| count.tracked && over_put.kind() == Type::OverPut)
        else {
            return;
        };
        let path = Some(over_put.blame.path)
            .filter(|path| *path != SiteId::NONE)
            .unwrap_or(over_put.site);
        self.findings.lock().blame_anew(|earlier| {
            let is_released = earlier.kind() == Type::FreedInUse
                && earlier.time >= died
                && earlier.subject.owner.is_same(&count.owner);
            (is_released && earlier.blame.basis != Basis::Aftermath).then_some(Blame {
                basis: Basis::Aftermath,
                runner_up: earlier.blame.keeper,
                path,
                ..over_put.blame
            })
        });
    }

    /// A better blame for a draft that blames the maker of an object. That maker becomes the runner-up.
    #[inline(never)]
    pub(super) fn aftermath(&self, draft: &mut Draft, gatherer: Gatherer) -> Option<Blame> {
        let finding = Some(&draft.finding).filter(|finding| is_leftover(&finding.facts))?;
        let object = finding
            .blamed_object()
            .filter(|object| Mask::CLIENT_MADE.has(object.identity.category))?;
        let search = || {
            (gatherer == Gatherer::Worker).then(|| self.held_count(object, &mut draft.worksheet))?
        };
        Some(Blame {
            basis: Basis::Aftermath,
            runner_up: finding.facts.blame.keeper,
            ..self.earlier_fault(object).or_else(search)?
        })
    }
}
