// SPDX-License-Identifier: GPL-2.0

//! The stack of a blocked thread, as sites.

use crate::{
    engine::{
        symbols::SiteId,
        unwind::FRAMES,
        Recorder, //
    },
    os::{
        blocked,
        cpu, //
    }, //
};

/// How many frames of a stack are searched.
const DEPTH: usize = 40;

/// How many blocked threads are listed in one pass over all threads.
pub(super) const THREADS_AT_ONCE: usize = 1024;

/// A thread that polls is on a CPU now and then, and has no stack to show. Its timer often fires
/// together with ours. So before a verdict rests on a thread's absence, we look this many times.
pub(super) const LOOKS: usize = 4;

/// Sleeps between two looks.
pub(super) fn pause() {
    cpu::sleep_millis(1);
}

/// Calls `visit` with each blocked thread, in each of so many `looks`. May sleep.
pub(super) fn search(buffer: &mut [u32], looks: usize, mut visit: impl FnMut(u32)) {
    for look in 0..looks {
        if look > 0 {
            pause();
        }
        blocked::for_each(buffer, &mut visit);
    }
}

/// The return addresses of a thread, innermost first. There are none unless it was blocked.
pub(super) struct Stack {
    addresses: [usize; DEPTH],
    len: usize,
}

impl Stack {
    pub(super) fn of(thread: u32) -> Self {
        let mut addresses = [0; DEPTH];
        let len = blocked::stack_of(thread, &mut addresses).len();
        Self { addresses, len }
    }

    pub(super) fn addresses(&self) -> &[usize] {
        self.addresses.get(..self.len).unwrap_or(&[])
    }

    /// The site of each address. That takes room in the recorder's tables, so ask only for a stack that matters.
    pub(super) fn sites<'a>(
        &'a self,
        recorder: &'a Recorder,
    ) -> impl Iterator<Item = SiteId> + Clone + 'a {
        self.addresses()
            .iter()
            .map(|address| recorder.site_at(*address))
    }

    /// Where the thread sleeps, with its callers. The scheduler's own frames are left out.
    pub(super) fn site(&self, recorder: &Recorder) -> SiteId {
        let symbols = &recorder.symbols;
        let is_schedulers = |site: &SiteId| {
            let function = symbols.site(*site).stem;
            symbols.is(function, |name| {
                name.starts_with(b"schedule") || name == b"__schedule"
            })
        };
        let mut frames = [SiteId::NONE; FRAMES];
        let shown = self.sites(recorder).skip_while(is_schedulers);
        let len = frames
            .iter_mut()
            .zip(shown)
            .map(|(to, from)| *to = from)
            .count();
        let [first, ..] = frames;
        recorder.with_stack(first, recorder.stack(frames.get(..len).unwrap_or(&[])))
    }
}
