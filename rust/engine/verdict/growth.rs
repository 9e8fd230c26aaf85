// SPDX-License-Identifier: GPL-2.0

//! Finds the call paths whose objects or references keep rising.
//!
//! Load comes and goes, but a leak raises the floor. So the ledger is counted several times in each
//! window, and a path is judged by its least count there.

use super::{
    filing::Fate,
    finding::{
        Rise,
        Status,
        Type, //
    },
    worksheet::Worksheet,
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
            symbols::{
                Name,
                SiteId,
                StackId, //
            }, //
        },
        ledger::object::{
            Count,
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

/// How many paths can be followed, and how far from its hash each can lie.
const PATHS: usize = 8192;
const REACH: usize = 32;

/// These come and go with the host's hardware and addresses, or with other objects.
const UNCOUNTED: Mask = Mask::FIXTURES.with(Mask::of(&[Category::Device, Category::Netdev]));

/// The objects that one owner made through one stack, or the references taken through one path.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Path {
    category: Category,
    dev: Name,
    /// The default for references, whose objects can be anybody's.
    owner: Owner<u32>,
    stack: StackId,
    get: Option<SiteId>,
}

impl Path {
    fn is_tenants(&self) -> bool {
        matches!(self.owner, Owner::Process(_))
    }

    fn hash(&self) -> usize {
        let (Owner::Process(owner) | Owner::Module(Name(owner))) = self.owner;
        let words = [self.category as u32, self.dev.0, owner, self.stack.0];
        let mix = |hash: u32, word: u32| (hash.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b9);
        (words.into_iter().fold(0, mix) >> 16) as usize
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
    /// The least in the last window, if it has had one.
    floor: Option<u32>,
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
        (self.floor, self.least, self.most) = (Some(least), u32::MAX, 0);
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
    window: Ticks,
    next_sample: Ticks,
    window_end: Ticks,
}

pub(crate) struct Growth(Lock<State>);

impl Growth {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        let series = Array::new(PATHS + REACH, || None)?;
        let state = State {
            series,
            window: 0,
            next_sample: 0,
            window_end: 0,
        };
        Ok(Self(Lock::new(LockClass::Leaf, state)))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.lock().series.bytes()
    }

    /// Adds to the present sample. Returns false if a path had to be left out, this one or another.
    fn add(&self, path: Path, example: Handle, born: Ticks, count: u32) -> bool {
        let (state, start) = (&mut *self.0.lock(), path.hash() % PATHS);
        let near = state.series.iter_mut().skip(start).take(REACH);
        // No process may take the place of one of the kernel's paths, but the reverse is right.
        let rank = |place: &&mut Option<Series>| match place {
            Some(it) if it.path == path => 0,
            None => 1,
            Some(it) if it.path.is_tenants() && !path.is_tenants() => 2,
            Some(_) => 3,
        };
        let Some(place) = near.min_by_key(rank).filter(|it| rank(it) < 3) else {
            return false;
        };
        let evicted = place.take_if(|it| it.path != path);
        let series = place.get_or_insert(Series::new(path, example));
        if series.count == 0 || (born, example.serial) < (series.born, series.example.serial) {
            (series.example, series.born) = (example, born);
        }
        series.count = series.count.saturating_add(count);
        evicted.is_none()
    }
}

impl Checks<'_> {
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
        let (dev, born, maker) = (object.dev, object.born, ledger.brief_owner(&object));
        let birth_stack = match object.program {
            SiteId::NONE => object.stack,
            program => ledger.symbols.site(program).stack,
        };
        let add = |owner, stack, get, count: u64| {
            let path = Path {
                category,
                dev,
                owner,
                stack,
                get,
            };
            let count = u32::try_from(count).unwrap_or(u32::MAX);
            if !growth.add(path, Handle { index, serial }, born, count) {
                ledger.coverage.drops.count(Mask::NONE, Reason::Growth);
            }
        };
        let count = worksheet.load(ledger, &object);
        drop(object);
        if !ledger.coverage.shown.has(category)
            || matches!(category, Category::Netdev | Category::Rxe)
        {
            return None;
        }

        let mut is_held = slot.family.get() != 0;
        worksheet.settle(&ledger.symbols, false);
        if count == Count::Probed {
            let children = ledger.edges.children(&ledger.graph.lock(), slot);
            // A connection holds its GID entry up to twice more than its CM id does.
            let more = if children.has_cm_id {
                children.count.saturating_mul(2)
            } else {
                0
            };
            worksheet.discount(children.references.saturating_add(more.into()));
        }
        // Puts that we failed to see or to pair do not raise the true count.
        let latest = worksheet.rows().iter().max_by_key(|it| it.tally.last);
        let most = match latest.map_or(UNKNOWN, |it| it.tally.before()) {
            UNKNOWN => u64::MAX,
            before => u64::from(before.unsigned_abs()).saturating_add(1),
        };
        for row in worksheet.rows().iter().filter(|it| it.left > 0) {
            let site = row.tally.key.site();
            if site != worksheet.birth && site != SiteId::NONE {
                let count = most.min(row.left as u64);
                add(Owner::default(), row.site.stack, Some(site), count);
                is_held = true;
            }
        }
        // If what holds it rises too, that is the leak. If not, neither can this.
        if !is_held && !found && !UNCOUNTED.has(category) {
            add(maker, birth_stack, None, 1);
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

    /// Ends the sample for one series, and its window too if that has a length.
    fn judge(&self, growth: &Growth, index: usize, window: Option<Ticks>) -> Option<()> {
        let mut series = (*growth.0.lock().series.get(index)?)?;
        let count = core::mem::take(&mut series.count);
        (series.least, series.most) = (series.least.min(count), series.most.max(count));
        let rise = window.and_then(|it| series.close(it));
        let has_fallen = |(_, then): &mut (u64, u32)| count == 0 || series.floor < Some(*then);
        if let Some((number, _)) = series.reported.take_if(has_fallen) {
            self.end_growth(number);
        }
        if let Some(rise) = rise {
            let fate = self.file(Type::Growth, Some(series.example), SiteId::NONE, &|facts| {
                (facts.life.rise, facts.rising) = (Some(rise), series.path.get);
                facts.headline.provoked = series.path.is_tenants();
            });
            if let Fate::Kept(number) = fate {
                let first = series.reported.map_or(rise.count, |it| it.1);
                series.reported = Some((number, first));
            }
        }
        *growth.0.lock().series.get_mut(index)? = Some(series).filter(|_| count != 0);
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
        for index in 0..PATHS + REACH {
            Os::relax();
            self.judge(growth, index, ends.then_some(window));
        }
    }
}
