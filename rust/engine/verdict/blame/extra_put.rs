// SPDX-License-Identifier: GPL-2.0

//! Finds the put that ran once too often.
//!
//! An extra put without a token is seldom noticed when it runs, because it takes somebody else's
//! reference. The fault shows later, when the count runs out under an innocent put, or when an
//! innocent get finds the object dead.

use super::*;

/// Rule "overdrawn": the puts that are nearest to a get have run once more than the get.
///
/// `probe` has taken 10 references. Its last line has dropped 10, and its error path 1. The put that
/// ran least is taken to be the extra one.
fn overdrawn(class: Class<'_>) -> Option<Row> {
    class.gets.iter().find_map(|get| {
        // A put that has only a distant caller in common with the get is not among its own.
        let kinship = |put: &Row| get.path.kinship(&put.path);
        let puts = class.puts.iter().filter(|put| put.nearest == get.tally.key);
        let closest = puts.clone().map(kinship).max()?;
        let own = puts.filter(|put| kinship(put) == closest);
        let is_overdrawn = sum(own.clone(), |put| put.left).checked_sub(get.left) == Some(1);
        is_overdrawn.then(|| own.rev().min_by_key(|put| put.left).copied())?
    })
}

/// Rule "strange put": on a tracked count, the extra put is the one whose path leaves those of good lives
/// soonest. Returns that path, and the frame at which it leaves them.
///
/// `drop ← close` has been in 3 good lives, and `drop ← on_error` in none. So `on_error` is blamed.
fn strange_put(rows: &[Row], symbols: &Symbols) -> Option<(SiteId, SiteId)> {
    let puts = rows
        .iter()
        .filter(|row| !row.is_get())
        .map(|put| put.tally.key.site());
    let strange = puts
        .clone()
        .filter_map(|put| Some((symbols.strange_frame(put)?, put)));
    let ((depth, frame), put) = strange.clone().min_by_key(|((depth, _), _)| *depth)?;
    let function = |frame| symbols.site(frame).stem;
    let mut rivals = strange.filter(|((other, _), _)| *other == depth);
    let is_alone = rivals.all(|((_, other), _)| function(other) == function(frame));
    let has_any_good = puts
        .map(|put| symbols.plain(put))
        .any(|site| symbols.has_good_life(site));
    (is_alone && has_any_good).then_some((put, frame))
}

impl Worksheet {
    /// The site and the frame to blame for a count that ran out too soon. `None` if nothing points
    /// away from the last event, which is the one that noticed the fault. It needs a fresh `load`.
    #[inline(never)]
    pub(in super::super) fn extra_put(&mut self, symbols: &Symbols) -> Option<(SiteId, SiteId)> {
        // A count that has run out has lost its first reference too.
        self.subject.question.is_ending = true;
        let (subject, rows) = (self.subject, self.prepare(symbols));
        if let Some(strange) = subject
            .is_tracked
            .then(|| strange_put(rows, symbols))
            .flatten()
        {
            return Some(strange);
        }
        let last = rows.iter_mut().max_by_key(|row| row.tally.last)?;
        // A get on a dead object comes after the fault, so it is no part of the sums.
        last.left = last.left.saturating_sub(last.is_get().into());
        let last = *last;
        // A put with a token that is refused while the count lasts has a spent token, or a wrong one.
        let is_guilty = !last.is_get() && last.left == 0 && last.tally.before() > 0;
        // Only earlier lives can show that a tracked count has ended too soon for such a get.
        let is_guilty = is_guilty || (subject.is_tracked && last.is_get());
        if is_guilty || subject.is_open || subject.is_partial {
            return None;
        }
        // Whole rows would take much of the stack.
        let brief = |put: Row| {
            let keeper = symbols.frame(put.tally.key.site(), put.site.stack, put.helpers);
            (put.class() == last.class(), put.tally.key, keeper)
        };
        let extra = classes(rows).find_map(overdrawn).map(brief);
        let (_, put, keeper) = extra.or_else(|| {
            let extras = classes(rows).filter_map(|class| class.settle(&subject, true).map(brief));
            extras.max_by_key(|(is_same_class, ..)| *is_same_class)
        })?;
        (put != last.tally.key).then_some((put.site(), keeper))
    }
}
