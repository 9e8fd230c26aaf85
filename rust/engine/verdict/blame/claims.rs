// SPDX-License-Identifier: GPL-2.0

//! Lists the call paths that hold an object, likeliest culprit first.

use super::{
    super::finding::Basis,
    worksheet::{
        Row,
        Worksheet, //
    }, //
};
use crate::{
    engine::{
        base::symbols::{
            Name,
            SiteId,
            StackId, //
        },
        ledger::{
            object::{
                Balance,
                Owner, //
            },
            tally::Role, //
        }, //
    },
    os::platform::Ticks, //
};
use core::cmp::Reverse;

/// What one call path holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    pub(crate) site: SiteId,
    pub(crate) stack: StackId,
    /// The frame at which it leaves the balanced paths.
    pub(crate) keeper: SiteId,
    /// `None` where some gets or puts cannot be seen.
    pub(crate) count: Option<u64>,
    /// Its gets that no put accounts for.
    pub(crate) unpaired: u64,
    /// How many of those the running guess agrees on.
    pub(crate) agreed: u64,
    /// There is no doubt of what its site holds, by one path or another.
    pub(crate) site_is_exact: bool,
    /// `unpaired`, less the most that the connections among the object's children can hold.
    pub(crate) beyond_children: u64,
    /// It is the reference that the object was born with.
    pub(crate) is_first: bool,
    /// It took a reference after the last put that could have been anybody's.
    pub(crate) is_untouched: bool,
    pub(crate) basis: Basis,
    pub(crate) since: Ticks,
    pub(crate) gets: u64,
}

impl Worksheet {
    /// Whether no other row could be meant. `is_same` says which rows count as this one.
    fn is_exact(&self, get: &Row, is_same: impl Fn(&Row) -> bool) -> bool {
        let gets = self.rows().iter().filter(|it| it.is(Role::Get));
        let mut peers = gets.filter(|it| it.site.tag == get.site.tag);
        let alone = peers.clone().all(is_same);
        let untouched = peers.all(|it| it.held() == it.total());
        let by_name = get.is(Role::TokenGet) || (get.site.tag != Name::NONE && alone);
        match self.balance {
            _ if self.mixed => false,
            Balance::Exact => by_name || alone || untouched,
            Balance::Open => by_name,
            Balance::Partial => false,
        }
    }

    /// The core, the owner and the first reference are there in healthy objects too.
    fn is_suspect(&self, row: &Row) -> bool {
        // Where puts are unseen, the owner's routine gets all look like leaks.
        let routine = self.balance == Balance::Open && self.owner == Owner::Module(row.site.module);
        !row.acts_for_others() && row.tally.key.site() != self.birth && !routine
    }

    /// Greater is likelier. `refs` is the true count.
    fn rank(&self, row: &Row, refs: Option<i32>) -> impl Ord {
        let open = self.balance == Balance::Open;
        let (module, path) = (self.question.leaver, self.question.rising);
        let is_accused = module == Some(row.site.module) || path == Some(row.tally.key.site());
        let plausible = refs.is_none_or(|refs| row.left <= refs.into());
        let holds = row.held() > 0 || !open;
        let weight = match open {
            true => i64::from(row.left == row.total()),
            false => row.left,
        };
        let (rarity, age) = (Reverse(row.total()), Reverse(row.tally.since()));
        (
            is_accused,
            plausible,
            self.is_suspect(row),
            holds,
            weight,
            rarity,
            age,
        )
    }

    fn claim(&self, row: &Row) -> Claim {
        let site_is_exact = self.is_exact(row, |it| it.plain == row.plain);
        let basis = match row.is_guessed {
            _ if self.is_exact(row, |it| it.tally.key == row.tally.key) => Basis::Exact,
            _ if row.left == 0 || (self.lacks_puts && !self.is_suspect(row)) => Basis::None,
            _ if self.lacks_puts => Basis::Rarity,
            true => Basis::Order,
            false => Basis::Totals,
        };
        Claim {
            site: row.tally.key.site(),
            stack: row.site.stack,
            keeper: row.keeper,
            count: (site_is_exact || self.balance != Balance::Open).then_some(row.left as u64),
            unpaired: row.left as u64,
            agreed: row.left.min(row.agreed) as u64,
            site_is_exact,
            beyond_children: row.beyond_children as u64,
            is_first: row.tally.key.site() == self.birth,
            is_untouched: row.agreed > 0 && row.tally.since() > self.last_anonymous_put(),
            basis,
            since: row.tally.since(),
            gets: row.tally.total,
        }
    }

    /// The likeliest culprit that has not been returned yet.
    pub(crate) fn next_claim(&mut self) -> Option<Claim> {
        let rows = self.rows().iter().enumerate();
        let rows = rows.filter(|(_, it)| it.left > 0 && !it.done);
        let (index, row) = rows.max_by_key(|(_, it)| self.rank(it, self.question.refs))?;
        let claim = self.claim(row);
        self.rows_mut().get_mut(index)?.done = true;
        Some(claim)
    }

    /// The same for the sites that look settled, where an open balance leaves room for doubt.
    pub(crate) fn next_settled(&mut self) -> Option<Claim> {
        let rows = self.rows().iter().filter(|_| self.balance == Balance::Open);
        let holds = |row: &Row| {
            self.rows()
                .iter()
                .any(|it| it.plain == row.plain && it.left > 0)
        };
        let rows = rows.filter(|it| it.tally.key.is_get() && !it.done && !holds(it));
        let row = rows.max_by_key(|it| self.rank(it, None))?;
        let (plain, mut claim) = (row.plain, self.claim(row));
        (claim.site, claim.stack, claim.gets) = (plain.site(), StackId::NONE, 0);
        for path in self.rows_mut().iter_mut().filter(|it| it.plain == plain) {
            (path.done, claim.gets) = (true, claim.gets.wrapping_add(path.tally.total));
        }
        Some(claim)
    }
}
