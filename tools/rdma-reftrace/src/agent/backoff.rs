// SPDX-License-Identifier: GPL-2.0

//! When to try again something that has failed.

use std::cell::Cell;
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// Each pause is four times the one before. So a passing failure heals soon, and a lasting one costs
/// little.
#[derive(Clone, Default)]
pub struct Backoff(Cell<Option<(Instant, Duration)>>);

impl Backoff {
    pub fn fail(&self) {
        if !self.is_paused() {
            let longer = |(_, pause): (_, Duration)| (4 * pause).min(LONGEST_PAUSE);
            let pause = self.0.get().map_or(FIRST_PAUSE, longer);
            self.0.set(Some((Instant::now(), pause)));
        }
    }

    pub fn is_paused(&self) -> bool {
        let failure = self.0.get();
        failure.is_some_and(|(time, pause)| time.elapsed() < pause)
    }
}
