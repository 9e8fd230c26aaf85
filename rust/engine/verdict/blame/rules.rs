// SPDX-License-Identifier: GPL-2.0

//! The rules by which puts cancel gets. The surest come first, and each works on what is left.
//!
//! Each rule has tests of its name in tools/testing/engine/tests/engine/rules.rs. The examples
//! write a call path innermost first: `take ← probe` is a get in `take`, which `probe` called.

use super::*;

/// The gets and puts of one tag, or those that have none. A tag is written at both a get and its put,
/// so no rule looks beyond its class.
pub(super) struct Class<'a> {
    pub(super) gets: &'a mut [Row],
    pub(super) puts: &'a mut [Row],
}

/// The classes of the rows that [`Worksheet::prepare`] has sorted, each put with its nearest get.
pub(super) fn classes(rows: &mut [Row]) -> impl Iterator<Item = Class<'_>> {
    let classes = rows.chunk_by_mut(|row, next| row.class() == next.class());
    classes.filter_map(|rows| {
        let gets = rows.iter().filter(|row| row.is_get()).count();
        let (gets, puts) = rows.split_at_mut_checked(gets)?;
        for put in puts.iter_mut().filter(|put| put.left > 0) {
            let mut most = (0, true);
            for get in gets.iter().filter(|get| get.leader.is_none()) {
                // A get in the put's own function is nearer than one in a function that it calls.
                match (put.path.kinship(&get.path), put.path == get.path) {
                    kinship if kinship > most => (put.nearest, most) = (get.tally.key, kinship),
                    kinship if kinship == most => put.nearest = Key::NONE,
                    _ => {}
                }
            }
        }
        Some(Class { gets, puts })
    })
}

/// Rule "same function": a function that takes and drops references drops its own. The get or the put may
/// be in a function that it calls, but not both.
///
/// `find ← probe` has taken 3 references and `probe` has dropped 2, so `probe` has 1 left. That holds even
/// if a worker's put always took `probe`'s get first, and left `probe`'s put with the worker's get.
fn same_function(put: &Row, get: &Row, _: &[Row]) -> bool {
    put.nearest == get.tally.key && (put.path.ends_on(&get.path) || get.path.ends_on(&put.path))
}

/// Rule "helpers": the same goes for a function that makes both its get and its put through helpers.
///
/// `take ← probe` has run 3 times and `drop ← probe` twice, and others call `take` and `drop` too. This is
/// no proof, because two unrelated functions that `ioctl` and `sysfs` both call look just the same.
fn helpers(put: &Row, get: &Row, _: &[Row]) -> bool {
    let function = |row: &Row| row.path.function(row.helpers);
    put.nearest == get.tally.key && function(put).is_some() && function(put) == function(get)
}

/// Rule "owner": a put that ran once, after the last get, drops the first reference.
///
/// `add` makes the object, `probe` leaks a get, and `remove` puts. The running guess has given that put
/// to `probe`, but it is `probe` that is left.
///
/// The rule passes over a client, whose usual partner is in its own module and not in the owner's.
fn owner(put: &Row, get: &Row, gets: &[Row]) -> bool {
    // The first reference on a tracked count has no site, and is its module's own.
    let is_own = |get: &Row| same_module(put, get) || (get.is_tracked && get.is_first);
    let is_clients = |other: &Row| is_usual(put, other) && is_own(other) && !is_own(get);
    let forbids = |other: &Row| other.tally.last > put.tally.last || is_clients(other);
    get.is_first && put.runs == 1 && !gets.iter().any(forbids)
}

/// Rule "set-up": on a tracked count, a further put of the owner's teardown drops the count's earliest get.
///
/// `add` has made the count and taken a second reference for a list. `remove` puts twice. The running guess has
/// given one of those puts to `connect`, but it is `connect` that is left.
///
/// The rule passes over a put that healthy counts outlive, if its usual partner is a get of the same task.
fn set_up(put: &Row, get: &Row, gets: &[Row]) -> bool {
    let is_pair = |other: &Row| is_usual(put, other) && other.tally.task == put.tally.task;
    let is_users = put.closes_lives == Some(false) && gets.iter().any(is_pair);
    let earliest = gets
        .iter()
        .find(|other| !other.is_first)
        .map(|other| other.tally.key);
    let is_before =
        |other: &Row| other.tally.last < put.tally.last && !(other.is_first && other.left > 0);
    get.is_tracked
        && !is_users
        && (put.runs, get.runs) == (1, 1)
        && earliest == Some(get.tally.key)
        && gets.iter().all(is_before)
}

/// On a tracked count: how many functions all the paths to the site of `get` share, if there are several such
/// paths and each holds a reference. The fault is then in what they share, and not in each of the callers.
fn shared_by_holders(get: &Row, rows: &[Row]) -> Option<usize> {
    let mut others = rows
        .iter()
        .filter(|other| other.plain == get.plain && other.path != get.path);
    let shared = others
        .clone()
        .map(|other| get.path.shared(&other.path))
        .min();
    shared.filter(|_| get.is_tracked && others.all(Row::holds))
}

/// Rule "find or make": where one function finds the object or else makes it, the first reference is like
/// any other. As the oldest, it is the first to go.
///
/// `find_target` makes the object and finds it 5 more times, and `release` runs 5 times. What is left is
/// the get in `find_target`, and not the birth.
fn find_or_make(put: &Row, get: &Row, gets: &[Row]) -> bool {
    get.is_first && lookup(gets).is_some_and(|lookup| is_usual(put, lookup))
}

/// The get in the function that made the object, if it has run for more than one later caller.
fn lookup(rows: &[Row]) -> Option<&Row> {
    let function = rows.iter().find(|row| row.is_first)?.path.function(0)?;
    let mut gets = rows.iter().filter(|row| row.is_get() && !row.is_first);
    gets.find(|get| get.site.stem == function && get.runs > 1)
}

/// Rule "common caller": the usual partner is right if it is also the nearest get.
///
/// `lock ← update` has run 10 times and `unlock ← update` 9 times. So `lock` has 1 left, even if some
/// other get has happened to run 9 times too.
fn common_caller(put: &Row, get: &Row, gets: &[Row]) -> bool {
    put.nearest == get.tally.key && usual_partner(put, get, gets)
}

/// Rule "crowd": where there are too many paths to search for balanced sets, equal totals are enough.
///
/// Twenty functions each hand their references to a worker of their own. The get that ran 137 times is
/// the partner of the put that ran 137 times.
fn crowd(put: &Row, get: &Row, _: &[Row]) -> bool {
    // Small totals are often equal by chance.
    put.left == get.left && put.left > 4 && get.left > get.runs / 2
}

/// Rule "usual partner": a put goes whole to its usual partner, if that has enough gets left.
///
/// `submit` has run 500 times and `complete` 498 times, because 2 requests are in flight. `probe` has
/// leaked 5. No set balances, but `submit` has only 2 left, whatever the running guess gave it.
fn usual_partner(put: &Row, get: &Row, _: &[Row]) -> bool {
    is_usual(put, get) && get.left >= put.left
}

fn same_module(put: &Row, get: &Row) -> bool {
    put.site.module == get.site.module
}

pub(super) fn is_usual(put: &Row, get: &Row) -> bool {
    put.partner == get.tally.key
}

impl Class<'_> {
    pub(super) fn rows(&mut self) -> impl Iterator<Item = &mut Row> {
        self.gets.iter_mut().chain(self.puts.iter_mut())
    }

    /// Cancels each put against the first get for which `rule` holds, as far as that has any left. The
    /// rule is also given all the gets of the class.
    fn cancel(&mut self, rule: impl Fn(&Row, &Row, &[Row]) -> bool) {
        for put in self.puts.iter_mut().filter(|put| put.left > 0) {
            let fits = |get: &Row| get.left > 0 && rule(put, get, self.gets);
            let partner = self.gets.iter().position(fits);
            if let Some(get) = partner.and_then(|index| self.gets.get_mut(index)) {
                take_both(&mut put.left, &mut get.left);
            }
        }
    }

    /// Cancels the first reference against a put for which `rule` holds. On a tracked count, the get that the
    /// running guess had chosen for that put has its reference back.
    fn cancel_first(&mut self, rule: impl Fn(&Row, &Row, &[Row]) -> bool) {
        let first = self
            .gets
            .iter()
            .find(|get| get.is_first && get.is_tracked && get.out > 0);
        let mut puts = self.puts.iter().filter(|put| put.left > 0);
        let put =
            first.and_then(|first| puts.find(|put| first.left > 0 && rule(put, first, self.gets)));
        if let Some(partner) = put
            .map(|put| put.partner)
            .filter(|partner| self.gets.iter().any(|get| get.tally.key == *partner))
        {
            for get in self.gets.iter_mut() {
                let out = get.out.saturating_add((get.tally.key == partner).into());
                get.out = out.saturating_sub(get.is_first.into());
            }
        }
        self.cancel(rule);
    }

    /// Rule "whole site": a put cancels all the call paths to its usual partner's site, if the two sites
    /// have run equally often.
    ///
    /// Five functions have each made one message through `make`. `free` has run twice for `sent` and 3 times
    /// for `timed_out`. Path by path, many other sets of such small totals would add up too.
    fn whole_site(&mut self) {
        for index in 0..self.puts.len() {
            if let Some(sites) = self.puts.get(index).and_then(|put| self.equal_sites(put)) {
                let rows = self.rows().filter(|row| sites.contains(&row.plain));
                rows.for_each(|row| row.left = 0);
            }
        }
    }

    /// The sites of `put` and of its usual partner, if the rule "whole site" holds for them.
    fn equal_sites(&self, put: &Row) -> Option<[Key; 2]> {
        let at_site_of = |row: &Row, rows: &[Row]| {
            let paths = rows.iter().filter(|path| path.plain == row.plain);
            sum(paths, |path| path.left)
        };
        let mut gets = self.gets.iter();
        let get = gets.find(|get| put.left > 0 && is_usual(put, get))?;
        let taken = at_site_of(get, self.gets);
        (taken > get.left && taken == at_site_of(put, self.puts)).then_some([put.plain, get.plain])
    }

    /// Rule "emptied list": in a crowd, a put that has run as often as all the gets that have no put yet
    /// cancels them all. `fits` says which gets count for a put.
    ///
    /// Twelve call paths, such as the copies in an unrolled loop, have each put one entry on a list.
    /// `empty_list` has run 12 times.
    fn emptied_list(&mut self, fits: impl Fn(&Row, &Row) -> bool) {
        for put in self.puts.iter_mut().filter(|put| put.left > 0) {
            let is_due = |get: &Row| get.left == get.runs && !get.is_first && fits(put, get);
            if sum(self.gets.iter().filter(|get| is_due(get)), |get| get.left) == put.left {
                let gets = self.gets.iter_mut().filter(|get| is_due(get));
                gets.for_each(|get| get.left = 0);
                put.left = 0;
            }
        }
    }

    /// How many more gets have to be cancelled, or `None` if too many have been. The running guess may be
    /// wrong about who holds the references, but it is right about how many there are.
    fn still_to_cancel(&self) -> Option<u64> {
        sum(&*self.gets, |get| get.left).checked_sub(sum(&*self.gets, |get| get.out))
    }

    /// Rule "running guess": it decides for the puts that no other rule could place. If the other rules
    /// have cancelled more gets than there were puts for, it decides everything.
    ///
    /// `send` has run 300 times, `receive` 200 times, and `complete`, which serves both, 499 times. Only
    /// the order of events can tell which of the two is short.
    ///
    /// A put goes to gets in its own module first. Otherwise a driver's puts could be spent on one of the
    /// core's gets, about which the guess and the other rules happen to disagree.
    fn running_guess(&mut self) {
        let Some(mut due) = self.still_to_cancel() else {
            let gets = self.gets.iter_mut();
            return gets.for_each(|get| (get.left, get.is_proven) = (get.out, false));
        };
        let mut cancel = |get: &mut Row, most: u64| {
            let count = take_both(&mut get.left.saturating_sub(get.out).min(most), &mut due);
            get.left = get.left.saturating_sub(count);
            count
        };
        for put in self.puts.iter().filter(|put| put.left > 0) {
            let gets = self.gets.iter_mut();
            let own = gets.filter(|get| same_module(put, get));
            own.fold(put.left, |left, get| left.saturating_sub(cancel(get, left)));
        }
        self.gets
            .iter_mut()
            .for_each(|get| _ = cancel(get, u64::MAX));
    }

    /// Marks the gets that are short of puts for certain, once "same function" has done its work. No later
    /// rule is a proof, so a get must have some left even if every put that remains were for it.
    ///
    /// Nor is "same function" a proof in a pipeline. `receive` takes a reference, `decode` drops that one and
    /// takes its own, and `deliver` drops the second. `decode` looks balanced, so its leak shows at `receive`.
    /// Another function can be such a stage if puts remain for a later stage, or if it has run so seldom that
    /// all its references can still be out. Its puts could then have been for the get in question too.
    fn prove(&mut self) {
        let doubt = sum(&*self.puts, |put| put.left).max(self.still_to_cancel().unwrap_or(0));
        // Most of the core's puts can only be for the core's own gets.
        let is_cores_own = |put: &&Row| put.site.is(Site::CORE) && !put.site.is(Site::ANONYMOUS);
        let cores_own = sum(self.puts.iter().filter(is_cores_own), |put| put.left);
        let out = sum(&*self.gets, |get| get.left);
        let as_stage = |get: &Row| match get.runs.saturating_sub(get.left) {
            cancelled if (doubt > 0 || cancelled <= out) && !get.acts_for_others() => cancelled,
            _ => 0,
        };
        let unsure = self
            .gets
            .iter()
            .map(as_stage)
            .fold(doubt, u64::saturating_add);
        for get in self.gets.iter_mut() {
            let not_for_it = if get.acts_for_others() { 0 } else { cores_own };
            get.is_proven =
                get.left > unsure.saturating_sub(as_stage(get).saturating_add(not_for_it));
        }
    }

    /// Applies the rules. With `allows_extra`, they stop at a put that ran once too often, and return it.
    #[inline(never)]
    pub(super) fn settle(mut self, subject: &Subject, allows_extra: bool) -> Option<Row> {
        // Rule "waiter": a task that puts a count and then sleeps on it has dropped the first reference.
        self.cancel_first(|put, get, _| {
            get.is_first && Some(put.tally.key.site()) == subject.question.owners_put
        });
        self.cancel(same_function);
        self.prove();
        // Rule "unseen gets", first half: a put that usually finds no get is for an inline get.
        let is_inline = |put: &&mut Row| subject.is_open && put.partner == Key::NONE;
        let inline = self.puts.iter_mut().filter(is_inline);
        inline.for_each(|put| put.left = 0);
        self.cancel(helpers);
        self.module_by_module(|part| part.infer(subject, allows_extra))
    }

    /// Applies the rules that have only totals and the order of events to go by.
    #[inline(never)]
    fn infer(&mut self, subject: &Subject, allows_extra: bool) -> Option<Row> {
        // Until the object ends, a single put through a shared helper is more likely a user's than the owner's.
        // We never saw a tracked count made, so there it takes more to say that its owner has let go.
        let question = &subject.question;
        let last_task = self
            .puts
            .iter()
            .rfind(|put| put.runs == 1)
            .map(|put| put.tally.task);
        let is_teardown = |put: &Row| question.is_ending && Some(put.tally.task) == last_task;
        let has_first = question.owners_put.is_none() && !subject.is_partial;
        let may_be_owner = |put: &Row| match subject.is_tracked {
            true => has_first && put.closes_lives.unwrap_or(is_teardown(put)),
            false => question.is_ending || put.helpers == 0,
        };
        self.cancel_first(|put, get, gets| may_be_owner(put) && owner(put, get, gets));
        self.cancel(|put, get, gets| has_first && is_teardown(put) && set_up(put, get, gets));
        self.cancel(find_or_make);
        self.cancel(common_caller);
        self.whole_site();
        if self.is_crowd() {
            self.cancel(crowd);
            self.emptied_list(same_module);
            self.emptied_list(|_, _| true);
        }
        let extra = self.balanced_sets(allows_extra);
        self.cancel(usual_partner);
        // Rule "unseen gets", second half: the puts of inline gets take other gets in the running guess,
        // so it is of no use. A put that has run more often than its partner has undone inline gets too.
        match subject.is_open {
            true => self.cancel(|put, get, _| is_usual(put, get)),
            false => self.running_guess(),
        }
        extra
    }
}

/// Takes as much as possible off both numbers alike, and returns how much that was.
pub(super) fn take_both(one: &mut u64, other: &mut u64) -> u64 {
    let count = u64::min(*one, *other);
    (*one, *other) = (one.saturating_sub(count), other.saturating_sub(count));
    count
}

/// Rule "children": what the core holds for an object's children is left out, since the children are
/// named instead. Returns how many of their references no path of the core's accounts for.
///
/// The core has taken a GID entry 3 times, and 2 address handles use the entry. The core has 1 left.
fn leave_to_children(rows: &mut [Row], children: Children) -> i64 {
    let mut references = u64::try_from(children.references).unwrap_or(0);
    // A connection holds its GID entry up to twice more than its CM id does.
    let each = if children.has_cm_id { 2 } else { 0 };
    let mut slack = u64::from(children.count).saturating_mul(each);
    let gets = rows.iter_mut().filter(|row| row.holds());
    for get in gets.filter(|get| get.acts_for_others()) {
        take_both(&mut get.left, &mut references);
        get.of_connections = take_both(&mut { get.left }, &mut slack);
    }
    references as i64
}

impl Worksheet {
    /// Works out what each call path holds, for [`Self::next_claim`] to hand out. Returns how many
    /// references the object's children hold that no path of the core's accounts for.
    ///
    /// `children` is called only if the answer depends on them, since counting them takes a lock.
    #[inline(never)]
    pub(in super::super) fn blame(
        &mut self,
        symbols: &Symbols,
        children: &dyn Fn() -> Children,
        question: Question,
    ) -> i64 {
        self.subject.question = question;
        let (subject, rows) = (self.subject, self.prepare(symbols));
        for class in classes(rows) {
            class.settle(&subject, false);
        }
        same_entry::part(rows);
        // A function that finds or makes the object does so for its callers, so one of those is to blame.
        let helper = lookup(rows).map(|get| get.site.stem);
        for index in 0..rows.len() {
            let shared = rows
                .get(index)
                .filter(|row| row.holds())
                .map(|get| shared_by_holders(get, rows));
            if let Some((shared, get)) = shared.zip(rows.get_mut(index)) {
                let (site, stack) = (get.tally.key.site(), get.site.stack);
                get.keeper = match shared {
                    Some(shared) => symbols.frame(site, stack, shared.saturating_sub(1)),
                    None => symbols.keeper(site, stack, helper == Some(get.site.stem)),
                };
            }
        }
        let children = subject.counts_children.then(children);
        leave_to_children(rows, children.unwrap_or_default())
    }
}
