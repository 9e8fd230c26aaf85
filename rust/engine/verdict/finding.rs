// SPDX-License-Identifier: GPL-2.0

//! Findings, frozen as data, and the store that keeps them.

use super::blame::{
    Claim,
    Worksheet, //
};
use crate::{
    engine::{
        base::{
            kinds::Category,
            lock::{
                Guard,
                Lock, //
            },
            named::named_enum,
            symbols::{
                Name,
                SiteId,
                Symbols, //
            },
            total, //
        },
        ledger::{
            object::{
                Identity,
                Owner,
                Summary, //
            },
            tally::Tally, //
        }, //
    },
    os::platform::{
        Array,
        Comm,
        LockClass,
        NoMemory,
        Stamp,
        Ticks, //
    }, //
};

const HOLDERS: usize = 24;
const EVENTS: usize = 12;

/// Room for findings about the kernel's objects. When it is full the earliest stay, since later
/// faults so often follow from them.
const KERNEL_FINDINGS: usize = 128;

/// Room for refusals of processes' requests, which anybody can provoke. The latest stay.
const USER_FINDINGS: usize = 32;

named_enum! {
    /// What is wrong.
    Type {
        Busy = "busy",
        FreedInUse = "freed-in-use",
        Leak = "leak",
        OverPut = "over-put",
        UseAfterDestroy = "use-after-destroy",
        Miscount = "miscount",
        Stuck = "stuck",
    }
}

named_enum! {
    /// Which check found a leak.
    When {
        Destroy = "destroy",
        Removal = "removal",
        Unload = "unload",
    }
}

#[derive(Clone, Copy)]
#[expect(
    clippy::large_enum_variant,
    reason = "findings are made where nothing can be allocated"
)]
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

/// Who is to blame, in a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Culprit {
    Module(Name),
    Process(Comm),
}

impl From<&Owner> for Culprit {
    fn from(owner: &Owner) -> Self {
        match owner {
            Owner::Module(name) => Self::Module(*name),
            Owner::Process(process) => Self::Process(process.comm),
        }
    }
}

/// The first line of a finding.
#[derive(Clone, Copy)]
pub(crate) struct Headline {
    /// Zero for a finding that there was no room for.
    pub(crate) number: u64,
    pub(crate) kind: Type,
    pub(crate) when: Option<When>,
    pub(crate) subject: Identity,
    pub(crate) culprit: Culprit,
    pub(crate) culprit_site: SiteId,
    /// A process asked for what was refused.
    pub(crate) provoked: bool,
}

/// All of a finding but its lists.
#[derive(Clone, Copy)]
pub(crate) struct Facts {
    pub(crate) headline: Headline,
    pub(crate) subject: Summary,
    pub(crate) time: Ticks,
    pub(crate) repeats: u64,
    /// Who ran into the fault, and where.
    pub(crate) noticer: Stamp,
    pub(crate) site: SiteId,
    /// For a wait: the function that waits, and when it ended.
    pub(crate) waits_in: &'static str,
    pub(crate) ended: Option<Ticks>,
    /// For a wait on children of one category, that category.
    pub(super) only: Option<Category>,
    /// For a leak at unload, the module. Others may hold the object too, and rightly.
    pub(super) leaver: Option<Name>,
    pub(crate) refs: Option<i32>,
    pub(crate) unexplained: i64,
    pub(crate) omitted: u32,
}

impl Facts {
    pub(crate) fn new(kind: Type) -> Self {
        Self {
            headline: Headline {
                number: 0,
                kind,
                when: None,
                subject: Identity::default(),
                culprit: Culprit::Module(Name::NONE),
                culprit_site: SiteId::NONE,
                provoked: false,
            },
            subject: Summary::default(),
            time: 0,
            repeats: 0,
            noticer: Stamp::default(),
            site: SiteId::NONE,
            waits_in: "",
            ended: None,
            only: None,
            leaver: None,
            refs: None,
            unexplained: 0,
            omitted: 0,
        }
    }

    /// Findings with one signature are repeats. No wait repeats another, as each ends by itself.
    fn signature(&self) -> Option<impl PartialEq> {
        let it = &self.headline;
        let (subject, culprit) = (
            (it.subject.category, it.subject.dev),
            (it.culprit, it.culprit_site),
        );
        let signature = (it.kind, it.when, subject, culprit, self.site);
        (it.kind != Type::Stuck).then_some(signature)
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

    fn number(&self) -> u64 {
        self.facts.headline.number
    }

    fn copy_from(&mut self, other: &Self) {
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

pub(super) struct Store {
    /// The kernel's findings, then the processes'. A free one has the number zero.
    kept: Array<Finding>,
    made: u64,
    /// `busy` findings and their repeats, kept or not.
    refusals: u64,
    /// Where the next finding is put together.
    pub(super) draft: Finding,
    pub(super) worksheet: Worksheet,
}

/// What the store did with its draft.
pub(super) enum Filed {
    New,
    Repeat,
    NoRoom,
}

impl Store {
    pub(super) fn file(&mut self) -> Filed {
        let signature = self.draft.facts.signature();
        let provoked = self.draft.facts.headline.provoked;
        if self.draft.facts.headline.kind == Type::Busy {
            self.refusals = self.refusals.saturating_add(1);
        }
        let shelf = match provoked {
            true => self.kept.get_mut(KERNEL_FINDINGS..),
            false => self.kept.get_mut(..KERNEL_FINDINGS),
        };
        let shelf = shelf.unwrap_or(&mut []);
        let is_same = |it: &&mut Finding| it.number() != 0 && it.facts.signature() == signature;
        if let Some(earlier) = shelf
            .iter_mut()
            .find(is_same)
            .filter(|_| signature.is_some())
        {
            earlier.facts.repeats = earlier.facts.repeats.saturating_add(1);
            return Filed::Repeat;
        }
        match shelf.iter_mut().min_by_key(|it| it.number()) {
            Some(place) if place.number() == 0 || provoked => {
                self.made = self.made.saturating_add(1);
                self.draft.facts.headline.number = self.made;
                place.copy_from(&self.draft);
                Filed::New
            }
            _ => Filed::NoRoom,
        }
    }

    pub(super) fn end_wait(&mut self, number: u64, time: Ticks) {
        if let Some(finding) = self.kept.iter_mut().find(|it| it.number() == number) {
            finding.facts.ended = Some(time);
        }
    }
}

/// Sees each new finding, with no lock held.
pub(crate) trait FindingSink: Sync {
    fn announce(&self, _: &Symbols, _: &Headline) {}
}

#[repr(align(64))]
pub(crate) struct Findings {
    store: Lock<Store>,
    pub(crate) sink: &'static dyn FindingSink,
}

impl Findings {
    pub(crate) fn new(sink: &'static dyn FindingSink) -> Result<Self, NoMemory> {
        let store = Store {
            kept: Array::try_new(KERNEL_FINDINGS + USER_FINDINGS, |_| Finding::new())?,
            made: 0,
            refusals: 0,
            draft: Finding::new()?,
            worksheet: Worksheet::new()?,
        };
        let store = Lock::new(LockClass::Findings, store);
        Ok(Self { store, sink })
    }

    pub(super) fn lock(&self) -> Guard<'_, Store> {
        self.store.lock()
    }

    pub(crate) fn bytes(&self) -> usize {
        let store = self.lock();
        let lists = total([store.draft.holders.bytes(), store.draft.events.bytes()]);
        let lists = lists.saturating_mul(KERNEL_FINDINGS + USER_FINDINGS + 1);
        total([lists, store.kept.bytes(), store.worksheet.bytes()])
    }

    /// Copies the first finding whose number is above `number`, and returns its own.
    pub(crate) fn after(&self, number: u64, copy: &mut Finding) -> Option<u64> {
        let store = self.lock();
        let later = store.kept.iter().filter(|it| it.number() > number);
        copy.copy_from(later.min_by_key(|it| it.number())?);
        Some(copy.number())
    }

    /// How many findings have been made, and how many are kept.
    pub(crate) fn counts(&self) -> (u64, usize) {
        let store = self.lock();
        let kept = store.kept.iter().filter(|it| it.number() != 0);
        (store.made, kept.count())
    }

    /// How many destroys have been refused. It never falls, though the store forgets.
    pub(crate) fn refusals(&self) -> u64 {
        self.lock().refusals
    }
}
