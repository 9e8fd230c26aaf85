// SPDX-License-Identifier: GPL-2.0

//! Walks the running stack at a small part of the unwinder's cost.
//!
//! A return address fixes the size of its frame. So the unwinder is asked once about each address,
//! and from then on a frame takes one lookup and one load.

use super::storage::Cache;
use crate::os::platform::{
    Boxed,
    Frame,
    NoMemory,
    Os,
    Platform,
    Step, //
};
use core::sync::atomic::{
    AtomicBool,
    AtomicU64,
    Ordering::Relaxed, //
};

/// The most frames that a stack keeps.
pub(crate) const FRAMES: usize = 14;

/// The most frames that we, and the kernel's probes, put on top of those.
const OWN_FRAMES: usize = 14;

const WORD: usize = size_of::<usize>();

/// What `check_walks` has found.
#[derive(Default)]
pub(crate) struct WalkCounts {
    pub(crate) checked: AtomicU64,
    /// Those that had no need of the unwinder.
    pub(crate) cached: AtomicU64,
    pub(crate) differed: AtomicU64,
}

pub(crate) struct Unwinder {
    steps: Cache,
    /// Whether each walk is compared with the unwinder's.
    pub(crate) checking: AtomicBool,
    pub(crate) counts: Boxed<WalkCounts>,
}

#[inline(always)]
fn mix(hash: usize, address: usize) -> usize {
    let mixed = (hash ^ address).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed.rotate_left(29)
}

/// The key under which what is known of these words is cached, such as the id of a path.
pub(crate) fn hash(seed: usize, addresses: &[usize]) -> usize {
    addresses.iter().copied().fold(seed, mix)
}

/// The unwinder's own answer. Returns how many addresses it found.
#[cold]
#[inline(never)]
fn unwind(from: &Frame, addresses: &mut [usize]) -> usize {
    let mut buffer = [0; FRAMES + OWN_FRAMES];
    let found = Os::stack(from, addresses.len(), &mut buffer).iter();
    let found = found.skip_while(|it| **it != from.ip);
    let copies = addresses.iter_mut().zip(found);
    copies.map(|(to, from)| *to = *from).count()
}

/// # Safety
///
/// `address` is aligned, and lies in the running stack.
#[inline(always)]
unsafe fn read(address: usize) -> usize {
    // SAFETY: As the caller has promised.
    unsafe { (address as *const usize).read_volatile() }
}

/// The part of the running stack that a walk has yet to pass. `frame.sp` is aligned, and the
/// stack goes on for `words_left` from there.
struct Rest {
    frame: Frame,
    words_left: usize,
    /// The stack pointer that `frame.fp` goes with. A frame that is passed by size loses it.
    linked_sp: usize,
}

impl Rest {
    #[inline(always)]
    fn new(frame: Frame) -> Option<Self> {
        let end = Os::stack_end(frame.sp);
        (frame.sp % WORD == 0 && frame.sp < end).then_some(Self {
            frame,
            words_left: end.wrapping_sub(frame.sp) / WORD,
            linked_sp: frame.sp,
        })
    }

    #[inline(always)]
    fn has_link(&self) -> bool {
        self.frame.sp == self.linked_sp
    }

    /// Goes on to the caller, if `size` is aligned and within the stack. The constants of
    /// [`Step`] are too small to be aligned.
    #[inline(always)]
    fn pass(&mut self, size: usize) -> Option<()> {
        // A size that is not aligned becomes far too large.
        let words = size.rotate_right(WORD.ilog2());
        if words.wrapping_sub(1) >= self.words_left {
            return None;
        }
        self.words_left = self.words_left.wrapping_sub(words);
        self.frame.sp = self.frame.sp.wrapping_add(size);
        // SAFETY: It is aligned, and between the old stack pointer and the end of the stack.
        self.frame.ip = unsafe { read(self.frame.sp.wrapping_sub(WORD)) };
        Some(())
    }

    /// The same by the frame pointer. An interrupt's is not aligned.
    #[inline(always)]
    fn follow_link(&mut self) -> Option<()> {
        let Frame { fp, sp, .. } = self.frame;
        let next = fp.checked_add(2 * WORD)?;
        if fp % WORD != 0 || fp < sp {
            return None;
        }
        self.words_left = self.words_left.checked_sub(next.wrapping_sub(sp) / WORD)?;
        // SAFETY: Both words are aligned, and between the stack pointer and the end of the stack.
        let (fp, ip) = unsafe { (read(fp), read(fp.wrapping_add(WORD))) };
        (self.frame, self.linked_sp) = (Frame { ip, sp: next, fp }, next);
        Some(())
    }
}

impl Unwinder {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        Ok(Self {
            steps: Cache::new()?,
            checking: AtomicBool::new(false),
            counts: Boxed::new(|| Ok(WalkCounts::default()))?,
        })
    }

    /// Call it when code comes or goes, since other code may have its addresses next.
    pub(crate) fn forget(&self) {
        self.steps.clear();
    }

    pub(crate) fn bytes(&self) -> usize {
        self.steps.bytes()
    }

    fn learn(&self, frame: &Frame) -> Step {
        self.steps.get(frame.ip).map(Step).unwrap_or_else(|| {
            let step = Os::step(frame);
            self.steps.set(frame.ip, step.0);
            step
        })
    }

    /// For an address that is new, or is a tracer's. Returns the true one, and its step.
    #[inline(never)]
    fn resolve(&self, ip: usize, sp: usize, fp: usize) -> (usize, Step) {
        let mut frame = Frame { ip, sp, fp };
        if self.learn(&frame) == Step::TRACER {
            frame.ip = Os::true_caller(&frame);
        }
        (frame.ip, self.learn(&frame))
    }

    /// Folds up to `depth` return addresses into `state`. Also returns whether the cache was
    /// enough. `None` if only the unwinder can tell.
    #[inline(always)]
    fn fold<S>(
        &self,
        from: &Frame,
        depth: usize,
        mut state: S,
        add: impl Fn(S, usize) -> S,
    ) -> Option<(S, bool)> {
        let (mut rest, guess) = (Rest::new(*from)?, self.steps.guesser());
        // This loop makes no call, so all that it needs stays in registers.
        for left in (0..depth).rev() {
            let address = rest.frame.ip;
            // No stack is as large as a wrong guess.
            let step = guess(address);
            if rest.pass(step as usize).is_none() {
                return match step == Step::LAST.0.into() {
                    true => Some((add(state, address), true)),
                    false => self.fold_rest(rest, left.wrapping_add(1), state, add),
                };
            }
            state = add(state, address);
        }
        Some((state, true))
    }

    /// Goes on from a frame that takes more than its size to pass.
    #[inline(never)]
    fn fold_rest<S>(
        &self,
        mut rest: Rest,
        depth: usize,
        mut state: S,
        add: impl Fn(S, usize) -> S,
    ) -> Option<(S, bool)> {
        let mut cached = true;
        for _ in 0..depth {
            let mut address = rest.frame.ip;
            let mut step = self.steps.get(address).map_or(Step::TRACER, Step);
            if step == Step::TRACER {
                let fp = if rest.has_link() { rest.frame.fp } else { 0 };
                (address, step) = self.resolve(address, rest.frame.sp, fp);
                cached = false;
            }
            let passed = match step {
                Step::TRACER => break,
                Step::LINKED if rest.has_link() => rest.follow_link(),
                Step::LINKED | Step::VARIES => return None,
                _ => rest.pass(step.0 as usize),
            };
            state = add(state, address);
            if passed.is_none() {
                break;
            }
        }
        Some((state, cached))
    }

    /// The [`hash`] of what `walk` would give, with nothing stored on the way. `None` if it takes
    /// `walk` itself to tell.
    #[inline(always)]
    pub(crate) fn hash(&self, seed: usize, from: &Frame, depth: usize) -> Option<usize> {
        match self.checking.load(Relaxed) {
            true => None,
            false => self.fold(from, depth, seed, mix).map(|(hash, _)| hash),
        }
    }

    /// The return addresses from `from` outward, for as far as `buffer` goes.
    #[inline(always)]
    pub(crate) fn walk<'a>(&self, from: &Frame, buffer: &'a mut [usize]) -> &'a [usize] {
        let depth = buffer.len();
        let walked = self.fold(from, depth, buffer.iter_mut(), |mut places, address| {
            places.next().into_iter().for_each(|it| *it = address);
            places
        });
        let (len, cached) = match walked {
            Some((places, cached)) => (depth.wrapping_sub(places.len()), cached),
            None => (unwind(from, buffer), false),
        };
        let addresses = buffer.get(..len).unwrap_or(&[]);
        if self.checking.load(Relaxed) {
            self.check(from, addresses, cached);
        }
        addresses
    }

    #[cold]
    #[inline(never)]
    fn check(&self, from: &Frame, addresses: &[usize], cached: bool) {
        let mut buffer = [0; FRAMES];
        let expected = buffer.get_mut(..addresses.len()).unwrap_or(&mut []);
        unwind(from, expected);
        let (counts, differs) = (&self.counts, expected != addresses);
        counts.checked.fetch_add(1, Relaxed);
        counts.cached.fetch_add(cached.into(), Relaxed);
        counts.differed.fetch_add(differs.into(), Relaxed);
    }
}
