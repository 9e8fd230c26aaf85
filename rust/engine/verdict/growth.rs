// SPDX-License-Identifier: GPL-2.0

//! Finds the call paths whose objects or references keep rising.
//!
//! Load comes and goes, but a leak raises the floor. So the ledger is counted several times in each
//! window, and a path is judged by its least count there.
//!
//! One path can also rise because it is taking over from another. For example, a service fills a pool
//! in one function and renews it in a second. So each owner's total is counted too, and must rise.

use super::{
    blame::{
        Question,
        Worksheet, //
    },
    filing::Fate,
    finding::{
        Rise,
        Status,
        Type, //
    },
    Checks, //
};
use crate::{
    engine::{
        base::{
            drops::Reason,
            event::UNKNOWN,
            kinds::Category,
            lock::Lock,
            mask::Mask,
            shares::{
                Shares,
                Tenant, //
            },
            symbols::{
                Name,
                Site,
                SiteId,
                StackId, //
            }, //
        },
        ledger::object::{
            Handle,
            Object,
            Owner, //
        }, //
    },
    os::platform::{
        Array,
        LockClass,
        NoMemory,
        Os,
        Platform,
        Ticks, //
    }, //
};

/// How often the ledger is counted in one window.
const SAMPLES: u64 = 16;

/// In so many windows in a row the least count must be above the one before.
const RISES: u8 = 6;

/// After so many rises of a path, the most that its owner has is noted. The owner's least count has to
/// get above that. A pool that was still filling when the path began to rise has filled by then.
const RISES_TO_NOTE: u32 = 3;

/// A tenant may have this many times as many paths as it leaves room for.
const SHARE_MULTIPLE: u32 = 3;

/// How many paths can be followed, and how far from its hash each can lie.
const PLACES: usize = 8192;
const REACH: usize = 32;

/// These come and go with the host's hardware and addresses, or with other objects.
const UNCOUNTED: Mask = Mask::FIXTURES.with(Mask::of(&[Category::Device, Category::Netdev]));

/// What a path counts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Counted {
    /// The objects that were made through this stack, and that nothing holds.
    Births(StackId),
    /// The references that were taken through this call path.
    Gets(SiteId),
    AllObjects,
    AllReferences,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Path {
    category: Category,
    dev: Name,
    /// The default for references, whose objects can be anybody's.
    owner: Owner<u32>,
    tenant: Option<Tenant>,
    counted: Counted,
}

impl Path {
    /// The total that it is a part of. `None` if it is a total itself.
    fn total(&self) -> Option<Self> {
        let counted = match self.counted {
            Counted::Births(_) => Counted::AllObjects,
            Counted::Gets(_) => Counted::AllReferences,
            Counted::AllObjects | Counted::AllReferences => return None,
        };
        Some(Self { counted, ..*self })
    }

    /// Where to start looking for its series.
    fn first_place(&self) -> usize {
        let (Owner::Process(owner) | Owner::Module(Name(owner))) = self.owner;
        let counted = match self.counted {
            Counted::Births(StackId(id)) | Counted::Gets(SiteId(id)) => id,
            Counted::AllObjects | Counted::AllReferences => 1,
        };
        let words = [self.category as u32, self.dev.0, owner, counted];
        let mix = |hash: u32, word: u32| (hash.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b9);
        (words.into_iter().fold(0, mix) >> 16) as usize % PLACES
    }
}

#[derive(Clone, Copy)]
struct Series {
    path: Path,
    /// In the present sample: the count, and the oldest object in it with its birth.
    count: u32,
    example: Handle,
    born: Ticks,
    /// In the present window.
    least: u32,
    most: u32,
    /// The least in the last window, if it has had one, and the most.
    floor: Option<u32>,
    peak: u32,
    /// The `peak` of its total, after [`RISES_TO_NOTE`].
    noted_total: u32,
    /// The least and the most in the window before it began to rise.
    base: (u32, u32),
    rises: u32,
    /// Its finding's number, and its least count when that was made.
    reported: Option<(u64, u32)>,
}

impl Series {
    fn new(path: Path, example: Handle) -> Self {
        Self {
            path,
            count: 0,
            example,
            born: 0,
            least: u32::MAX,
            most: 0,
            floor: None,
            peak: 0,
            noted_total: 0,
            base: (0, 0),
            rises: 0,
            reported: None,
        }
    }

    /// Ends a window of this length. Returns how far it has risen, if it has to be reported.
    fn close(&mut self, window: Ticks) -> Option<Rise> {
        let (least, most) = (self.least, self.most);
        match self.floor.is_some_and(|it| least > it) {
            true => self.rises = self.rises.saturating_add(1),
            false => (self.rises, self.base) = (0, (least, most)),
        }
        (self.floor, self.peak) = (Some(least), most);
        (self.least, self.most) = (u32::MAX, 0);
        // A few rises can be chance, but not a floor that is above the old peaks.
        (self.rises >= RISES.into() && least > self.base.1).then(|| Rise {
            count: least,
            by: least.saturating_sub(self.base.0),
            span: window.saturating_mul(self.rises.into()),
        })
    }
}

struct State {
    series: Array<Option<Series>>,
    used: u32,
    shares: Shares,
    window: Ticks,
    next_sample: Ticks,
    window_end: Ticks,
}

impl State {
    /// Counts a series in, or with a `sign` of -1 out.
    fn count(&mut self, path: &Path, sign: i32) {
        self.used = self.used.wrapping_add_signed(sign);
        path.tenant.inspect(|tenant| self.shares.add(*tenant, sign));
    }

    fn find(&self, path: &Path) -> Option<&Series> {
        let near = self.series.iter().skip(path.first_place()).take(REACH);
        near.flatten().find(|series| series.path == *path)
    }
}

pub(crate) struct Growth(Lock<State>);

impl Growth {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        let series = Array::new(PLACES + REACH, || None)?;
        let state = State {
            series,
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
        state.series.bytes().saturating_add(state.shares.bytes())
    }

    /// Adds to the present sample. Returns false if a path had to be left out, this one or another.
    fn add(&self, path: Path, example: Handle, born: Ticks, count: u32) -> bool {
        let state = &mut *self.0.lock();
        let free = (PLACES as u32).saturating_sub(state.used);
        let usage = path.tenant.map(|tenant| state.shares.usage(tenant));
        let has_share = usage.is_none_or(|usage| usage.allows_more(free, SHARE_MULTIPLE));
        let near = state.series.iter_mut().skip(path.first_place()).take(REACH);
        // No process may take the place of one of the kernel's paths, but the reverse is right.
        let rank = |place: &&mut Option<Series>| match place {
            Some(it) if it.path == path => 0,
            None if has_share => 1,
            Some(it) if it.path.tenant.is_some() && path.tenant.is_none() => 2,
            _ => 3,
        };
        let Some(place) = near.min_by_key(rank).filter(|it| rank(it) < 3) else {
            return false;
        };
        let evicted = place
            .take_if(|it| it.path != path)
            .map(|series| series.path);
        let is_new = place.is_none();
        let series = place.get_or_insert(Series::new(path, example));
        if series.count == 0 || (born, example.serial) < (series.born, series.example.serial) {
            (series.example, series.born) = (example, born);
        }
        series.count = series.count.saturating_add(count);
        state.count(&path, is_new.into());
        evicted.inspect(|path| state.count(path, -1)).is_none()
    }
}

impl Checks<'_> {
    /// Whether the core's references on an object can be told from those of its children. They cannot
    /// while the ledger lacks some of the children, whose references would look like the core's own.
    fn has_all_holders(&self, category: Category) -> bool {
        let (coverage, holders) = (&self.ledger.coverage, category.holders());
        coverage.covered_since(holders, Os::now()) && !coverage.lacking().meets(holders)
    }

    /// Counts the object at `index`: the references that it is held by, or else itself.
    fn count_object(&self, growth: &Growth, index: u32, worksheet: &mut Worksheet) -> Option<()> {
        let ledger = self.ledger;
        let slot = ledger.index.slots.get(index)?;
        let object = Some(slot.object.lock()).filter(|it| it.is_live())?;
        let (category, serial, found) = (
            object.category,
            object.label.serial,
            object.is(Object::FOUND),
        );
        let (dev, born) = (object.dev, object.born);
        let maker = (ledger.brief_owner(&object), ledger.tenant(&object));
        let birth_stack = match object.program {
            SiteId::NONE => object.stack,
            program => ledger.symbols.site(program).stack,
        };
        let add = |counted, count: u64| {
            let (owner, tenant) = match counted {
                Counted::Births(_) | Counted::AllObjects => maker,
                Counted::Gets(_) | Counted::AllReferences => (Owner::default(), None),
            };
            let path = Path {
                category,
                dev,
                owner,
                tenant,
                counted,
            };
            let count = u32::try_from(count).unwrap_or(u32::MAX);
            if !growth.add(path, Handle { index, serial }, born, count) {
                ledger.coverage.drops.count(Mask::NONE, Reason::Growth);
            }
        };
        // Puts that we failed to see or to pair do not raise the true count.
        let latest = object.tallies.iter().max_by_key(|tally| tally.last);
        let most = match latest.map_or(UNKNOWN, |tally| tally.before()) {
            UNKNOWN => u64::MAX,
            before => u64::from(before.unsigned_abs()).saturating_add(1),
        };
        worksheet.load(ledger, &object);
        drop(object);
        if !ledger.coverage.shown.has(category)
            || matches!(category, Category::Netdev | Category::Rxe)
        {
            return None;
        }

        let mut is_held = slot.family.get() != 0;
        let children = || ledger.edges.children(&ledger.graph.lock(), slot);
        worksheet.blame(&ledger.symbols, &children, Question::default());
        while let Some(claim) = worksheet.next_claim() {
            let (site, count) = (claim.site, most.min(claim.beyond_children));
            let is_core = |site| ledger.symbols.site(site).is(Site::CORE);
            let is_the_cores = is_core(site) && is_core(claim.keeper);
            if count == 0 || (is_the_cores && !self.has_all_holders(category)) {
                continue;
            }
            // The references that are older than the recording have no path, but are in the total.
            let is_old = site == SiteId::NONE;
            if is_old || !claim.is_first {
                add(Counted::AllReferences, count);
            }
            if !is_old && !claim.is_first {
                add(Counted::Gets(site), count);
                is_held = true;
            }
        }
        if !UNCOUNTED.has(category) {
            add(Counted::AllObjects, 1);
            // An object that something holds is left out. If such objects pile up, so do their holders.
            if !is_held && !found {
                add(Counted::Births(birth_stack), 1);
            }
        }
        Some(())
    }

    fn end_growth(&self, number: u64) {
        let mut store = self.findings.lock();
        if let Some(facts) = store
            .numbered(number)
            .filter(|it| it.life.status == Status::Open)
        {
            facts.life.status = Status::Resolved;
        }
    }

    /// Ends the sample for one series, and its window too if that has a length. It does so only for
    /// `totals`, or else only for the other paths.
    fn judge(
        &self,
        growth: &Growth,
        index: usize,
        window: Option<Ticks>,
        totals: bool,
    ) -> Option<()> {
        let series = *growth.0.lock().series.get(index)?;
        let mut series = series.filter(|series| series.path.total().is_none() == totals)?;
        let count = core::mem::take(&mut series.count);
        (series.least, series.most) = (series.least.min(count), series.most.max(count));
        let rise = window.and_then(|window| {
            let rise = series.close(window);
            let total = series.path.total()?;
            let (floor, peak) = growth
                .0
                .lock()
                .find(&total)
                .map(|total| (total.floor, total.peak))?;
            if series.rises == RISES_TO_NOTE {
                series.noted_total = peak;
            }
            rise.filter(|_| floor > Some(series.noted_total))
        });
        let has_fallen = |(_, then): &mut (u64, u32)| count == 0 || series.floor < Some(*then);
        if let Some((number, _)) = series.reported.take_if(has_fallen) {
            self.end_growth(number);
        }
        if let Some(rise) = rise {
            let fate =
                self.file_whole(Type::Growth, Some(series.example), SiteId::NONE, &|facts| {
                    facts.life.rise = Some(rise);
                    if let Counted::Gets(site) = series.path.counted {
                        facts.rising = Some(site);
                    }
                    facts.headline.provoked = series.path.tenant.is_some();
                });
            if let Fate::Kept(number) = fate {
                let first = series.reported.map_or(rise.count, |it| it.1);
                series.reported = Some((number, first));
            }
        }
        let mut state = growth.0.lock();
        *state.series.get_mut(index)? = Some(series).filter(|_| count != 0);
        if count == 0 {
            state.count(&series.path, -1);
        }
        Some(())
    }

    /// Counts the ledger if that is due, for windows of this length. Zero counts nothing. Only one
    /// may run at a time. May sleep.
    pub(crate) fn watch_growth(&self, growth: &Growth, window: Ticks) {
        let (now, mut state) = (Os::now(), growth.0.lock());
        if state.window != window {
            (state.window, state.next_sample) = (window, now);
            state.window_end = now.saturating_add(window);
        }
        if window == 0 || now < state.next_sample {
            return;
        }
        let ends = now >= state.window_end;
        state.next_sample = now.saturating_add(window / SAMPLES);
        if ends {
            let end = state.window_end.saturating_add(window);
            state.window_end = if end > now {
                end
            } else {
                now.saturating_add(window)
            };
        }
        drop(state);

        let high = self.ledger.graph.lock().slots.high();
        let counted = self.findings.drafts.lend(|draft| {
            for index in 1..=high {
                Os::relax();
                self.count_object(growth, index, &mut draft.worksheet);
            }
        });
        if counted.is_none() {
            return self.ledger.coverage.drops.count(Mask::NONE, Reason::Growth);
        }
        for totals in [true, false] {
            for index in 0..PLACES + REACH {
                Os::relax();
                self.judge(growth, index, ends.then_some(window), totals);
            }
        }
    }
}
