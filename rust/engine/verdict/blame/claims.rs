// SPDX-License-Identifier: GPL-2.0

//! Hands out the gets that the rules have left, likeliest culprit first, and says how sure each is.

use super::*;
use core::cmp::Reverse;

/// What one call path holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    pub(crate) site: SiteId,
    pub(crate) stack: StackId,
    /// The frame to blame: the first on the path that is not a helper of others too.
    pub(crate) keeper: SiteId,
    /// How many of its gets no put accounts for.
    pub(crate) unpaired: u64,
    /// The same, but `None` where gets or puts can be unseen, so that the true figure may differ.
    pub(crate) count: Option<u64>,
    /// How many of `unpaired` the running guess also has out at its site, by whichever path.
    pub(crate) agreed: u64,
    /// `unpaired`, less the most that connections among the object's children can hold.
    pub(crate) beyond_children: u64,
    /// Its site holds references for certain, even if it is unsure by which path.
    pub(crate) site_is_exact: bool,
    /// It is the reference that the object was born with.
    pub(crate) is_first: bool,
    /// It took a reference after the last put that could have been for anybody's.
    pub(crate) is_untouched: bool,
    pub(crate) basis: Basis,
    /// When it last had no reference out, according to the running guess.
    pub(crate) since: Ticks,
    /// How often it has run.
    pub(crate) gets: u64,
}

impl Worksheet {
    /// Whether no put can have been given to the wrong get. `is_same` says which rows count as `get` itself.
    fn is_exact(&self, get: &Row, is_same: impl Fn(&Row) -> bool) -> bool {
        let (rows, subject) = (self.rows().iter(), &self.subject);
        let mut class = rows.filter(|row| row.is_get() && row.class() == get.class());
        let is_alone = class.clone().all(is_same);
        let is_named = get.tally.key.is(Role::TokenGet) || (get.site.tag != Name::NONE && is_alone);
        // Without a token or a tag of its own, an unseen get could be meant just as well.
        let is_only = is_alone || class.all(|row| row.guessed() == row.tally.total);
        (is_named || (is_only && !subject.is_open)) && !subject.is_mixed && !subject.is_partial
    }

    /// False for what healthy objects have too: the core's references and the first one. Where puts
    /// can be unseen, the routine gets of the owner's module all look like leaks as well.
    fn is_suspect(&self, get: &Row) -> bool {
        let is_owners = self.subject.owner == Owner::Module(get.site.module);
        !(get.acts_for_others() || get.is_first || (is_owners && self.subject.is_open))
    }

    /// The order of the claims. The greatest comes first, and an earlier field outweighs the later ones.
    fn rank(&self, get: &Row) -> impl Ord {
        let (asked, site) = (&self.subject.question, get.tally.key.site());
        let is_accused = asked.leaver == Some(get.site.module) || asked.rising == Some(site);
        let is_possible = asked.refs.is_none_or(|refs| get.left as i64 <= refs.into());
        let weight = match self.subject.is_open {
            // A large figure may only mean many unseen puts. A get that was never undone says more.
            true => (get.guessed() > 0, u64::from(get.left == get.tally.total)),
            false => (true, get.left),
        };
        let rarity = Reverse((get.tally.total, get.tally.since()));
        let is_suspect = self.is_suspect(get);
        (is_accused, is_possible, is_suspect, weight, rarity)
    }

    fn basis(&self, get: &Row) -> Basis {
        match self.subject.lacks_puts {
            _ if self.is_exact(get, |row| row.group() == get.group()) => Basis::Exact,
            lacks_puts if get.left == 0 || (lacks_puts && !self.is_suspect(get)) => Basis::None,
            true => Basis::Rarity,
            false if get.is_proven && !self.subject.is_partial && !self.subject.is_mixed => {
                Basis::Totals
            }
            false => Basis::Order,
        }
    }

    fn claim(&self, get: &Row) -> Claim {
        let (rows, since) = (self.rows().iter(), get.tally.since());
        let paths = rows.clone().filter(|path| path.plain == get.plain);
        let listed = paths.clone().filter(|path| path.is_listed);
        let unclaimed = sum(paths, Row::guessed).saturating_sub(sum(listed, |path| path.left));
        let mut anonymous = rows.filter(|row| !row.is_get() && row.site.is(Site::ANONYMOUS));
        let site_is_exact = self.is_exact(get, |row| row.plain == get.plain);
        Claim {
            site: get.tally.key.site(),
            stack: get.site.stack,
            keeper: get.keeper,
            unpaired: get.left,
            count: (site_is_exact || !self.subject.is_open).then_some(get.left),
            agreed: unclaimed.min(get.left),
            beyond_children: get.left.saturating_sub(get.of_connections),
            site_is_exact,
            is_first: get.is_first,
            is_untouched: unclaimed > 0 && anonymous.all(|put| put.tally.last < since),
            basis: self.basis(get),
            since,
            gets: get.tally.total,
        }
    }

    /// The likeliest culprit that has not been handed out yet.
    pub(crate) fn next_claim(&mut self) -> Option<Claim> {
        let rows = self.rows().iter().enumerate();
        let holders = rows.filter(|(_, row)| row.holds() && !row.is_listed);
        let (index, get) = holders.max_by_key(|(_, get)| self.rank(get))?;
        let claim = self.claim(get);
        self.rows_mut().get_mut(index)?.is_listed = true;
        Some(claim)
    }

    /// The next site that seems to hold nothing, with all its paths as one. Such a site is worth
    /// listing only where gets can be unseen, because their puts may have cancelled its own gets.
    pub(crate) fn next_settled(&mut self) -> Option<Claim> {
        let gets = self.rows().iter().filter(|row| row.is_get());
        let paths = |plain| gets.clone().filter(move |path| path.plain == plain);
        let unlisted = gets.clone().filter(|get| !get.is_listed);
        let settled = unlisted.filter(|get| !paths(get.plain).any(Row::holds));
        let get = settled.max_by_key(|get| self.rank(get))?;
        let (plain, mut claim) = (get.plain, self.claim(get));
        (claim.site, claim.stack) = (plain.site(), StackId::NONE);
        claim.gets = sum(paths(plain), |path| path.tally.total);
        for row in self.rows_mut() {
            row.is_listed |= row.plain == plain;
        }
        self.subject.is_open.then_some(claim)
    }
}
