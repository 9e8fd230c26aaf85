// SPDX-License-Identifier: GPL-2.0

//! Names the culprit of a finding whose holders have been gathered, or says that none is known.

use super::{
    finding::{
        Basis,
        Blocker,
        Facts,
        Finding,
        Holder,
        Holding,
        Type, //
    },
    groups::Group, //
};
use crate::engine::{
    base::{
        kinds::Category,
        symbols::{
            Name,
            Site,
            SiteId,
            Symbols, //
        }, //
    },
    ledger::object::{
        Failure,
        Owner,
        Summary, //
    }, //
};

/// The failure for which an object's provider is to blame, if there is one. A context only bears the mark of
/// a failure within it.
fn providers_failure(object: &Summary) -> Option<Failure> {
    let is_context = object.identity.category == Category::Context;
    object
        .failure
        .filter(|failure| failure.is_providers() && !is_context)
}

#[derive(Clone, Copy)]
struct Suspect<'a> {
    /// Whom to blame if `keeper` is in no module.
    owner: &'a Owner,
    site: SiteId,
    keeper: SiteId,
    basis: Basis,
}

impl<'a> Suspect<'a> {
    fn at(owner: &'a Owner, site: SiteId, basis: Basis) -> Self {
        Self {
            owner,
            site,
            keeper: site,
            basis,
        }
    }

    /// Whoever made an object, unless its provider is what keeps it alive.
    fn maker(symbols: &Symbols, object: &'a Summary, basis: Basis) -> Self {
        if let Some(failure) = providers_failure(object) {
            return Self::at(&object.owner, failure.call, Basis::Provider);
        }
        let keeper = match object.owner {
            Owner::Process(_) => SiteId::NONE,
            Owner::Module(_) if object.found => SiteId::NONE,
            Owner::Module(_) => symbols.keeper(object.site, object.stack, false),
        };
        Self {
            keeper,
            ..Self::at(&object.owner, object.site, basis)
        }
    }

    /// Whoever ran into the fault.
    fn caller(symbols: &Symbols, facts: &'a Facts) -> Self {
        let stack = symbols.site(facts.site).stack;
        Self {
            keeper: symbols.keeper(facts.site, stack, false),
            ..Self::at(&facts.subject.owner, facts.site, Basis::Caller)
        }
    }

    fn holder(symbols: &Symbols, facts: &'a Facts, holder: &'a Holder) -> Self {
        match &holder.holding {
            Holding::Child { child, .. } => Self::maker(symbols, child, Basis::Child),
            Holding::Site(claim) => Self {
                keeper: claim.keeper,
                ..Self::at(&facts.subject.owner, claim.site, claim.basis)
            },
        }
    }

    /// A process's call and an object's birth say whose it is better than their frames do.
    fn culprit(&self, symbols: &Symbols) -> Owner {
        let is_own = self.keeper == self.site && matches!(self.basis, Basis::Child | Basis::Maker);
        match symbols.site(self.keeper).module {
            module if module == Name::NONE || is_own => *self.owner,
            module => Owner::Module(module),
        }
    }
}

/// The end of the first chain of holders, if that is evidence.
fn chain_end(finding: &Finding, first: Option<Group>) -> Option<&Holder> {
    let is_evidence = |holder: &Holder| match &holder.holding {
        Holding::Child { .. } => holder.depth > 0 || first.is_some_and(|it| it.is_evidence()),
        Holding::Site(claim) => claim.unpaired > 0 && claim.basis != Basis::None,
    };
    let chain = (0..).zip(finding.holders());
    let chain = chain.take_while(|(depth, it)| it.depth == *depth && is_evidence(it));
    chain.last().map(|(_, holder)| holder)
}

/// The function of another holder beside `end`, if the figures hardly tell them apart.
fn runner_up(symbols: &Symbols, finding: &Finding, end: &Holder) -> Option<SiteId> {
    let Holding::Site(first) = &end.holding else {
        return None;
    };
    let peers = finding
        .holders()
        .skip(usize::from(end.depth).saturating_add(1));
    let mut peers = peers.take_while(|it| it.depth >= end.depth);
    peers.find_map(|it| {
        let Holding::Site(second) = &it.holding else {
            return None;
        };
        let is_close = match first.basis {
            Basis::Exact => false,
            Basis::Rarity => second.gets / 2 <= first.gets,
            _ => second.unpaired >= first.unpaired.div_ceil(2),
        };
        let differs = symbols.site(second.keeper).stem != symbols.site(first.keeper).stem;
        let is_peer = it.depth == end.depth && second.basis != Basis::None;
        (is_peer && is_close && differs).then_some(second.keeper)
    })
}

/// The culprit if one is known, and the runner-up.
fn suspects<'a>(
    symbols: &Symbols,
    finding: &'a Finding,
    first: Option<Group>,
) -> Option<(Suspect<'a>, Option<SiteId>)> {
    let (facts, owner) = (&finding.facts, &finding.facts.subject.owner);
    // What is merely on a device does not hold its count, and the true holder came before we did.
    let is_bystander = facts.is_older && facts.only.is_none() && facts.blocker == Blocker::Holders;
    let end = chain_end(finding, first).filter(|_| !is_bystander);
    let holder = end.map(|it| Suspect::holder(symbols, facts, it));
    let failure = providers_failure(&facts.subject);
    let suspect = match (facts.blocker, facts.headline.kind, holder) {
        (Blocker::Provider(call), ..) => Suspect::at(owner, call, Basis::Provider),
        (Blocker::Client(remove), ..) => {
            let is_known = remove != SiteId::NONE && !symbols.site(remove).is(Site::CORE);
            is_known.then(|| Suspect::at(owner, remove, Basis::Client))?
        }
        (Blocker::Events(_), ..) => Suspect::maker(symbols, &facts.subject, Basis::Events),
        _ if facts.is_wrong_count() => Suspect::caller(symbols, facts),
        // Either the child was kept too long, or its parent was freed too early.
        (_, Type::FreedInUse, Some(child)) if child.basis == Basis::Child => {
            return Some((child, Some(Suspect::caller(symbols, facts).keeper)));
        }
        // A refusal that a holder explains is its doing, whatever has failed before.
        (_, kind, Some(holder)) if kind == Type::Busy || failure.is_none() => {
            return Some((holder, end.and_then(|it| runner_up(symbols, finding, it))));
        }
        (_, Type::Stuck, _) => return None,
        // The provider has refused, and we cannot see whether the process still uses the object.
        (_, Type::Busy, _) if facts.subject.failure.is_some() && failure.is_none() => return None,
        _ => Suspect::maker(symbols, &facts.subject, Basis::Maker),
    };
    Some((suspect, None))
}

/// Fills in the blame. `first` is the subject's most suspect children.
#[inline(never)]
pub(super) fn blame(symbols: &Symbols, finding: &mut Finding, first: Option<Group>) {
    let Some((mut suspect, mut runner_up)) = suspects(symbols, finding, first) else {
        return;
    };
    let (facts, mut culprit) = (&finding.facts, suspect.culprit(symbols));
    // Others may hold what a module has left behind, and rightly.
    let leaver = facts.leaver.map(Owner::Module);
    if let Some(leaver) =
        leaver.filter(|it| !it.is_same(&culprit) && suspect.basis != Basis::Provider)
    {
        (suspect, runner_up) = (Suspect::maker(symbols, &facts.subject, Basis::Maker), None);
        culprit = leaver;
    }
    let Suspect {
        site,
        keeper,
        basis,
        ..
    } = suspect;
    let headline = &mut finding.facts.headline;
    (headline.culprit, headline.culprit_site) = (culprit, symbols.plain(site));
    (headline.keeper, headline.basis) = (keeper, basis);
    headline.runner_up = runner_up.unwrap_or_default();
}
