// SPDX-License-Identifier: GPL-2.0

//! Works out which call sites hold an object's references.
//!
//! Pairing as it happens is fooled by a leak that slips between a healthy get and its put: the put
//! takes the leak, and the healthy site is left holding. The totals are not fooled, because the
//! healthy site's gets and puts still add up. So each put site is credited whole to the get site
//! that it usually releases, and the running guess is trusted only for what that leaves over.

use crate::{
    engine::{
        base::symbols::{
            Name,
            Site,
            SiteId,
            Symbols, //
        },
        ledger::{
            object::{
                Balance,
                Count,
                Object,
                Owner, //
            },
            tally::{
                Key,
                Role,
                Tally,
                SITES_MAX, //
            },
            Ledger, //
        }, //
    },
    os::platform::{
        Array,
        NoMemory,
        Ticks, //
    }, //
};
use core::cmp::Reverse;

/// What one site holds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Claim {
    pub(crate) site: SiteId,
    /// `None` where some gets or puts cannot be seen.
    pub(crate) count: Option<u64>,
    /// Its gets that no put accounts for.
    pub(crate) unpaired: u64,
    /// How many of those the running guess agrees on.
    pub(crate) agreed: u64,
    pub(crate) exact: bool,
    pub(crate) since: Ticks,
    pub(crate) gets: u64,
}

#[derive(Clone, Copy, Default)]
struct Row {
    tally: Tally,
    site: Site,
    left: i64,
    /// For a put, the get that it is credited to.
    partner: Key,
    /// It has been dealt with in the present pass.
    done: bool,
}

impl Row {
    fn held(&self) -> i64 {
        self.tally.held().into()
    }

    fn total(&self) -> i64 {
        self.tally.total as i64
    }

    fn is(&self, role: Role) -> bool {
        self.tally.key.is(role)
    }

    /// Some put site is credited to this get.
    fn is_credited(&self) -> bool {
        self.left < self.total()
    }

    /// The core, or a holder from before we looked: what a child's own reference looks like.
    fn acts_for_others(&self) -> bool {
        self.site.is(Site::CORE) || self.tally.key.site() == SiteId::NONE
    }
}

/// Whether more than a guess says that `put` releases `get`.
fn is_vouched(symbols: &Symbols, put: &Row, get: &Row) -> bool {
    put.site.function == get.site.function
        || symbols.hint(put.tally.key.site()) == get.tally.key.site()
}

/// A copy of one object's tallies, to be worked on with the object unlocked.
pub(crate) struct Worksheet {
    rows: Array<Row>,
    len: usize,
    balance: Balance,
    mixed: bool,
    /// A module whose claims come first.
    accused: Option<Name>,
    birth: SiteId,
    owner: Owner<u32>,
}

impl Worksheet {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        Ok(Self {
            rows: Array::new(SITES_MAX, Row::default)?,
            len: 0,
            balance: Balance::Partial,
            mixed: false,
            accused: None,
            birth: SiteId::NONE,
            owner: Owner::default(),
        })
    }

    fn rows(&self) -> &[Row] {
        self.rows.get(..self.len).unwrap_or(&[])
    }

    fn rows_mut(&mut self) -> &mut [Row] {
        self.rows.get_mut(..self.len).unwrap_or(&mut [])
    }

    /// Copies the tallies of a locked object, and returns what kind of count it has.
    pub(super) fn load(&mut self, ledger: &Ledger, object: &Object) -> Count {
        let copy = |(row, tally): (&mut Row, &Tally)| row.tally = *tally;
        self.len = self
            .rows
            .iter_mut()
            .zip(object.tallies.iter())
            .map(copy)
            .count();
        self.balance = ledger.balance(object);
        self.owner = object.owner;
        self.mixed = object.is(Object::MIXED);
        self.accused = None;
        self.birth = match object.is(Object::FOUND) {
            true => SiteId::NONE,
            false => object.site,
        };
        object.count
    }

    pub(super) fn accuse(&mut self, module: Option<Name>) {
        self.accused = module;
    }

    /// Settles what each site holds.
    pub(super) fn settle(&mut self, symbols: &Symbols) {
        for row in self.rows_mut() {
            row.site = symbols.site(row.tally.key.site());
            row.partner = row.tally.partner();
            row.left = if row.is(Role::Get) {
                row.total()
            } else {
                row.held()
            };
        }
        for index in 0..self.len {
            self.credit(index);
        }
        for exactly in [true, false] {
            for index in 0..self.len {
                self.recredit(index, symbols, exactly);
            }
        }
        if self.balance != Balance::Open {
            for index in 0..self.len {
                self.share_out(index);
            }
            let sum = |of: fn(&Row) -> i64| self.rows().iter().map(of).fold(0, i64::saturating_add);
            if sum(|row| row.left.max(0)) != sum(Row::held) {
                self.rows_mut()
                    .iter_mut()
                    .for_each(|it| it.left = it.held());
            }
            self.credit_owner(symbols);
        }
        self.rows_mut().iter_mut().for_each(|row| row.done = false);
    }

    fn row_of(&mut self, wanted: impl Fn(&Row) -> bool) -> Option<&mut Row> {
        self.rows_mut().iter_mut().find(|row| wanted(row))
    }

    /// Takes all the puts of one site off its usual partner.
    fn credit(&mut self, index: usize) -> Option<()> {
        let put = *self.rows().get(index).filter(|row| row.is(Role::Put))?;
        let get = self.row_of(|row| row.tally.key == put.partner && row.is(Role::Get))?;
        get.left = get.left.saturating_sub(put.total());
        Some(())
    }

    /// Moves a put site whose partner's totals do not add up to a get site that it settles
    /// `exactly`; or else, from a partner that has too many put sites, to one with room for it.
    ///
    /// Credit stays within a module and a tag, so this cannot make one of those look leaky.
    fn recredit(&mut self, index: usize, symbols: &Symbols, exactly: bool) -> Option<()> {
        let put = *self.rows().get(index).filter(|row| row.is(Role::Put))?;
        let old = *self.row_of(|row| row.tally.key == put.partner && row.is(Role::Get))?;
        let (puts, birth) = (put.total(), self.birth);
        let restored = old.left.saturating_add(puts);
        let crowded = old.left < 0 && restored < old.total();
        if old.left == 0 || !(exactly || crowded) || is_vouched(symbols, &put, &old) {
            return None;
        }
        let new = self
            .rows_mut()
            .iter_mut()
            .filter(|it| it.is(Role::Get) && it.tally.key != put.partner && it.left != 0)
            .filter(|it| (it.site.module, it.site.tag) == (old.site.module, old.site.tag))
            .filter(|it| it.tally.key.site() != birth)
            // A site that no put was ever paired with needs more than a coincidence.
            .filter(|it| it.held() < it.total() || (old.left > 0 && puts > 1))
            .filter(|it| match exactly {
                true => it.left == puts || it.total() == puts,
                false => it.left >= puts,
            })
            .min_by_key(|it| it.left.abs_diff(puts))?;
        new.left = new.left.saturating_sub(puts);
        self.rows_mut().get_mut(index)?.partner = new.tally.key;
        self.row_of(|row| row.tally.key == put.partner)?.left = restored;
        Some(())
    }

    /// A site credited with more puts than it had gets shares its put sites with others. Believes
    /// the running guess for those, best attested first, until the excess is explained.
    fn share_out(&mut self, index: usize) -> Option<()> {
        loop {
            let sharer = *self.rows().get(index).filter(|row| row.is(Role::Get))?;
            let short = sharer.left < 0;
            // It is known to be released, and by no put site of its own.
            let is_orphan = |row: &Row| row.tally.is_sure() && !row.is_credited();
            let other = self
                .rows_mut()
                .iter_mut()
                .filter(|row| row.is(Role::Get) && row.left > row.held())
                .filter(|row| row.site.tag == sharer.site.tag)
                .filter(|row| short || (is_orphan(row) && sharer.left < sharer.held()))
                .max_by_key(|row| {
                    let released = row.left.saturating_sub(row.held());
                    (is_orphan(row), !row.is_credited(), released)
                })?;
            let puts = other.left.saturating_sub(other.held());
            other.left = other.held();
            self.rows_mut().get_mut(index)?.left = sharer.left.saturating_add(puts);
        }
    }

    /// A put that ran once, apart from the get that it was paired with, is more likely the owner
    /// dropping the first reference than the only reference of that get being returned.
    fn credit_owner(&mut self, symbols: &Symbols) -> Option<()> {
        let birth = self.birth;
        let is_first = move |row: &Row| row.is(Role::Get) && row.tally.key.site() == birth;
        let first = *self.row_of(is_first).filter(|row| row.left > 0)?;
        let (_, get) = self
            .rows()
            .iter()
            .filter(|put| put.is(Role::Put) && put.total() == 1 && put.site.tag == first.site.tag)
            .filter_map(|put| {
                let get = self.rows().iter().find(|it| it.tally.key == put.partner)?;
                // A client that drops its own module's reference is not the owner of another's object.
                let is_foreign = birth == SiteId::NONE || put.site.module != first.site.module;
                let vouched = is_vouched(symbols, put, get)
                    || (is_foreign && put.site.module == get.site.module);
                let rival = get.is(Role::Get) && !is_first(get) && get.site.tag == first.site.tag;
                (rival && !vouched).then_some((put.tally.last, get.tally.key))
            })
            .max_by_key(|(time, _)| *time)?;
        self.row_of(is_first)?.left = first.left.saturating_sub(1);
        let get = self.row_of(|row| row.tally.key == get)?;
        get.left = get.left.saturating_add(1);
        Some(())
    }

    /// Leaves out the references that the core holds for children, which are named instead.
    /// Returns how many of them no site accounts for.
    pub(super) fn discount(&mut self, mut references: i64) -> i64 {
        for row in self.rows_mut().iter_mut().filter(|it| it.acts_for_others()) {
            let explained = references.min(row.left.max(0));
            row.left = row.left.saturating_sub(explained);
            references = references.saturating_sub(explained);
        }
        references
    }

    /// When a reference was last dropped at a site that does not tell whose it was.
    pub(super) fn last_anonymous_put(&self) -> Ticks {
        let puts = self.rows().iter().filter(|it| it.is(Role::Put));
        let puts = puts.filter(|it| it.site.is(Site::ANONYMOUS));
        puts.map(|it| it.tally.last).max().unwrap_or(0)
    }

    fn is_exact(&self, get: &Row) -> bool {
        if self.mixed {
            return false;
        }
        let peers = self.rows().iter().filter(|it| it.site.tag == get.site.tag);
        let alone = peers.clone().filter(|it| it.is(Role::Get)).count() == 1;
        let untouched = peers
            .clone()
            .all(|it| it.held() == it.total() || !it.is(Role::Get));
        let by_name = get.is(Role::TokenGet) || (get.site.tag != Name::NONE && alone);
        match self.balance {
            Balance::Exact => by_name || alone || untouched,
            Balance::Open => by_name,
            Balance::Partial => false,
        }
    }

    /// The likeliest culprit that has not been returned yet. `refs` is the true count. With
    /// `all_seen`, an open balance also yields the sites that look settled.
    pub(crate) fn next_claim(&mut self, refs: Option<i32>, all_seen: bool) -> Option<Claim> {
        let open = self.balance == Balance::Open;
        let (birth, owner, accused) = (self.birth, self.owner, self.accused);
        let row = self
            .rows_mut()
            .iter_mut()
            .filter(|row| row.tally.key.is_get() && !row.done)
            .filter(|row| row.left > 0 || (open && all_seen))
            .max_by_key(|row| {
                let plausible = row.left > 0 && refs.is_none_or(|refs| row.left <= refs.into());
                let never_released = row.left == row.total();
                let (weight, rarity) = match open {
                    true => (i64::from(never_released), Reverse(row.total())),
                    false => (row.left, Reverse(row.total())),
                };
                // Where puts are unseen, the owner's routine gets all look like leaks.
                let routine = open && owner == Owner::Module(row.site.module);
                let suspect = !row.acts_for_others() && row.tally.key.site() != birth && !routine;
                let (holds, age) = (row.held() > 0 || !open, Reverse(row.tally.since()));
                let is_accused = row.left > 0 && accused == Some(row.site.module);
                (is_accused, plausible, suspect, holds, weight, rarity, age)
            })?;
        row.done = true;
        let row = *row;
        let exact = self.is_exact(&row);
        let unpaired = row.left.max(0) as u64;
        Some(Claim {
            site: row.tally.key.site(),
            count: (exact || !open).then_some(unpaired),
            unpaired,
            agreed: unpaired.min(row.tally.held().into()),
            exact,
            since: row.tally.since(),
            gets: row.tally.total,
        })
    }

    /// The tallies, by their last event, newest first.
    pub(crate) fn events(&self) -> impl Iterator<Item = Tally> + '_ {
        let order = |(index, row): &(usize, &Row)| (row.tally.last, *index);
        let rows = self.rows().iter().enumerate();
        let newest = rows.clone().max_by_key(order);
        core::iter::successors(newest, move |last| {
            let older = rows.clone().filter(|it| order(it) < order(last));
            older.max_by_key(order)
        })
        .map(|(_, row)| row.tally)
        .filter(|tally| tally.key.site() != SiteId::NONE)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.rows.bytes()
    }
}
