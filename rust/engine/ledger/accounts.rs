// SPDX-License-Identifier: GPL-2.0

//! Counters for the stock stack, by device and owning module.
//!
//! An account is closed with its device, once its last object has gone. One whose module has
//! unloaded can still be read, until there are many such.

use super::{
    graph::Graph,
    object::{
        Object,
        Owner, //
    },
    Ledger, //
};
use crate::{
    engine::base::{
        drops::Reason,
        kinds::Category,
        mask::Mask,
        storage::{
            Link,
            MaskedArray,
            Table, //
        },
        symbols::Name,
        total, //
    },
    os::platform::{
        NoMemory,
        Os,
        Platform, //
    }, //
};
use core::sync::atomic::{
    AtomicBool,
    AtomicU32,
    AtomicU64,
    Ordering::Relaxed, //
};

pub(crate) const ACCOUNTS: u32 = 32768;

/// How many empty accounts of modules that have unloaded are kept.
const ORPHANS: usize = 64;

const BUCKETS: usize = 1024;

/// Where an account has the counts of each kind. It is out of range for a kind that is not counted.
#[expect(clippy::indexing_slicing, reason = "it is evaluated when compiling")]
const PLACES: [u8; Category::COUNT] = {
    let (mut places, mut kind, mut next) = ([u8::MAX; Category::COUNT], 0, 0);
    while kind < Category::COUNT {
        if Mask::VERBS.has(Category::ALL[kind]) {
            (places[kind], next) = (next, next + 1);
        }
        kind += 1;
    }
    places
};

#[derive(Default)]
pub(crate) struct ObjectCounts {
    created: AtomicU64,
    destroyed: AtomicU64,
    live: AtomicU32,
    peak: AtomicU32,
}

impl ObjectCounts {
    pub(crate) fn values(&self) -> [(&'static str, u64); 4] {
        [
            ("created", self.created.load(Relaxed)),
            ("destroyed", self.destroyed.load(Relaxed)),
            ("live", self.live.load(Relaxed).into()),
            ("peak", self.peak.load(Relaxed).into()),
        ]
    }

    #[inline(always)]
    fn arrive(&self, created: bool) {
        self.created.fetch_add(created.into(), Relaxed);
        let live = self.live.fetch_add(1, Relaxed).wrapping_add(1);
        if live > self.peak.load(Relaxed) {
            self.peak.fetch_max(live, Relaxed);
        }
    }

    #[inline(always)]
    fn leave(&self, destroyed: bool) {
        self.destroyed.fetch_add(destroyed.into(), Relaxed);
        self.live.fetch_sub(1, Relaxed);
    }

    fn reset(&self) {
        self.created.store(0, Relaxed);
        self.destroyed.store(0, Relaxed);
        self.peak.store(0, Relaxed);
    }

    pub(crate) fn is_used(&self) -> bool {
        self.peak.load(Relaxed) != 0
    }
}

/// It is opened and closed under the graph lock. Young objects are counted in and out without.
#[derive(Default)]
pub(crate) struct Account {
    /// Zero while it is closed.
    dev: Link,
    owner: Link,
    number: Link,
    /// The next account in its bucket, or the next free one.
    pub(super) next: Link,
    device_is_gone: AtomicBool,
    /// Its module has unloaded, or we have lost sight of its device.
    is_orphan: AtomicBool,
    by_kind: [ObjectCounts; Mask::VERBS.bits().count_ones() as usize],
}

impl Account {
    pub(crate) fn dev(&self) -> Name {
        Name(self.dev.get())
    }

    /// [`Name::NONE`] stands for all processes.
    pub(crate) fn owner(&self) -> Name {
        Name(self.owner.get())
    }

    #[inline(always)]
    pub(crate) fn counts(&self, category: Category) -> Option<&ObjectCounts> {
        let place = PLACES.get(category as usize)?;
        self.by_kind.get(usize::from(*place))
    }

    pub(super) fn number(&self) -> u16 {
        self.number.get() as u16
    }

    /// Whether objects of this device and holder can be counted in without the graph lock.
    ///
    /// Only an orphan is ever closed. An account becomes one when its device or its module has gone, and
    /// by then nothing is being born for it.
    #[inline(always)]
    pub(super) fn is_open_for(&self, dev: Name, holder: Name) -> bool {
        self.dev() == dev && self.owner() == holder && !self.is_orphan.load(Relaxed)
    }

    /// Counts an object in. It is not `created` if we have only found it. Returns the account's number.
    #[inline(always)]
    pub(super) fn enter(&self, category: Category, created: bool) -> u16 {
        if let Some(counts) = self.counts(category) {
            counts.arrive(created);
        }
        self.number()
    }

    fn is_empty(&self) -> bool {
        self.by_kind.iter().all(|it| it.live.load(Relaxed) == 0)
    }
}

/// Accounts are numbered from 1.
pub(crate) struct Accounts {
    pub(super) table: Table<Account>,
    /// All the accounts of a device are in one bucket.
    buckets: MaskedArray<Link>,
}

impl Accounts {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        Ok(Self {
            table: Table::new(ACCOUNTS)?,
            buckets: MaskedArray::new(BUCKETS)?,
        })
    }

    /// `None` if it is not open.
    pub(crate) fn get(&self, number: u16) -> Option<&Account> {
        let account = self.table.get(number.into());
        account.filter(|it| it.dev() != Name::NONE)
    }

    /// The open accounts that come after `number`. May sleep.
    pub(crate) fn after(&self, number: u16) -> impl Iterator<Item = (u16, &Account)> {
        (number.saturating_add(1)..=self.table.len() as u16).filter_map(|it| {
            Os::relax();
            Some((it, self.get(it)?))
        })
    }

    #[inline(always)]
    fn bucket(&self, dev: Name) -> &Link {
        self.buckets.at((dev.0 >> 1).into())
    }

    /// Without the graph lock, it can miss some.
    fn of_device(&self, dev: Name) -> impl Iterator<Item = (u16, &Account)> {
        let mut next = self.bucket(dev).get();
        let bucket = core::iter::from_fn(move || {
            let account = self.table.get(next)?;
            Some((
                core::mem::replace(&mut next, account.next.get()) as u16,
                account,
            ))
        });
        bucket.filter(move |(_, it)| it.dev() == dev)
    }

    /// `None` if it has to be opened, which takes the graph lock.
    pub(super) fn open_for(&self, dev: Name, holder: Name) -> Option<&Account> {
        let mut accounts = self.of_device(dev).map(|(_, account)| account);
        accounts.find(|account| account.is_open_for(dev, holder))
    }

    fn open(&self, graph: &mut Graph, dev: Name, owner: Name) -> Option<&Account> {
        let known = self.of_device(dev).find(|it| it.1.owner() == owner);
        let (_, account) = known.or_else(|| {
            let (number, account) = graph.accounts.take(&self.table)?;
            account.by_kind.iter().for_each(ObjectCounts::reset);
            account.device_is_gone.store(false, Relaxed);
            account.number.set(number);
            account.owner.set(owner.0);
            account.dev.set(dev.0);
            account.next.set(self.bucket(dev).get());
            self.bucket(dev).set(number);
            Some((number as u16, account))
        })?;
        account.is_orphan.store(false, Relaxed);
        Some(account)
    }

    pub(crate) fn bytes(&self) -> usize {
        total([self.table.bytes(), self.buckets.bytes()])
    }
}

/// Whose account an object is counted in, if it is counted. It is once it has a device. All processes share
/// an account.
#[inline(always)]
pub(super) fn holder<P>(category: Category, dev: Name, owner: Owner<P>) -> Option<Name> {
    (Mask::VERBS.has(category) && dev != Name::NONE).then_some(match owner {
        Owner::Module(name) => name,
        Owner::Process(_) => Name::NONE,
    })
}

impl Ledger {
    /// Counts a locked object in, unless it has been.
    pub(super) fn enter_account(&self, graph: &mut Graph, object: &mut Object) {
        let holder = holder(object.category, object.dev, object.owner());
        let Some(holder) = holder.filter(|_| object.account == 0) else {
            return;
        };
        match self.accounts.open(graph, object.dev, holder) {
            Some(account) => {
                object.account = account.enter(object.category, !object.is(Object::FOUND))
            }
            None => self
                .coverage
                .drops
                .count(Category::Counters, Reason::Accounts),
        }
    }

    /// Counts a young object out. Its account stays open, since a device's death settles the young.
    #[inline(always)]
    pub(super) fn leave_open_account(&self, object: &mut Object) {
        let account = self
            .accounts
            .table
            .get(core::mem::take(&mut object.account).into());
        if let Some(counts) = account.and_then(|account| account.counts(object.category)) {
            counts.leave(true);
        }
    }

    /// Counts a locked object out. If it was not `destroyed`, we have only lost sight of it.
    pub(super) fn leave_account(&self, graph: &mut Graph, object: &mut Object, destroyed: bool) {
        if object.category == Category::Device {
            for (number, account) in self.accounts.of_device(object.dev) {
                account.is_orphan.store(true, Relaxed);
                account.device_is_gone.store(destroyed, Relaxed);
                self.close_if(graph, number, |_| destroyed);
            }
        }
        let number = core::mem::take(&mut object.account);
        let account = self.accounts.get(number);
        if let Some(counts) = account.and_then(|it| it.counts(object.category)) {
            counts.leave(destroyed);
            self.close_if(graph, number, |it| it.device_is_gone.load(Relaxed));
        }
    }

    /// Closes an account if it is `unwanted` and has no object.
    fn close_if(&self, graph: &mut Graph, number: u16, unwanted: impl Fn(&Account) -> bool) {
        let accounts = &self.accounts;
        let Some(account) = accounts
            .get(number)
            .filter(|it| unwanted(it) && it.is_empty())
        else {
            return;
        };
        let mut link = accounts.bucket(account.dev());
        while let Some(other) = accounts.table.get(link.get()) {
            if link.get() == u32::from(number) {
                link.set(account.next.get());
                break;
            }
            link = &other.next;
        }
        account.dev.set(0);
        graph.accounts.give(number.into(), account);
        self.traffic.get().inspect(|it| it.release(number));
    }

    /// Closes the empty orphans, if there are many. May sleep.
    pub(crate) fn trim_accounts(&self) {
        let is_orphan = |it: &Account| it.is_orphan.load(Relaxed);
        let orphans = || {
            let all = self.accounts.after(0);
            all.filter(move |(_, it)| is_orphan(it) && it.is_empty())
        };
        if orphans().count() >= ORPHANS {
            orphans().for_each(|it| self.close_if(&mut self.graph.lock(), it.0, is_orphan));
        }
    }

    /// May sleep.
    pub(super) fn orphan_accounts(&self, module: Name) {
        self.trim_accounts();
        for (_, account) in self.accounts.after(0).filter(|it| it.1.owner() == module) {
            account.is_orphan.store(true, Relaxed);
        }
    }
}
