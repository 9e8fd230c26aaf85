// SPDX-License-Identifier: GPL-2.0

//! A finding, as data.

use super::blame::Claim;
use crate::{
    engine::{
        base::{
            kinds::Category,
            shares::Tenant,
            symbols::{
                Marker,
                Name,
                SiteId, //
            },
            total, //
        },
        ledger::{
            object::{
                Handle,
                Identity,
                Owner,
                Summary, //
            },
            runs::RunSet,
            tally::Tally, //
        }, //
    },
    os::platform::{
        Array,
        NoMemory,
        Stamp,
        Ticks, //
    }, //
};

pub(crate) use crate::shared::finding::{
    Basis,
    EventKind,
    Status,
    Type,
    When, //
};

pub(super) const HOLDERS: usize = 24;
const EVENTS: usize = 12;
pub(super) const ANCESTORS: usize = 16;

/// How a program stood with the events of an object when it destroyed that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Unacknowledged {
    pub(crate) kind: EventKind,
    pub(crate) delivered: u32,
    pub(crate) acknowledged: u32,
}

/// Whose code a wait is in, where that is known.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Blocker {
    /// It waits for the holders of its object.
    #[default]
    Holders,
    /// It has called this function of the provider's.
    Provider(SiteId),
    /// It has called a client's `remove`, which is this function if we know it.
    Client(SiteId),
    /// It is in a program's library, and waits for the program itself.
    Events(Unacknowledged),
}

impl Blocker {
    pub(crate) fn site(self) -> SiteId {
        match self {
            Self::Holders | Self::Events(_) => SiteId::NONE,
            Self::Provider(site) | Self::Client(site) => site,
        }
    }
}

/// How far a `growth` has got.
#[derive(Clone, Copy)]
pub(crate) struct Rise {
    /// The least count in the latest window.
    pub(crate) count: u32,
    /// How much that has risen, and in how long.
    pub(crate) by: u32,
    pub(crate) span: Ticks,
}

/// What resolves a finding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    WaitEnds,
    /// The count falls again, which only the watchdog's samples show.
    CountFalls,
    ObjectDies,
    /// The object dies, or nothing holds it.
    ObjectIsFree,
    /// The object is dead already, and waits for this.
    ChildrenGo,
    /// The object dies, or this module's sites no longer hold it.
    ModuleLetsGo(Name),
    /// The object has gone with its references out, so nothing can give them back.
    Cleared,
}

#[derive(Clone, Copy)]
pub(crate) enum Holding {
    /// `count` children like this one.
    Child {
        child: Summary,
        count: u32,
    },
    Site(Claim),
}

#[derive(Clone, Copy)]
pub(crate) struct Holder {
    /// Zero if it holds the subject, and otherwise one more than the holder that it holds.
    pub(crate) depth: u8,
    pub(crate) holding: Holding,
}

/// The first line of a finding.
#[derive(Clone, Copy)]
pub(crate) struct Headline {
    /// Zero for a finding that there was no room for.
    pub(crate) number: u64,
    pub(crate) kind: Type,
    pub(crate) when: Option<When>,
    pub(crate) subject: Identity,
    pub(crate) culprit: Owner,
    pub(crate) culprit_site: SiteId,
    /// A place in the function that is blamed. It can be a caller of `culprit_site`.
    pub(crate) keeper: SiteId,
    pub(crate) basis: Basis,
    /// The next likeliest function, if it comes close.
    pub(crate) runner_up: SiteId,
    /// A process asked for what was refused.
    pub(crate) provoked: bool,
}

/// The part of a finding that changes after it is made.
#[derive(Clone, Copy)]
pub(crate) struct Life {
    pub(crate) status: Status,
    pub(super) until: Until,
    /// The object that keeps it open. After repeats, it need not be the first one.
    pub(crate) watched: Option<Handle>,
    /// Other objects may keep it open too. Their `finding` says so.
    pub(super) more: bool,
    /// The search that is looking for those, or zero.
    pub(super) search: u32,
    pub(crate) repeats: u64,
    /// When it last happened.
    pub(crate) last: Ticks,
    /// For a wait, when it ended.
    pub(crate) ended: Option<Ticks>,
    /// The latest that any of its tenant's findings happened, of those that are not kept.
    pub(crate) lost: Option<Ticks>,
    pub(crate) rise: Option<Rise>,
    /// The runs that it has counted for, as they stood when it last happened.
    pub(crate) runs: RunSet,
}

/// All of a finding but its lists.
#[derive(Clone, Copy)]
pub(crate) struct Facts {
    pub(crate) headline: Headline,
    pub(crate) subject: Summary,
    pub(crate) time: Ticks,
    pub(crate) life: Life,
    /// Who ran into the fault, and where.
    pub(crate) noticer: Stamp,
    pub(crate) site: SiteId,
    /// If a process provoked it: that process, its parent and so on. Zero ends the list.
    pub(crate) ancestors: [u32; ANCESTORS],
    /// For a wait, the function that waits.
    pub(crate) waits_in: &'static str,
    pub(crate) blocker: Blocker,
    /// For a wait that another task holds up: that task, which is in the provider's call of `blocker`.
    pub(crate) behind: Option<Stamp>,
    /// It is a wait that began before the recording did.
    pub(crate) is_older: bool,
    /// For a growth of references, their call path.
    pub(super) rising: Option<SiteId>,
    /// It was counted earlier, when there was no room to keep it.
    pub(super) is_retry: bool,
    /// For a wait on children of one category, that category.
    pub(super) only: Option<Category>,
    /// For a leak at unload, the module. Others may hold the object too, and rightly.
    pub(super) leaver: Option<Name>,
    pub(crate) refs: Option<i32>,
    pub(crate) unexplained: i64,
    pub(crate) omitted: u32,
    /// The object may have holders that we did not see.
    pub(crate) partial: bool,
}

impl Facts {
    pub(crate) fn new(kind: Type) -> Self {
        Self {
            headline: Headline {
                number: 0,
                kind,
                when: None,
                subject: Identity::default(),
                culprit: Owner::default(),
                culprit_site: SiteId::NONE,
                keeper: SiteId::NONE,
                basis: Basis::None,
                runner_up: SiteId::NONE,
                provoked: false,
            },
            subject: Summary::default(),
            time: 0,
            life: Life {
                status: Status::Resolved,
                until: Until::Cleared,
                watched: None,
                more: false,
                search: 0,
                repeats: 0,
                last: 0,
                ended: None,
                lost: None,
                rise: None,
                runs: RunSet::NONE,
            },
            noticer: Stamp::default(),
            site: SiteId::NONE,
            ancestors: [0; ANCESTORS],
            waits_in: "",
            blocker: Blocker::Holders,
            behind: None,
            is_older: false,
            rising: None,
            is_retry: false,
            only: None,
            leaver: None,
            refs: None,
            unexplained: 0,
            omitted: 0,
            partial: false,
        }
    }

    /// No wait repeats another, as each ends by itself, and no process repeats another's finding.
    pub(super) fn repeats(&self, earlier: &Self) -> bool {
        let signature = |it: &Headline| {
            let subject = (it.subject.category, it.subject.dev);
            (it.kind, it.when, it.culprit_site, it.keeper, subject)
        };
        let (ours, theirs) = (&self.headline, &earlier.headline);
        ours.kind != Type::Stuck
            && self.site == earlier.site
            && signature(ours) == signature(theirs)
            && ours.culprit.is_same(&theirs.culprit)
            && (!ours.provoked || self.subject.owner.is_same(&earlier.subject.owner))
    }

    /// Whose share of the store it takes.
    pub(super) fn claimant(&self) -> Claimant {
        Claimant::new(self.headline.provoked, self.subject.owner.tenant())
    }

    /// A get or a put has found the fault, so no holder is to blame for it.
    pub(super) fn is_wrong_count(&self) -> bool {
        matches!(self.headline.kind, Type::OverPut | Type::UseAfterDestroy)
    }

    /// Whether it is about an object that a module owned when it unloaded.
    pub(crate) fn is_left_by_its_owner(&self) -> bool {
        self.leaver
            .is_some_and(|it| self.subject.owner.is_same(&Owner::Module(it)))
    }
}

/// Whose a finding is, when there may be no room for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Claimant {
    Kernel,
    /// It is the kernel's finding, about an object of this tenant's.
    KernelFor(Tenant),
    /// A process of this tenant provoked it.
    Tenant(Tenant),
}

impl Claimant {
    pub(super) fn new(provoked: bool, owner: Option<Tenant>) -> Self {
        match (provoked, owner) {
            (true, owner) => Self::Tenant(owner.unwrap_or_default()),
            (false, Some(owner)) => Self::KernelFor(owner),
            (false, None) => Self::Kernel,
        }
    }
}

pub(crate) struct Finding {
    pub(crate) facts: Facts,
    pub(super) holders: Array<Option<Holder>>,
    pub(super) events: Array<Option<Tally>>,
}

impl Finding {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        Ok(Self {
            facts: Facts::new(Type::Busy),
            holders: Array::new(HOLDERS, || None)?,
            events: Array::new(EVENTS, || None)?,
        })
    }

    pub(crate) fn holders(&self) -> impl Iterator<Item = &Holder> {
        self.holders.iter().map_while(Option::as_ref)
    }

    pub(crate) fn events(&self) -> impl Iterator<Item = &Tally> {
        self.events.iter().map_while(Option::as_ref)
    }

    /// The object whose maker is blamed, if the blame is of that kind.
    pub(crate) fn blamed_object(&self) -> Option<&Summary> {
        let chain = (0..).zip(self.holders());
        let chain = chain.take_while(|(depth, it)| it.depth == *depth);
        let children = chain.map_while(|(_, it)| match &it.holding {
            Holding::Child { child, .. } => Some(child),
            Holding::Site(_) => None,
        });
        match self.facts.headline.basis {
            Basis::Child => children.last(),
            Basis::Maker | Basis::Events => Some(&self.facts.subject),
            _ => None,
        }
    }

    /// Its copies of objects.
    pub(crate) fn summaries(&mut self) -> impl Iterator<Item = &mut Summary> {
        let holders = self.holders.iter_mut().map_while(Option::as_mut);
        let children = holders.filter_map(|it| match &mut it.holding {
            Holding::Child { child, .. } => Some(child),
            Holding::Site(_) => None,
        });
        children.chain([&mut self.facts.subject])
    }

    pub(super) fn clear_lists(&mut self) {
        self.holders.iter_mut().for_each(|holder| *holder = None);
        self.events.iter_mut().for_each(|event| *event = None);
    }

    /// Zero for a free place in the store.
    pub(super) fn number(&self) -> u64 {
        self.facts.headline.number
    }

    pub(super) fn list_bytes(&self) -> usize {
        total([self.holders.bytes(), self.events.bytes()])
    }

    pub(super) fn mark_symbols(&self, marker: &Marker<'_>) {
        let facts = &self.facts;
        facts.subject.mark_symbols(marker);
        facts.headline.culprit.mark_symbols(marker);
        marker.name(facts.leaver.unwrap_or_default());
        marker.site(facts.headline.culprit_site);
        marker.site(facts.headline.keeper);
        marker.site(facts.headline.runner_up);
        marker.site(facts.blocker.site());
        marker.site(facts.site);
        for holder in self.holders() {
            match &holder.holding {
                Holding::Child { child, .. } => child.mark_symbols(marker),
                Holding::Site(claim) => {
                    marker.site(claim.site);
                    marker.stack(claim.stack);
                }
            }
        }
        self.events().for_each(|it| marker.site(it.key.site()));
    }

    pub(super) fn copy_from(&mut self, other: &Self) {
        self.facts = other.facts;
        copy_list(&mut self.holders, &other.holders);
        copy_list(&mut self.events, &other.events);
    }
}

/// Copies up to the `None` that ends a list.
fn copy_list<T: Copy>(to: &mut [Option<T>], from: &[Option<T>]) {
    for (to, from) in to.iter_mut().zip(from) {
        *to = *from;
        if from.is_none() {
            break;
        }
    }
}
