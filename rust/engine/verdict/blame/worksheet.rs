// SPDX-License-Identifier: GPL-2.0

//! The space in which blame is worked out: a copy of one object's tallies, with a row for each.

use super::*;

/// The gets or the puts of one call path.
#[derive(Clone, Copy, Default)]
pub(super) struct Row {
    pub(super) tally: Tally,
    /// The tally's total, its references that the running guess has out, and a put's usual partner. The
    /// rules go by these, since they also cover the rows that have been joined to this one.
    pub(super) runs: u64,
    pub(super) out: u64,
    pub(super) partner: Key,
    /// The row that this one has been joined to.
    pub(super) leader: Option<Key>,
    /// Its key without the callers, which all the paths to one site have in common.
    pub(super) plain: Key,
    /// Its place among the sorted rows. From the highest bits down: its tag, whether it is a get with a
    /// token, whether it is a put, and 64 bits for the time of its last event.
    order: u128,
    pub(super) site: Site,
    pub(super) path: Path,
    /// It is the get of the reference that the object was born with.
    pub(super) is_first: bool,
    /// It is on a tracked count.
    pub(super) is_tracked: bool,
    /// For a put on a tracked count: whether it is one that ends good lives, if that is known.
    pub(super) closes_lives: Option<bool>,
    /// How many of its innermost functions are helpers, because another path has come through them from
    /// another caller. It is 1 for `take ← probe` if there is also `take ← open`.
    pub(super) helpers: usize,
    /// For a put, the one get whose call path is nearest to its own, if there is such a get.
    pub(super) nearest: Key,
    /// How many of its gets or puts have not been cancelled.
    pub(super) left: u64,
    /// Its `left` and `out`, while it is hidden from the rules.
    pub(super) hidden: (u64, u64),
    /// Its module has been settled by itself.
    pub(super) is_settled: bool,
    /// Some of its gets are left whichever partners the puts of other functions had.
    pub(super) is_proven: bool,
    /// How many of the gets that are left may belong to connections among the object's children.
    pub(super) of_connections: u64,
    /// For a get that has some left, the frame of its call path that is to blame.
    pub(super) keeper: SiteId,
    /// Its claim has been handed out.
    pub(super) is_listed: bool,
}

impl Row {
    pub(super) fn is_get(&self) -> bool {
        self.tally.key.is_get()
    }

    /// Rows of one class can cancel each other. The gets that have tokens are in classes with no puts.
    pub(super) fn class(&self) -> u128 {
        self.order >> 65
    }

    /// How many references this get has out according to the running guess.
    pub(super) fn guessed(&self) -> u64 {
        self.tally.held().into()
    }

    /// It is the same for all the rows that have been joined together.
    pub(super) fn group(&self) -> Key {
        self.leader.unwrap_or(self.tally.key)
    }

    pub(super) fn holds(&self) -> bool {
        self.is_get() && self.left > 0
    }

    /// The core, or a holder from before the recording. A child's reference is taken by one of these.
    pub(super) fn acts_for_others(&self) -> bool {
        self.site.is(Site::CORE) || self.tally.key.site() == SiteId::NONE
    }
}

pub(super) fn sum<'a>(rows: impl IntoIterator<Item = &'a Row>, of: fn(&Row) -> u64) -> u64 {
    rows.into_iter().map(of).fold(0, u64::saturating_add)
}

/// What blame needs to know of the object beside its tallies.
#[derive(Clone, Copy, Default)]
pub(super) struct Subject {
    /// Some of its gets or puts are inline code, which no probe sees.
    pub(super) is_open: bool,
    /// Some gets or puts were missed, because they came before the recording or in a gap.
    pub(super) is_partial: bool,
    /// None of its puts can be seen, as with a netdev.
    pub(super) lacks_puts: bool,
    /// A put has had to undo a get that has another tag or a token, so tags and tokens prove nothing.
    pub(super) is_mixed: bool,
    /// The gets that the core makes for its children are among its tallies.
    pub(super) counts_children: bool,
    pub(super) is_tracked: bool,
    pub(super) owner: Owner<u32>,
    pub(super) question: Question,
    /// Where it was made, unless that was before the recording.
    birth: (SiteId, StackId),
}

/// It is allocated once, and used for one object after another.
pub(crate) struct Worksheet {
    room: Array<Row>,
    len: usize,
    pub(super) subject: Subject,
}

impl Worksheet {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        Ok(Self {
            room: Array::new(SITES_MAX, Row::default)?,
            len: 0,
            subject: Subject::default(),
        })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.room.bytes()
    }

    pub(super) fn rows(&self) -> &[Row] {
        self.room.get(..self.len).unwrap_or(&[])
    }

    pub(super) fn rows_mut(&mut self) -> &mut [Row] {
        self.room.get_mut(..self.len).unwrap_or(&mut [])
    }

    /// Copies the tallies of a locked object.
    pub(crate) fn load(&mut self, ledger: &Ledger, object: &Object) {
        let copies = self.room.iter_mut().zip(object.tallies.iter());
        let copies = copies.map(|(row, &tally)| {
            *row = Row::default();
            (row.tally, row.plain) = (tally, tally.key.at(ledger.symbols.plain(tally.key.site())));
        });
        self.len = copies.count();
        let birth = (!object.is(Object::FOUND)).then_some((object.site, object.stack));
        let balance = ledger.balance(object);
        self.subject = Subject {
            is_open: balance == Balance::Open,
            is_partial: balance == Balance::Partial,
            lacks_puts: object.category.is(Trait::PutsUnseen),
            is_mixed: object.is(Object::MIXED),
            counts_children: object.count == Count::Probed,
            is_tracked: object.count == Count::Tracked,
            owner: object.owner(),
            question: Question::default(),
            birth: birth.unwrap_or_default(),
        };
    }

    /// Looks up each row's site and call path. Then it sorts the rows by class, with the gets before the
    /// puts, and the oldest first. Last, it applies the rule "same entry".
    #[inline(never)]
    pub(super) fn prepare(&mut self, symbols: &Symbols) -> &mut [Row] {
        let (subject, (birth, birth_stack)) = (self.subject, self.subject.birth);
        for row in self.rows_mut() {
            let site = row.tally.key.site();
            row.site = symbols.site(site);
            if site == birth && row.is_get() {
                (row.is_first, row.site.stack) = (true, birth_stack);
            }
            if subject.is_tracked {
                // On a count of its own, the core acts for itself.
                row.site.flags &= !Site::CORE;
                row.closes_lives = symbols.closes_lives(site);
                row.is_tracked = true;
            }
            row.path = symbols.path(site, row.site.stack);
            let has_token = row.tally.key.is(Role::TokenGet);
            let class = u128::from(row.site.tag.0) << 1 | u128::from(has_token);
            row.order = class << 65 | u128::from(!row.is_get()) << 64 | u128::from(row.tally.last);
            (row.runs, row.left) = (row.tally.total, row.tally.unsettled());
            (row.out, row.partner) = (row.guessed(), row.tally.partner());
        }
        // The sort of `core` can panic. This one meets each pair of rows once, so it finds the helpers too.
        let mut rest = self.rows_mut();
        while let Some((row, later)) = rest.split_first_mut() {
            let least = later.iter_mut().min_by_key(|other| other.order);
            if let Some(least) = least.filter(|least| least.order < row.order) {
                core::mem::swap(row, least);
            }
            for other in later.iter_mut().filter(|other| other.plain == row.plain) {
                let shared = row.path.shared(&other.path);
                (row.helpers, other.helpers) = (row.helpers.max(shared), other.helpers.max(shared));
            }
            rest = later;
        }
        same_entry::join(self.rows_mut(), symbols);
        self.rows_mut()
    }

    /// The last event at each site, with the total of all the site's paths. The newest is first.
    pub(crate) fn events(&self) -> impl Iterator<Item = Tally> + '_ {
        let (rows, order) = (self.rows(), |row: &&Row| (row.tally.last, row.tally.key));
        let older = move |later| rows.iter().filter(move |row| order(row) < later);
        let before = move |later: &&Row| older(order(later)).max_by_key(order);
        let newest_first = core::iter::successors(rows.iter().max_by_key(order), before);
        newest_first.filter_map(move |row| {
            let paths = rows.iter().filter(|path| path.plain == row.plain);
            let is_newest = paths.clone().all(|path| order(&path) <= order(&row));
            let mut tally = (is_newest && row.plain.site() != SiteId::NONE).then_some(row.tally)?;
            tally.total = sum(paths, |path| path.tally.total);
            Some(tally)
        })
    }
}
