// SPDX-License-Identifier: GPL-2.0

//! Names the culprit of a finding whose holders have been listed, or says that none is known.
//!
//! For most causes the culprit is at the end of the first chain of holders. If a PD is held by an MR, and
//! that MR by a call path, then the call path is blamed. If nothing holds the MR, its maker is blamed.

use super::{
    evidence::Evidence,
    groups::Group,
    prelude::*, //
};

/// The provider's function, if that has failed to destroy the object and is to blame for it.
fn failed_call(object: &Summary) -> Option<SiteId> {
    let failure = object.failure?;
    failure
        .is_providers(object.identity.category)
        .then_some(failure.call)
}

/// A finding whose culprit is sought.
struct Case<'a> {
    ledger: &'a Ledger,
    symbols: &'a Symbols,
    finding: &'a Finding,
    subject: &'a Summary,
    evidence: &'a Evidence,
}

impl Case<'_> {
    /// Blames the module that `keeper` is in. If `keeper` is in no module, `owner` is blamed.
    fn code(&self, owner: &Owner, site: SiteId, keeper: SiteId, basis: Basis) -> Blame {
        // Where the ledger knows who made an object, that is surer than the frame of its birth.
        let is_birth = keeper == site && matches!(basis, Basis::Child | Basis::Maker);
        Blame {
            culprit: match self.symbols.site(keeper).module {
                module if module == Name::NONE || is_birth => *owner,
                module => Owner::Module(module),
            },
            site: self.symbols.plain(site),
            keeper,
            basis,
            ..Blame::default()
        }
    }

    /// Blames whoever made an object, unless its provider is what keeps the object alive.
    fn maker(&self, object: &Summary, basis: Basis) -> Blame {
        if let Some(call) = failed_call(object) {
            return self.code(&object.owner, call, call, Basis::Provider);
        }
        let keeper = match object.owner {
            Owner::Module(_) if !object.found => {
                self.symbols.keeper(object.site, object.stack, false)
            }
            _ => SiteId::NONE,
        };
        match self.client_of(object) {
            Some(client) => Blame {
                runner_up: keeper,
                ..self.code(&object.owner, object.site, client, basis)
            },
            None => self.code(&object.owner, object.site, keeper, basis),
        }
    }

    /// If an object's owner is a library module that has made it for a client: that client's call.
    fn client_of(&self, object: &Summary) -> Option<SiteId> {
        let Owner::Module(library) = object.owner else {
            return None;
        };
        let mut frames = self.symbols.callers(object.site, object.stack);
        let (call, caller) = frames.find(|(_, frame)| frame.module != library)?;
        self.ledger
            .users
            .has(caller.module, library)
            .then_some(call)
    }

    /// The core holds a netdev for each GID entry until it deletes that entry, whoever uses the entry. So the
    /// code that added the entry has done nothing wrong.
    fn undeleted(&self) -> Option<Blame> {
        let Holding::Child { child, .. } = &self.finding.chain().next()?.holding else {
            return None;
        };
        let is_entry = child.identity.category.is(Trait::CoreHolds);
        (is_entry && self.subject.identity.category.is(Trait::PutsUnseen)).then(|| Blame {
            culprit: child.owner,
            basis: Basis::Undeleted,
            ..Blame::default()
        })
    }

    /// Blames the code that ran into the fault.
    fn caller(&self) -> Blame {
        let (symbols, site) = (self.symbols, self.finding.facts.site);
        let keeper = symbols.keeper(site, symbols.site(site).stack, false);
        self.code(&self.subject.owner, site, keeper, Basis::Caller)
    }

    /// The call that has run into an extra put of another's. On a tracked count both are often in one helper.
    fn victim(&self) -> SiteId {
        let (symbols, site) = (self.symbols, self.finding.facts.site);
        let blamed = self
            .evidence
            .extra_put
            .filter(|_| self.subject.tracked)
            .map_or(site, |(put, _)| put);
        let path = |put| symbols.path(put, symbols.site(put).stack);
        match path(site).shared(&path(blamed)) {
            0 => self.caller().keeper,
            helpers => symbols.frame(site, symbols.site(site).stack, helpers),
        }
    }

    /// Blames the end of the first chain of holders. The chain stops before a holder that proves nothing,
    /// such as a call path whose references have all come back.
    fn holder(&self) -> Option<Blame> {
        let is_evidence = |holder: &&Holder| match &holder.holding {
            Holding::Child { .. } => {
                holder.depth > 0 || self.evidence.first.is_some_and(Group::is_evidence)
            }
            Holding::Site(claim) => claim.unpaired > 0 && claim.basis != Basis::None,
        };
        let end = self.finding.chain().take_while(is_evidence).last()?;
        Some(match &end.holding {
            Holding::Child { child, .. } => self.maker(child, Basis::Child),
            Holding::Site(claim) => Blame {
                runner_up: self.runner_up(claim, end.depth).unwrap_or_default(),
                ..self.code(&self.subject.owner, claim.site, claim.keeper, claim.basis)
            },
        })
    }

    /// Another function that holds the same object as `first`, if the figures hardly tell the two apart.
    fn runner_up(&self, first: &Claim, depth: u8) -> Option<SiteId> {
        let function = |claim: &Claim| self.symbols.site(claim.keeper).stem;
        let is_close = |second: &Claim| match first.basis {
            _ if second.basis == Basis::None || function(second) == function(first) => false,
            Basis::Exact => false,
            Basis::Rarity => second.gets / 2 <= first.gets,
            _ => second.unpaired >= first.unpaired.div_ceil(2),
        };
        let later = self.finding.holders().skip(depth.into()).skip(1);
        let mut peers = later.take_while(|holder| holder.depth >= depth);
        peers.find_map(|holder| match &holder.holding {
            Holding::Site(second) if holder.depth == depth && is_close(second) => {
                Some(second.keeper)
            }
            _ => None,
        })
    }

    /// Like [`Self::holder`], but holders are not what keeps an object that its provider failed to destroy.
    fn holder_unless_failed(&self) -> Option<Blame> {
        self.holder()
            .filter(|_| failed_call(self.subject).is_none())
    }

    fn holder_or_maker(&self) -> Blame {
        let maker = || self.maker(self.subject, Basis::Maker);
        self.holder_unless_failed().unwrap_or_else(maker)
    }

    fn of_hang(&self, hang: &Hang) -> Option<Blame> {
        let called = |site, basis| self.code(&self.subject.owner, site, site, basis);
        match hang.blocker {
            // The first reference has no known holder, and says nothing of the object's owner.
            _ if hang.awaited.is_some() => {
                self.holder().filter(|blame| blame.keeper != SiteId::NONE)
            }
            Blocker::Provider(call) => Some(called(call, Basis::Provider)),
            // A client within the core waits for its own users, whom this object does not show.
            Blocker::Client(remove) if self.symbols.site(remove).is(Site::CORE) => None,
            Blocker::Client(remove) => {
                (remove != SiteId::NONE).then(|| called(remove, Basis::Client))
            }
            // The true holder is older than the recording. What we see on the device only stands by.
            Blocker::Holders if hang.is_older && hang.only.is_none() => None,
            Blocker::Holders => self.undeleted().or_else(|| self.holder_unless_failed()),
        }
    }

    fn culprit(&self) -> Option<Blame> {
        let maker = || self.maker(self.subject, Basis::Maker);
        Some(match &self.finding.facts.cause {
            Cause::Stuck(hang) => self.of_hang(hang)?,
            Cause::Unacknowledged { .. } => self.maker(self.subject, Basis::Events),
            // The call that finds the count run out is often only the victim of an earlier put.
            Cause::OverPut | Cause::UseAfterDestroy => match self.evidence.extra_put {
                Some((site, keeper)) if site == self.finding.facts.site => {
                    self.code(&self.subject.owner, site, keeper, Basis::Caller)
                }
                Some((site, keeper)) => Blame {
                    runner_up: self.victim(),
                    path: site,
                    ..self.code(&self.subject.owner, site, keeper, Basis::Order)
                },
                None => self.caller(),
            },
            // A holder explains a refusal, whatever failed earlier. With no holder, the provider may have
            // refused because the process uses the object in a way that we cannot see.
            Cause::Refused(_) => match self.holder() {
                None if self.subject.failure.is_some() && failed_call(self.subject).is_none() => {
                    return None
                }
                holder => holder.unwrap_or_else(maker),
            },
            // Either the child was kept too long, or its parent was freed too early.
            Cause::FreedInUse => match self.holder() {
                Some(child) if child.basis == Basis::Child => Blame {
                    runner_up: self.caller().keeper,
                    ..child
                },
                _ => self.holder_or_maker(),
            },
            // Other modules may rightly hold what the module that unloaded has left behind. But a library
            // leaves what it has made for a client to that client.
            Cause::LeakAtUnload(module) => match (self.holder_or_maker(), Owner::Module(*module)) {
                (blame, leaver) if blame.culprit == leaver || blame.basis == Basis::Provider => {
                    blame
                }
                (blame, _) if blame.runner_up != SiteId::NONE && blame.basis == Basis::Maker => {
                    blame
                }
                (_, culprit) => Blame { culprit, ..maker() },
            },
            Cause::LeakAtDestroy
            | Cause::LeakAtRemoval
            | Cause::LeakAtClose
            | Cause::Miscount
            | Cause::GrowingObjects { .. }
            | Cause::GrowingReferences { .. } => self.holder_or_maker(),
        })
    }
}

/// Who is blamed for `finding`.
#[inline(never)]
pub(super) fn blame(ledger: &Ledger, finding: &Finding, evidence: &Evidence) -> Blame {
    let subject = &finding.facts.subject;
    let case = Case {
        ledger,
        symbols: &ledger.symbols,
        finding,
        subject,
        evidence,
    };
    case.culprit().unwrap_or_default()
}
