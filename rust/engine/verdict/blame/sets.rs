// SPDX-License-Identifier: GPL-2.0

//! Searches for sets of call paths whose gets and puts add up.

use super::*;

/// So many paths are searched at once. Each one more doubles the time, and 10 make 1,023 sets.
pub(super) const MEMBERS_MAX: usize = 10;

/// The paths that are searched.
type Members<'a> = [Option<&'a mut Row>; MEMBERS_MAX];

/// The members of a set. Bit `n` of `set` stands for member `n`.
fn rows_in<'a>(members: &'a Members<'_>, set: u32) -> impl Iterator<Item = &'a Row> + Clone {
    let bits = core::iter::successors(Some(set), |rest| Some(rest & rest.wrapping_sub(1)));
    bits.map_while(|rest| members.get(rest.trailing_zeros() as usize)?.as_deref())
}

/// The score of a set that adds up: how likely it is to do so only by chance. The lowest is believed.
/// `None` if the set is not believed at all.
///
/// The weights were chosen on the generated programs that Documentation/blame.rst describes.
fn score(members: &Members<'_>, set: u32) -> Option<u32> {
    let rows = rows_in(members, set);
    // The puts come last, and the latest is the very last.
    let (first, last_put) = (rows.clone().next()?, rows.clone().last()?);
    // The first reference would complete any set that is one get short.
    if set.count_ones() > 2 && rows.clone().any(|row| row.is_first) {
        return None;
    }
    let has_partner = |put: &Row| rows.clone().any(|get| is_usual(put, get));
    let mut points = 0u32;
    let mut add = |weight, when| points = points.saturating_add(if when { weight } else { 0 });
    for row in rows.clone() {
        // There are more large sets than small ones, so more of them add up by chance.
        add(1, true);
        // One put often serves all the callers of one get, and seldom several gets.
        add(2, row.is_get() && row.plain != first.plain);
        // References seldom pass from one module to another.
        add(4, row.site.module != last_put.site.module);
        // A put's usual partner is more often right than wrong.
        add(2, !row.is_get() && !has_partner(row));
        // A put cannot undo a later get.
        add(6, row.tally.last > last_put.tally.last);
        // A function that drops most of its own references seldom hands the rest on.
        add(8, row.is_get() && row.left <= row.runs / 2);
        // A tracked count has a short life, and its small totals say less than the order of its events.
        add(3, row.is_tracked && row.out > 0);
    }
    // The set would take a get away from another put, whose usual partner it is.
    rows_in(members, !set).for_each(|row| add(2, !row.is_get() && has_partner(row)));
    Some(points)
}

/// The lowest score among the sets that add up, whether that set has an extra put, and the set.
fn best_set(members: &Members<'_>, allows_extra: bool) -> Option<(u32, bool, u32)> {
    let signed = |row: &Row| (row.left as i64).wrapping_mul(if row.is_get() { 1 } else { -1 });
    let rows = members.each_ref().map(Option::as_deref);
    let mut changes = rows.map(|row| row.map_or(0, signed));
    let (mut sum, mut best) = (0i64, None);
    // In the order of a Gray code, each set differs from the one before by a single member.
    for step in 1..1u32.wrapping_shl(members.iter().flatten().count() as u32) {
        let change = changes.get_mut(step.trailing_zeros() as usize)?;
        (sum, *change) = (sum.wrapping_add(*change), change.wrapping_neg());
        if sum == 0 || (sum == -1 && allows_extra) {
            let (set, has_extra) = (step ^ step >> 1, sum != 0);
            let found = score(members, set).map(|score| (score, has_extra, set));
            best = best.into_iter().chain(found).min();
        }
    }
    best
}

impl Class<'_> {
    /// The gets and then the puts that are not cancelled yet.
    pub(super) fn left(&mut self) -> impl Iterator<Item = &mut Row> {
        self.rows().filter(|row| row.left > 0)
    }

    /// Whether there are too many of those to search.
    pub(super) fn is_crowd(&mut self) -> bool {
        self.left().nth(MEMBERS_MAX).is_some()
    }

    /// Rule "balanced set": paths whose gets and puts add up exactly have cancelled each other.
    ///
    /// `send` has run 300 times and `receive` 200 times. `complete` has run 460 times and `cancel` 40
    /// times. None of the four holds anything, whichever put undid which get.
    ///
    /// The likeliest set goes first, and the search is repeated on the rest. With `allows_extra`, it ends
    /// at a set that has one put too many, and returns that set's latest put.
    #[inline(never)]
    pub(super) fn balanced_sets(&mut self, allows_extra: bool) -> Option<Row> {
        // The limit keeps the time short, however many paths the object has.
        for _ in 0..MEMBERS_MAX {
            self.puts.iter().find(|put| put.left > 0)?;
            let mut left = self.left();
            let mut members: Members<'_> = core::array::from_fn(|_| left.next());
            let (_, has_extra, set) = best_set(&members, allows_extra)?;
            if has_extra {
                return rows_in(&members, set).last().copied();
            }
            let numbered = (0..u32::BITS).zip(members.iter_mut().flatten());
            let cancelled = numbered.filter(|(bit, _)| set.wrapping_shr(*bit) & 1 != 0);
            cancelled.for_each(|(_, row)| row.left = 0);
        }
        None
    }
}
