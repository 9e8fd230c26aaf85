// SPDX-License-Identifier: GPL-2.0

//! Works out which call paths hold an object's references.
//!
//! It takes two rounds of [`Credit`]. The first decides how much each site holds, with all its
//! paths added up, since larger totals are harder to fool. The second shares that among its paths.

use super::{
    credit::{
        is_lookup,
        Credit,
        Entry, //
    },
    Question, //
};
use crate::{
    engine::{
        base::{
            kinds::Category,
            symbols::{
                Path,
                Site,
                SiteId,
                StackId,
                Symbols, //
            },
            total, //
        },
        ledger::{
            edges::Children,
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

/// One tally, and what has been worked out for it.
#[derive(Clone, Copy, Default)]
pub(super) struct Row {
    pub(super) tally: Tally,
    pub(super) site: Site,
    /// Its key without its call path.
    pub(super) plain: Key,
    path: Path,
    /// For a put, the get whose path is nearest to its own, and the one it most likely releases.
    kin: Key,
    likeliest: Key,
    hint: Key,
    /// For a put, the plain get that it is credited to.
    partner: Key,
    /// How many gets are out: of its whole site, and then of its own.
    site_left: i64,
    pub(super) left: i64,
    pub(super) beyond_children: i64,
    /// Its share of what the running guess, too, has out at its site.
    pub(super) agreed: i64,
    pub(super) is_guessed: bool,
    /// Its function is known to take references for its callers.
    is_helper: bool,
    pub(super) keeper: SiteId,
    /// It has been dealt with in the present pass.
    pub(super) done: bool,
}

impl Row {
    pub(super) fn held(&self) -> i64 {
        self.tally.held().into()
    }

    pub(super) fn total(&self) -> i64 {
        self.tally.total as i64
    }

    pub(super) fn is(&self, role: Role) -> bool {
        self.tally.key.is(role)
    }

    /// The core, or a holder from before we looked: what a child's own reference looks like.
    pub(super) fn acts_for_others(&self) -> bool {
        self.site.is(Site::CORE) || self.tally.key.site() == SiteId::NONE
    }

    fn entry(&self) -> Entry {
        Entry {
            key: self.tally.key,
            module: self.site.module,
            function: self.site.stem,
            tag: self.site.tag,
            total: self.total(),
            last: self.tally.last,
            held: self.held(),
            is_sure: self.tally.is_sure(),
            partner: self.likeliest,
            kin: self.kin,
            hint: self.hint,
            ..Entry::default()
        }
    }
}

/// The get whose path is nearer to the put's than any other, if there is one. Among copies of
/// one path, as in an unrolled loop, it is the one that the put has been paired with.
fn next_of_kin<'a>(rows: &'a [Row], put: &Row) -> Option<&'a Row> {
    let gets = rows.iter().filter(|it| it.is(Role::Get));
    let kinship = |get: &Row| put.path.kinship(&get.path);
    let kin = gets.clone().max_by_key(|it| {
        let gap = it.total().abs_diff(put.total());
        let is_partner = it.tally.key == put.tally.partner();
        (kinship(it), is_partner, Reverse(gap))
    })?;
    let most = kinship(kin);
    let has_rival = gets
        .clone()
        .any(|it| kinship(it) == most && it.path != kin.path);
    (most > 0 && !has_rival).then_some(kin)
}

/// A put's `kin` and `likeliest`. The two differ from its partner where a worker's put has kept
/// taking that get first, which leaves this put with the worker's.
fn match_put(rows: &[Row], put: &Row) -> (Key, Key) {
    let partner = put.tally.partner();
    let Some(kin) = next_of_kin(rows, put) else {
        return (Key::NONE, partner);
    };
    let class = |it: &Row| (it.site.module, it.site.tag);
    let is_peer = |it: &Row| it.tally.key == partner && it.is(Role::Get) && class(it) == class(kin);
    let fits = kin.total() >= put.total() && rows.iter().any(is_peer);
    (kin.tally.key, if fits { kin.tally.key } else { partner })
}

/// Fills the start of `room` with `entries`, and returns that part.
fn fill(room: &mut [Entry], entries: impl Iterator<Item = Entry>) -> &mut [Entry] {
    let copies = room.iter_mut().zip(entries);
    let len = copies.map(|(to, from)| *to = from).count();
    room.get_mut(..len).unwrap_or(&mut [])
}

/// A copy of one object's tallies, to be worked on with the object unlocked.
pub(crate) struct Worksheet {
    rows: Array<Row>,
    len: usize,
    entries: Array<Entry>,
    pub(super) balance: Balance,
    pub(super) mixed: bool,
    /// Its puts are all inline code.
    pub(super) lacks_puts: bool,
    pub(super) birth: SiteId,
    birth_stack: StackId,
    pub(super) owner: Owner<u32>,
    count: Count,
    pub(super) question: Question,
}

impl Worksheet {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        Ok(Self {
            rows: Array::new(SITES_MAX, Row::default)?,
            len: 0,
            entries: Array::new(SITES_MAX, Entry::default)?,
            balance: Balance::Partial,
            mixed: false,
            lacks_puts: false,
            birth: SiteId::NONE,
            birth_stack: StackId::NONE,
            owner: Owner::default(),
            count: Count::Uses,
            question: Question::default(),
        })
    }

    pub(super) fn rows(&self) -> &[Row] {
        self.rows.get(..self.len).unwrap_or(&[])
    }

    pub(super) fn rows_mut(&mut self) -> &mut [Row] {
        self.rows.get_mut(..self.len).unwrap_or(&mut [])
    }

    /// Copies the tallies of a locked object.
    pub(crate) fn load(&mut self, ledger: &Ledger, object: &Object) {
        let copies = self.rows.iter_mut().zip(object.tallies.iter());
        self.len = copies.map(|(row, tally)| row.tally = *tally).count();
        self.balance = ledger.balance(object);
        self.owner = object.owner();
        self.mixed = object.is(Object::MIXED);
        self.lacks_puts = object.category == Category::Netdev;
        self.count = object.count;
        (self.birth, self.birth_stack) = match object.is(Object::FOUND) {
            true => (SiteId::NONE, StackId::NONE),
            false => (object.site, object.stack),
        };
        self.look_up(&ledger.symbols);
    }

    /// Looks up the sites of the tallies that have been loaded.
    fn look_up(&mut self, symbols: &Symbols) {
        let (birth, birth_stack) = (self.birth, self.birth_stack);
        for row in self.rows_mut() {
            let (tally, id) = (row.tally, row.tally.key.site());
            *row = Row {
                tally,
                site: symbols.site(id),
                plain: tally.key.at(symbols.plain(id)),
                keeper: symbols.plain(id),
                ..Row::default()
            };
            if id == birth {
                row.site.stack = birth_stack;
            }
        }
    }

    /// Works out what each call path holds. Returns how many references the object's children hold
    /// that no path of the core accounts for. `children` is called only if the answer matters.
    #[inline(never)]
    pub(in super::super) fn blame(
        &mut self,
        symbols: &Symbols,
        children: &dyn Fn() -> Children,
        question: Question,
    ) -> i64 {
        self.question = question;
        self.match_puts(symbols);
        self.settle_sites(symbols, question.is_ending);
        for index in 0..self.len {
            let unsettled = |it: &&Row| it.site_left > 0 && !it.done;
            if let Some(row) = self.rows().get(index).filter(unsettled) {
                self.settle_paths(row.plain, row.site_left);
            }
        }
        for row in self.rows_mut() {
            row.done = false;
            if row.left > 0 {
                row.keeper = symbols.keeper(row.tally.key.site(), row.site.stack, row.is_helper);
            }
        }
        self.discount(
            (self.count == Count::Probed)
                .then(children)
                .unwrap_or_default(),
        )
    }

    fn match_puts(&mut self, symbols: &Symbols) {
        for row in self.rows_mut() {
            let site = row.tally.key.site();
            row.path = symbols.path(site, row.site.stack);
            row.hint = Key::new(symbols.hint(site), Role::Get);
        }
        for index in 0..self.len {
            let put = self.rows().get(index).filter(|it| it.is(Role::Put));
            let gets = put.map(|it| match_put(self.rows(), it));
            if let Some((row, gets)) = self.rows.get_mut(index).zip(gets) {
                (row.kin, row.likeliest) = gets;
            }
        }
    }

    fn settle_sites(&mut self, symbols: &Symbols, is_ending: bool) {
        let rows = self.rows.get_mut(..self.len).unwrap_or(&mut []);
        let entries = rows.iter().filter_map(|row| {
            let (mut entry, mut paths) =
                (row.entry(), rows.iter().filter(|it| it.plain == row.plain));
            if row.is(Role::Put) {
                // Where all puts are in one helper, only its path tells the owner's from the rest.
                entry.is_single = entry.total == 1 && (is_ending || paths.count() == 1);
                for get in [&mut entry.partner, &mut entry.kin, &mut entry.hint] {
                    *get = get.at(symbols.plain(get.site()));
                }
                return Some(entry);
            }
            paths.next().filter(|it| it.tally.key == row.tally.key)?;
            for other in paths {
                entry.total = entry.total.saturating_add(other.total());
                entry.held = entry.held.saturating_add(other.held());
                entry.is_sure |= other.tally.is_sure();
            }
            Some(Entry {
                key: row.plain,
                ..entry
            })
        });
        let entries = fill(&mut self.entries, entries);
        let mut credit = Credit {
            entries,
            birth: self.birth,
        };
        credit.by_totals();
        if self.balance != Balance::Open {
            credit.by_order(None);
            credit.credit_owner();
        }

        let first = Key::new(self.birth, Role::Get);
        let first = entries.iter().find(|it| it.key == first);
        let is_found = |first: &&Entry| {
            entries
                .iter()
                .any(|it| it.is_get() && it.key != first.key && is_lookup(first, it))
        };
        let lookup = first.filter(is_found).map(|it| it.function);
        for row in rows {
            let key = if row.is(Role::Put) {
                row.tally.key
            } else {
                row.plain
            };
            if let Some(entry) = entries.iter().find(|it| it.key == key) {
                (row.site_left, row.partner) = (entry.left, entry.partner);
                (row.is_guessed, row.is_helper) =
                    (entry.is_guessed, lookup == Some(entry.function));
            }
        }
    }

    /// Shares the references that the site `plain` has `left` among its paths.
    fn settle_paths(&mut self, plain: Key, mut left: i64) {
        let rows = self.rows.get_mut(..self.len).unwrap_or(&mut []);
        let is_its = |it: &&Row| it.plain == plain || (it.is(Role::Put) && it.partner == plain);
        let entries = fill(
            &mut self.entries,
            rows.iter().filter(is_its).map(Row::entry),
        );
        let mut credit = Credit {
            entries,
            birth: self.birth,
        };
        credit.by_totals();
        credit.by_order(Some(left));

        let mut agreed = entries
            .iter()
            .fold(0i64, |sum, it| sum.saturating_add(it.held));
        let has_choice = entries.iter().filter(|it| it.is_get()).count() > 1;
        // The first round may have moved puts to or from this site, and then the two disagree.
        let shares: [fn(&Entry) -> i64; 3] = [|it| it.left, |it| it.held, |it| it.total];
        for (round, share) in shares.into_iter().enumerate() {
            for entry in entries.iter().filter(|it| it.is_get()) {
                let Some(row) = rows.iter_mut().find(|it| it.tally.key == entry.key) else {
                    continue;
                };
                let more = share(entry).saturating_sub(row.left).min(left).max(0);
                row.left = row.left.saturating_add(more);
                row.agreed = row.agreed.saturating_add(more.min(agreed));
                row.is_guessed |= has_choice && more > 0 && (round > 0 || entry.is_guessed);
                row.done = true;
                (left, agreed) = (
                    left.saturating_sub(more),
                    agreed.saturating_sub(more).max(0),
                );
            }
        }
    }

    /// Leaves out the references that the core holds for children, which are named instead.
    /// Returns how many of them no site accounts for.
    fn discount(&mut self, children: Children) -> i64 {
        let mut references = children.references;
        // A connection holds its GID entry up to twice more than its CM id does.
        let mut slack =
            i64::from(children.count).saturating_mul(if children.has_cm_id { 2 } else { 0 });
        for row in self.rows_mut() {
            let mut doubtful = 0;
            if row.acts_for_others() {
                let explained = references.min(row.left);
                row.left = row.left.saturating_sub(explained);
                references = references.saturating_sub(explained);
                doubtful = slack.min(row.left);
                slack = slack.saturating_sub(doubtful);
            }
            row.beyond_children = row.left.saturating_sub(doubtful);
        }
        references
    }

    /// When a reference was last dropped at a site that does not tell whose it was.
    pub(super) fn last_anonymous_put(&self) -> Ticks {
        let puts = self.rows().iter().filter(|it| it.is(Role::Put));
        let puts = puts.filter(|it| it.site.is(Site::ANONYMOUS));
        puts.map(|it| it.tally.last).max().unwrap_or(0)
    }

    /// The last event at each site, with the total of all its paths. The newest is first.
    pub(crate) fn events(&self) -> impl Iterator<Item = Tally> + '_ {
        let order = |(index, row): &(usize, &Row)| (row.tally.last, *index);
        let rows = self.rows().iter().enumerate();
        let (newest, all) = (rows.clone().max_by_key(order), rows.clone());
        core::iter::successors(newest, move |last| {
            let older = rows.clone().filter(|it| order(it) < order(last));
            older.max_by_key(order)
        })
        .filter(|(_, row)| row.plain.site() != SiteId::NONE)
        .filter_map(move |(index, row)| {
            let paths = all.clone().filter(|(_, it)| it.plain == row.plain);
            paths.clone().max_by_key(order).filter(|it| it.0 == index)?;
            let mut tally = row.tally;
            tally.total = paths.fold(0, |sum, (_, it)| sum.wrapping_add(it.tally.total));
            Some(tally)
        })
    }

    pub(crate) fn bytes(&self) -> usize {
        total([self.rows.bytes(), self.entries.bytes()])
    }
}
