// SPDX-License-Identifier: GPL-2.0

//! Finds the call paths whose objects or references keep piling up.
//!
//! Load comes and goes, but a leak raises the floor. So the ledger is counted several times in each
//! window of time, and a path is judged by its lowest count in the window.
//!
//! A path can also rise because it is taking over from another. For example, a service fills a pool in one
//! function and renews the pool's objects in a second. So each owner's total is counted too, and must rise.

use super::prelude::*;

/// How often the ledger is counted in one window.
const SAMPLES: u64 = 16;

/// In so many windows in a row, a path's floor must be above its floor in the window before.
const RISES: u32 = 6;

/// After so many rises of a path, the peak of its owner's total is noted. The floor of that total must
/// then get above the noted peak. A pool that was still filling when the path began to rise is full by then.
const RISES_TO_NOTE: u32 = 3;

/// A tenant may have this many times as many paths as it leaves room for.
const SHARE_MULTIPLE: u32 = 3;

/// How many paths can be followed, and how far from its hash each path can lie in the table.
const PLACES: usize = 8192;
const REACH: usize = 32;

/// What a path counts.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Counted {
    /// The objects that were made through this stack, and that nothing holds.
    Births(StackId),
    /// The references that were taken through this call path.
    Gets(SiteId),
    /// The total of which each `Births` is a part.
    #[default]
    AllObjects,
    /// The total of which each `Gets` is a part.
    AllReferences,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Path {
    category: u8,
    dev: Name,
    /// References have no owner here, since they can be to anybody's objects.
    owner: Owner<u32>,
    tenant: Option<Tenant>,
    counted: Counted,
}

impl Path {
    /// The total that this path is a part of. `None` if the path is a total itself.
    fn total(&self) -> Option<Self> {
        let counted = match self.counted {
            Counted::Births(_) => Counted::AllObjects,
            Counted::Gets(_) => Counted::AllReferences,
            Counted::AllObjects | Counted::AllReferences => return None,
        };
        Some(Self { counted, ..*self })
    }

    /// Where in the table to start looking for this path.
    fn first_place(&self) -> usize {
        let (Owner::Process(owner) | Owner::Module(Name(owner))) = self.owner;
        let counted = match self.counted {
            Counted::Births(StackId(id)) | Counted::Gets(SiteId(id)) => id,
            Counted::AllObjects | Counted::AllReferences => 1,
        };
        let words = [self.category.into(), self.dev.0, owner, counted];
        let mix = |hash: u32, word: u32| (hash.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b9);
        (words.into_iter().fold(0, mix) >> 16) as usize % PLACES
    }
}

/// The lowest and the highest count of a path in one window.
#[derive(Clone, Copy, Default)]
struct Extremes {
    floor: u32,
    peak: u32,
}

/// The counts of one path over time.
#[derive(Clone, Copy, Default)]
struct Series {
    path: Path,
    /// In the present sample: the count, and the oldest object in it with that object's time of birth.
    count: u32,
    example: Handle,
    born: Ticks,
    /// The present window, the last window, and the window before the path began to rise.
    present: Option<Extremes>,
    last: Option<Extremes>,
    base: Extremes,
    rises: u32,
    /// The peak of the path's total, after [`RISES_TO_NOTE`] rises.
    noted_total: u32,
    /// The number of the path's finding, and the path's floor when that finding was made.
    reported: Option<(u64, u32)>,
}

impl Series {
    /// Ends a sample. With the length of a `window`, it ends that window too, and returns how far the path
    /// has risen if that is far enough for a finding.
    fn end_sample(&mut self, window: Option<Ticks>) -> Option<Rise> {
        let count = core::mem::take(&mut self.count);
        let present = self.present.get_or_insert(Extremes {
            floor: count,
            peak: count,
        });
        (present.floor, present.peak) = (present.floor.min(count), present.peak.max(count));
        let (window, ended) = (window?, self.present.take()?);
        match self.last.replace(ended) {
            Some(last) if ended.floor > last.floor => self.rises = self.rises.saturating_add(1),
            _ => (self.rises, self.base) = (0, ended),
        }
        // A few rises can be chance, but not a floor that is above the old peak.
        (self.rises >= RISES && ended.floor > self.base.peak).then(|| Rise {
            count: ended.floor,
            by: ended.floor.saturating_sub(self.base.floor),
            span: window.saturating_mul(self.rises.into()),
        })
    }
}

struct State {
    series: Array<Option<Series>>,
    used: u32,
    shares: Shares,
    /// The length of a window.
    window: Ticks,
    next_sample: Ticks,
    window_end: Ticks,
}

impl State {
    /// Puts `new`, or nothing, in the place at `index`, and keeps count of who has how many places.
    fn replace(&mut self, index: usize, new: Option<Series>) {
        let place = self.series.get_mut(index);
        let old = place.and_then(|place| core::mem::replace(place, new));
        for (series, change) in [(new, 1), (old, -1)] {
            if let Some(Series { path, .. }) = series {
                self.used = self.used.wrapping_add_signed(change);
                path.tenant
                    .inspect(|tenant| self.shares.add(*tenant, change));
            }
        }
    }

    /// The places in which `path` can be, with their indices.
    fn near(&self, path: &Path) -> impl Iterator<Item = (usize, &Option<Series>)> {
        let places = self.series.iter().enumerate();
        places.skip(path.first_place()).take(REACH)
    }

    /// The extremes of `path` in the last window.
    fn last_window(&self, path: &Path) -> Option<Extremes> {
        let mut near = self.near(path).filter_map(|(_, place)| place.as_ref());
        near.find(|series| series.path == *path)?.last
    }

    /// Adds to the present sample. Returns false if a path had to be left out, this one or another.
    fn add(&mut self, path: Path, example: Handle, born: Ticks, count: u32) -> bool {
        let free = (PLACES as u32).saturating_sub(self.used);
        let usage = path.tenant.map(|tenant| self.shares.usage(tenant));
        let has_share = usage.is_none_or(|usage| usage.allows_more(free, SHARE_MULTIPLE));
        // Take the path's own place, or else a free one. A path of the kernel's may also evict a tenant's.
        let choices = self.near(&path).filter_map(|(index, place)| match place {
            Some(series) if series.path == path => Some((0, index)),
            None if has_share => Some((1, index)),
            Some(series) if series.path.tenant.is_some() && path.tenant.is_none() => {
                Some((2, index))
            }
            _ => None,
        });
        let Some((choice, index)) = choices.min() else {
            return false;
        };
        if choice > 0 {
            let empty = Series::default();
            self.replace(index, Some(Series { path, ..empty }));
        }
        if let Some(Some(series)) = self.series.get_mut(index) {
            if series.count == 0 || (born, example.serial) < (series.born, series.example.serial) {
                (series.example, series.born) = (example, born);
            }
            series.count = series.count.saturating_add(count);
        }
        choice < 2
    }

    /// `None` if no sample is due. Otherwise, whether that sample is the last of its window.
    fn begin_sample(&mut self, window: Ticks, now: Ticks) -> Option<bool> {
        let from_now = now.saturating_add(window);
        if self.window != window {
            (self.window, self.next_sample, self.window_end) = (window, now, from_now);
        }
        if window == 0 || now < self.next_sample {
            return None;
        }
        self.next_sample = now.saturating_add(window / SAMPLES);
        let ends_window = now >= self.window_end;
        if ends_window {
            // Windows follow one another without a gap, unless the watchdog has missed a whole window.
            let on_time = self.window_end.saturating_add(window);
            self.window_end = if on_time > now { on_time } else { from_now };
        }
        Some(ends_window)
    }
}

pub(crate) struct Growth(Lock<State>);

impl Growth {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        let state = State {
            series: Array::new(PLACES + REACH, || None)?,
            used: 0,
            shares: Shares::new()?,
            window: 0,
            next_sample: 0,
            window_end: 0,
        };
        Ok(Self(Lock::new(LockClass::Leaf, state)))
    }

    pub(crate) fn bytes(&self) -> usize {
        let state = self.0.lock();
        total([state.series.bytes(), state.shares.bytes()])
    }
}

impl Checks<'_> {
    /// Whether the ledger has every child that an object of this category can have. The core's references
    /// for a missing child would look like references that the core has leaked.
    fn has_all_holders(&self, category: Category) -> bool {
        let (coverage, holders) = (&self.ledger.coverage, category.holders());
        coverage.covered_since(holders, Os::now()) && !coverage.lacking().meets(holders)
    }

    /// Adds one object to the present sample: the references that hold the object, or else the object itself.
    fn count_object(&self, growth: &Growth, index: u32, slot: &Slot, worksheet: &mut Worksheet) {
        if self.ledger.is_doubtful_count(slot) {
            return;
        }
        let (ledger, object) = (self.ledger, slot.object.lock());
        let (category, example, born) = (object.category, object.handle(index), object.born);
        let is_uncounted = category.is(Trait::PutsUnseen) || category.is(Trait::HeldByTraffic);
        if !object.is_live() || !ledger.coverage.shown.has(category) || is_uncounted {
            return;
        }
        let references = Path {
            category: category as u8,
            dev: object.dev,
            ..Path::default()
        };
        let objects = Path {
            owner: ledger.brief_owner(&object),
            tenant: ledger.tenant(&object),
            ..references
        };
        let birth_stack = match object.program {
            SiteId::NONE => object.stack,
            program => ledger.symbols.site(program).stack,
        };
        // No path can hold more than the true count, even if we have failed to see or to pair its puts.
        let latest = object.tallies.iter().max_by_key(|tally| tally.last);
        let most = match latest.map_or(UNKNOWN, |tally| tally.before()) {
            UNKNOWN => u32::MAX,
            before => before.unsigned_abs().saturating_add(1),
        };
        // A held object is not counted as a birth. If such objects pile up, so do their holders. Nor is an
        // object that is older than the recording, whose birth stack is unknown.
        let mut is_loose = slot.family.get() == 0 && !object.is(Object::FOUND);
        worksheet.load(ledger, &object);
        drop(object);

        let add = |path, counted, count| {
            let path = Path { counted, ..path };
            if !growth.0.lock().add(path, example, born, count) {
                self.miss(Mask::NONE, Reason::Growth);
            }
        };
        let is_core = |site| ledger.symbols.site(site).is(Site::CORE);
        let children = || ledger.edges.children(&ledger.graph(), slot);
        worksheet.blame(&ledger.symbols, &children, Question::default());
        while let Some(claim) = worksheet.next_claim() {
            let count = claim.beyond_children.min(most.into()) as u32;
            let is_the_cores = is_core(claim.site) && is_core(claim.keeper);
            if count == 0 || (is_the_cores && !self.has_all_holders(category)) {
                continue;
            }
            if claim.site == SiteId::NONE {
                // These references are older than the recording. They have no path, but are in the total.
                add(references, Counted::AllReferences, count);
            } else if !claim.is_first {
                add(references, Counted::AllReferences, count);
                add(references, Counted::Gets(claim.site), count);
                is_loose = false;
            }
        }
        if !category.is(Trait::Fixture) && !category.is(Trait::Hardware) {
            add(objects, Counted::AllObjects, 1);
            if is_loose {
                add(objects, Counted::Births(birth_stack), 1);
            }
        }
    }

    /// Ends the sample for one series, and its window too if a `window` is given. Reports the series if it
    /// has risen far enough, and resolves its finding if it has fallen again.
    fn judge(&self, growth: &Growth, series: &mut Series, window: Option<Ticks>) {
        let (path, is_empty) = (series.path, series.count == 0);
        let rise = series.end_sample(window);
        let total = path.total().filter(|_| window.is_some());
        let total = total.and_then(|total| growth.0.lock().last_window(&total));
        if let Some(total) = total.filter(|_| series.rises == RISES_TO_NOTE) {
            series.noted_total = total.peak;
        }
        let floor = series.last.map(|last| last.floor);
        let has_fallen = |(_, then): &mut (u64, u32)| is_empty || floor < Some(*then);
        if let Some((number, _)) = series.reported.take_if(has_fallen) {
            self.findings.change(number, |life| {
                if life.status == Status::Open {
                    life.status = Status::Resolved;
                }
            });
        }
        let total_has_risen = total.is_some_and(|total| total.floor > series.noted_total);
        let Some(rise) = rise.filter(|_| total_has_risen) else {
            return;
        };
        let cause = match (path.counted, path.tenant.is_some()) {
            (Counted::Gets(path), _) => Cause::GrowingReferences { rise, path },
            (_, of_process) => Cause::GrowingObjects { rise, of_process },
        };
        if let Fate::Kept(number) = self.file(Gatherer::Worker, &Fault::of(cause, series.example)) {
            let first_floor = series.reported.map_or(rise.count, |(_, floor)| floor);
            series.reported = Some((number, first_floor));
        }
    }

    /// Counts the ledger if a sample is due, for windows of this length. A length of zero counts nothing.
    /// Only one call may run at a time. May sleep.
    pub(crate) fn watch_growth(&self, growth: &Growth, window: Ticks) {
        let Some(ends_window) = growth.0.lock().begin_sample(window, Os::now()) else {
            return;
        };
        let counted = self.findings.drafts.lend(|draft| {
            for (index, slot) in self.ledger.slots() {
                self.count_object(growth, index, slot, &mut draft.worksheet);
            }
        });
        if counted.is_none() {
            return self.miss(Mask::NONE, Reason::Growth);
        }
        // The totals come first, since each other path is compared with its total.
        for is_total in [true, false] {
            for index in 0..PLACES + REACH {
                Os::relax();
                let series = growth.0.lock().series.get(index).copied().flatten();
                let has_turn = |series: &Series| series.path.total().is_none() == is_total;
                if let Some(mut series) = series.filter(has_turn) {
                    let is_kept = series.count != 0;
                    self.judge(growth, &mut series, ends_window.then_some(window));
                    growth.0.lock().replace(index, is_kept.then_some(series));
                }
            }
        }
    }
}
