// SPDX-License-Identifier: GPL-2.0

//! Routes and walks find the addresses that a made-up stack was built from, and never leave it.

use crate::{
    engine::{
        symbols::SiteId,
        unwind::{Question, Route, Routes, Unwinder, FRAMES},
        Category, Mask,
    },
    os::{
        platform::{Frame, Step},
        stack::{Running, RUNNING, STEPS, UNWINDS},
    },
    rig::{for_seeds, Rig},
};
use fastrand::Rng;
use std::sync::atomic::Ordering::Relaxed;

const WORD: usize = size_of::<usize>();
const WORDS: usize = 1024;
const OUTSIDE: usize = 0xbad08;

/// The stack is the first half of it.
#[repr(align(4096))]
struct Memory([usize; WORDS]);

/// A made-up return address has a number above its step.
fn address(number: usize, step: Step, place: u32) -> usize {
    number << 24 | (step.0 | place << Step::PLACE_SHIFT) as usize
}

fn step_of(address: usize) -> Step {
    Step(address as u32 & 0xff_ffff)
}

fn sized(number: usize, words: u32, place: u32) -> usize {
    address(number, Step(words * WORD as u32), place)
}

/// Functions with frames of every shape. Only the unwinder can pass the last two.
fn functions() -> [usize; 11] {
    [
        sized(1, 1, 0),
        sized(2, 3, 0),
        sized(3, 7, 2),
        sized(4, 12, 5),
        sized(5, 12, 5),
        address(6, Step::LINKED, 0),
        address(7, Step::LINKED, 3),
        address(8, Step::LINKED, 0) | Step::OURS as usize,
        sized(9, 4, 2) | Step::OURS as usize,
        sized(10, 9, Step::LOST.into()),
        address(11, Step::UNKNOWN, 0),
    ]
}

impl Memory {
    fn new() -> Box<Self> {
        Box::new(Self([OUTSIDE; WORDS]))
    }

    fn at(&self, index: usize) -> usize {
        self.0.as_ptr() as usize + index * WORD
    }

    fn run(&self, running: Running, ip: usize, sp: usize, fp: usize) -> Frame {
        let bounds = self.at(0)..self.at(WORDS / 2);
        RUNNING.set(Running { bounds, ..running });
        // SAFETY: It is in the stack, and no test here recycles routes while it follows one.
        unsafe { Frame::new(ip, self.at(sp), fp) }
    }

    /// Pushes the frames of `calls`, outermost first, as the CPU would. Frames that can vary in size do,
    /// and a tracer replaces some of the return addresses if `is_traced`.
    fn call(&mut self, rng: &mut Rng, calls: &[usize], is_traced: bool) -> Frame {
        self.0[..WORDS / 2].fill_with(|| functions()[rng.usize(..5)]);
        let mut running = Running::default();
        let (mut ip, mut sp, mut fp) =
            (address(20, Step::LAST, 0), WORDS / 2 - rng.usize(1..32), 1);
        running.addresses.push(ip);
        for &function in calls {
            let (step, top) = (step_of(function), sp);
            self.0[top - 1] = ip;
            if is_traced && rng.u8(..4) == 0 {
                self.0[top - 1] = address(21, Step::TRACER, 0);
                running.replaced.insert(self.at(top), ip);
            }
            let place = usize::from(step.place());
            if let Some(size) = step.size() {
                sp = top - size / WORD;
                if place != 0 {
                    self.0[top - place.min(size / WORD)] = std::mem::replace(&mut fp, 0);
                }
            } else {
                let link = top - 2 - if place == 0 { 0 } else { rng.usize(1..4) };
                self.0[link] = std::mem::replace(&mut fp, self.at(link));
                if place != 0 {
                    self.0[link - place] = self.at(top);
                }
                sp = link - place - rng.usize(..8);
            }
            ip = function;
            running.addresses.extend((!step.is_ours()).then_some(ip));
        }
        running.addresses.reverse();
        self.run(running, ip, sp, fp)
    }
}

fn expected(depth: usize) -> Vec<usize> {
    RUNNING.with_borrow(|running| running.addresses.iter().copied().take(depth).collect())
}

/// Gives each list of addresses a number, as the ledger does, and counts how it got there.
struct Finder {
    unwinder: Unwinder,
    routes: Routes,
    answers: Vec<Vec<usize>>,
    quick: usize,
    slow: usize,
    walked: usize,
}

impl Finder {
    fn new() -> Self {
        Self {
            unwinder: Unwinder::new().unwrap(),
            routes: Routes::new().unwrap(),
            answers: Vec::new(),
            quick: 0,
            slow: 0,
            walked: 0,
        }
    }

    fn find(&mut self, from: &Frame, depth: usize) -> Vec<usize> {
        let (question, ticket) = (Question(depth as u32 * 2), self.routes.ticket());
        let (mut route, mut buffer) = (Route::new(from), [0; FRAMES]);
        let walked = self.unwinder.walk(from, &mut buffer[..depth], &mut route);
        let known = self.routes.find(question, from);
        match (self.routes.find_quickly(question, from), known) {
            (None, None) => self.walked += 1,
            (None, Some(_)) => self.slow += 1,
            (quick, _) => {
                assert_eq!(quick, known);
                self.quick += 1;
            }
        }
        match known {
            Some(known) => assert_eq!(self.answers[known as usize], walked),
            None => {
                let answer = self.answers.len() as u32;
                self.routes.add(ticket, question, &route, answer);
                self.answers.push(walked.into());
            }
        }
        walked.into()
    }
}

fn some_calls(rng: &mut Rng, among: &[usize], most: usize) -> Vec<usize> {
    let len = rng.usize(1..=most);
    Vec::from_iter((0..len).map(|_| among[rng.usize(..among.len())]))
}

#[test]
fn a_route_gives_what_a_walk_does_and_a_walk_what_was_called() {
    let mut memory = Memory::new();
    for_seeds(20, |rng| {
        let mut finder = Finder::new();
        let programs = Vec::from_iter((0..40).map(|_| some_calls(rng, &functions(), 18)));
        for _ in 0..1000 {
            let (calls, is_traced) = (&programs[rng.usize(..programs.len())], rng.u8(..8) == 0);
            let from = memory.call(rng, calls, is_traced);
            for depth in [1, 5, FRAMES] {
                assert_eq!(finder.find(&from, depth), expected(depth), "{calls:x?}");
            }
        }
        let counts = [finder.quick, finder.slow, finder.walked];
        assert!(
            counts.iter().all(|count| *count > 100),
            "a way is untried: {counts:?}"
        );
    });
}

#[test]
fn frames_that_vary_in_size_need_one_walk_and_no_unwinder() {
    let (mut memory, all) = (Memory::new(), functions());
    for_seeds(200, |rng| {
        let calls = some_calls(rng, &all[..9], 12);
        let mut finder = Finder::new();
        for _ in 0..20 {
            let from = memory.call(rng, &calls, false);
            assert_eq!(finder.find(&from, FRAMES), expected(FRAMES));
        }
        assert_eq!((finder.walked, UNWINDS.get()), (1, 0));
    });
}

#[test]
fn a_full_table_gives_right_answers_and_asks_to_be_recycled() {
    let (mut memory, mut finder, rng) = (Memory::new(), Finder::new(), &mut Rng::with_seed(1));
    let mut run = |finder: &mut Finder, callers: std::ops::Range<usize>| {
        finder.walked = 0;
        for caller in callers {
            let calls = [
                sized(caller % 200, 2, 0),
                sized(caller / 200, 3, 0),
                functions()[1],
            ];
            let from = memory.call(rng, &calls, false);
            assert_eq!(finder.find(&from, 5), expected(5));
        }
        finder.walked
    };
    assert_eq!(run(&mut finder, 0..6000), 6000);
    assert_eq!(run(&mut finder, 0..4000), 0);
    assert_eq!(run(&mut finder, 5000..6000), 1000);
    assert!(!finder.routes.wants_recycling());

    finder.routes.forget();
    assert!(finder.routes.wants_recycling());
    // SAFETY: There is no other thread.
    unsafe { finder.routes.recycle(|| {}) };
    assert_eq!(run(&mut finder, 5000..6000), 1000);
    assert_eq!(run(&mut finder, 5000..6000), 0);
}

#[test]
fn an_answer_from_before_the_routes_were_forgotten_is_not_kept() {
    let (mut memory, routes) = (Memory::new(), Routes::new().unwrap());
    let from = memory.call(&mut Rng::with_seed(1), &functions()[..1], false);
    let (early, question) = (routes.ticket(), Question(2));
    routes.forget();
    routes.add(early, question, &Route::new(&from), 7);
    assert_eq!(routes.find(question, &from), None);
    routes.add(routes.ticket(), question, &Route::new(&from), 8);
    assert_eq!(routes.find(question, &from), Some(8));
}

#[test]
fn a_stack_of_nonsense_is_never_left() {
    let (mut memory, mut finder, mut longest) = (Memory::new(), Finder::new(), 0);
    let (start, first) = (memory.at(0), WORDS / 2 - 40);
    for_seeds(20_000, |rng| {
        let sp = rng.usize(first..WORDS / 2);
        let mut word = || match rng.usize(..3) {
            0 => start + rng.usize(first - 8..WORDS / 2 + 8) * WORD + rng.usize(..9) / 8,
            _ => functions()[rng.usize(1..7)],
        };
        memory.0[first..WORDS / 2].fill_with(&mut word);
        let from = memory.run(Running::default(), word(), sp, word());
        let found = finder.find(&from, rng.usize(2..=6));
        assert!(!found.contains(&OUTSIDE), "{found:x?}");
        finder.find(&from, found.len().max(1));
        longest = longest.max(found.len());
    });
    assert!(
        longest == 6 && finder.quick > 100,
        "{longest} {}",
        finder.quick
    );
}

#[test]
fn a_path_follows_the_settings_and_outlives_a_collection() {
    let (rig, mut memory, rng) = (Rig::new(), Memory::new(), &mut Rng::with_seed(1));
    let from = memory.call(rng, &functions()[..7], false);
    let frames = |path: SiteId| {
        let frames = rig.symbols.frames(rig.symbols.site(path).stack);
        Vec::from_iter(frames.map(|frame| rig.symbols.site(frame).place as usize))
    };
    let site = rig.at("hold");
    rig.symbols.pin(site);
    for (callers, stacked, depth) in [
        (4, Mask::NONE, 5),
        (0, Mask::NONE, 0),
        (2, Mask::ALL, FRAMES),
    ] {
        rig.coverage.callers.store(callers, Relaxed);
        rig.coverage.stacked.set(stacked);
        rig.forget_addresses();
        let steps = STEPS.get();
        for _ in 0..3 {
            for _ in 0..2 {
                assert_eq!(
                    frames(rig.hooked_path(Category::Gid, &from).unwrap()),
                    expected(depth)
                );
                assert_eq!(frames(rig.driver_path(0, site, &from)), expected(depth));
            }
            // Nothing keeps these paths, so their ids go.
            rig.collect_symbols();
        }
        assert_eq!(
            STEPS.get() - steps,
            expected(depth).len(),
            "one question an address"
        );
    }
}
