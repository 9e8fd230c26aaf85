// SPDX-License-Identifier: GPL-2.0

//! Rule "same entry": call paths that differ only in how the kernel came to call a module count as one.
//!
//! `start` has taken 40 references, and the work function `finish` has dropped them. `worker_thread` has
//! run `finish` 37 times and `rescuer_thread` 3 times, so the put has two tallies. Neither matches the get,
//! but their sum does. Timers, softirqs and `release` methods have several callers in the same way.

use super::*;
use core::mem::take;

/// Whether `row` can be joined to `leader`. Tokens need no rule, and the first reference has its own.
fn is_same(row: &Row, leader: &Row, symbols: &Symbols) -> bool {
    (row.plain == leader.plain && row.path == leader.path && row.site.module != Name::NONE)
        && !(row.is_first || leader.is_first || row.tally.key.is(Role::TokenGet))
        && symbols.differ_only_in_kernel(row.site.stack, leader.site.stack)
}

/// Moves the events of each group of such paths to the one that ran last, which is the group's *leader*.
/// The `rows` are sorted.
#[inline(never)]
pub(super) fn join(mut rows: &mut [Row], symbols: &Symbols) {
    let mut rest = &mut *rows;
    while let Some((leader, earlier)) = rest.split_last_mut() {
        let mut most = leader.runs;
        for row in earlier.iter_mut().filter(|row| row.leader.is_none()) {
            if leader.leader.is_none() && is_same(row, leader, symbols) {
                if row.runs > most {
                    (most, leader.partner) = (row.runs, row.partner);
                }
                leader.runs = leader.runs.saturating_add(take(&mut row.runs));
                leader.left = leader.left.saturating_add(take(&mut row.left));
                leader.out = leader.out.saturating_add(take(&mut row.out));
                (row.leader, row.partner) = (Some(leader.tally.key), Key::NONE);
            }
        }
        rest = earlier;
    }
    // The gets come before the puts that they can be partners of.
    while let Some((get, later)) = take(&mut rows).split_first_mut() {
        if let Some(leader) = get.leader {
            let puts = later.iter_mut().filter(|put| put.partner == get.tally.key);
            puts.for_each(|put| put.partner = leader);
        }
        rows = later;
    }
}

/// Shares out what each leader has left among its group. Only the running guess can tell them apart.
#[inline(never)]
pub(super) fn part(mut rows: &mut [Row]) {
    while let Some((row, later)) = take(&mut rows).split_first_mut() {
        let leader = (row.leader).and_then(|key| later.iter_mut().find(|it| it.tally.key == key));
        if let Some(leader) = leader {
            row.runs = row.tally.total;
            leader.runs = leader.runs.saturating_sub(row.runs);
            // The rest of the group cannot hold more than it has taken.
            let mut due = row.guessed().max(leader.left.saturating_sub(leader.runs));
            (row.left, row.is_proven) = (take_both(&mut due, &mut leader.left), leader.is_proven);
        }
        rows = later;
    }
}
