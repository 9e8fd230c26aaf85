// SPDX-License-Identifier: GPL-2.0

//! The values of the module parameters. They can be set before start-up, and during teardown.

use crate::{
    control,
    engine::{
        Config,
        Level,
        Mask,
        MaskError, //
    },
    report::{
        self,
        Escaped, //
    },
    sys::{
        cpu,
        params::{
            Locked,
            Param, //
        }, //
    }, //
};
use core::{
    fmt,
    ops::RangeInclusive,
    sync::atomic::{
        AtomicU32,
        Ordering::Relaxed, //
    }, //
};
use kernel::prelude::*;

const STUCK_SECS_RANGE: RangeInclusive<u32> = 1..=7 * 24 * 3600;
const RING_KB_RANGE: RangeInclusive<u32> = 4..=65536;
const MAX_OBJECTS_RANGE: RangeInclusive<u32> = 16..=1 << 26;

/// The default rings of one category share this much, within the bounds below.
const CATEGORY_KB: u32 = 8192;
const DEFAULT_RING_KB: RangeInclusive<u32> = 32..=256;

static DEBUG_MASK: AtomicU32 = AtomicU32::new(Mask::DEFAULT.bits());
static STACK_MASK: AtomicU32 = AtomicU32::new(0);
static DEBUG_LEVEL: AtomicU32 = AtomicU32::new(Level::Off as u32);
static STUCK_SECS: AtomicU32 = AtomicU32::new(10);

pub(crate) fn debug_mask() -> Mask {
    Mask::from_bits(DEBUG_MASK.load(Relaxed))
}

#[inline(always)]
pub(crate) fn stack_mask() -> Mask {
    Mask::from_bits(STACK_MASK.load(Relaxed))
}

pub(crate) fn debug_level() -> Level {
    Level::from_number(DEBUG_LEVEL.load(Relaxed) as usize).unwrap_or(Level::Off)
}

pub(crate) fn stuck_secs() -> u32 {
    STUCK_SECS.load(Relaxed)
}

/// Says why a value is refused, in the log and in history.
#[track_caller]
fn refuse(why: fmt::Arguments<'_>) -> Error {
    report::live::refusal(why);
    EINVAL
}

/// As much of a user's word as a log line has room for.
fn quoted(word: &[u8]) -> Escaped<'_> {
    Escaped(word.get(..32).unwrap_or(word))
}

fn mask(name: &str, old: Mask, text: &[u8]) -> Result<u32> {
    old.parse(text)
        .map(Mask::bits)
        .map_err(|error| match error {
            MaskError::Empty => {
                refuse(format_args!("{name}: no value; for no category write none"))
            }
            MaskError::UnknownName(word) => refuse(format_args!(
                "{name}: unknown category '{}'; use {}",
                quoted(word),
                Mask::ALL
            )),
            MaskError::UnknownBit(word, bit) => refuse(format_args!(
                "{name}: '{}' has bit {bit}, which is no category",
                quoted(word)
            )),
        })
}

fn bounded(name: &str, value: Option<u32>, range: RangeInclusive<u32>) -> Result<u32> {
    let (least, most) = (range.start(), range.end());
    let fits = value.filter(|it| range.contains(it));
    fits.ok_or_else(|| {
        refuse(format_args!(
            "{name}: must be a whole number from {least} to {most}"
        ))
    })
}

pub(crate) fn set(lock: &Locked, param: Param, text: &[u8]) -> Result {
    match param {
        Param::DebugMask => {
            let old = DEBUG_MASK.swap(mask("debug_mask", debug_mask(), text)?, Relaxed);
            control::apply(lock).inspect_err(|_| {
                DEBUG_MASK.store(old, Relaxed);
                let _ = control::apply(lock);
            })?;
        }
        Param::StackMask => {
            STACK_MASK.store(mask("stack_mask", stack_mask(), text)?, Relaxed);
            control::apply(lock)?;
        }
        Param::DebugLevel => {
            let level = Level::parse(text).ok_or_else(|| {
                let word = quoted(text.trim_ascii());
                refuse(format_args!(
                    "debug_level: '{word}' is not off, error, warn, info or debug"
                ))
            })?;
            DEBUG_LEVEL.store(level as u32, Relaxed);
            control::apply(lock)?;
        }
        Param::StuckSecs => {
            let seconds = core::str::from_utf8(text.trim_ascii())
                .ok()
                .and_then(|it| it.parse().ok());
            STUCK_SECS.store(bounded("stuck_secs", seconds, STUCK_SECS_RANGE)?, Relaxed);
        }
    }
    Ok(())
}

pub(crate) fn show(param: Param, out: &mut dyn fmt::Write) -> fmt::Result {
    match param {
        Param::DebugMask => writeln!(out, "{}", debug_mask()),
        Param::StackMask => writeln!(out, "{}", stack_mask()),
        Param::DebugLevel => writeln!(out, "{}", debug_level().name()),
        Param::StuckSecs => writeln!(out, "{}", stuck_secs()),
    }
}

/// Checks the parameters that bound memory.
pub(crate) fn config(lock: &Locked) -> Result<Config> {
    let cpus = cpu::ids();
    let share = CATEGORY_KB.checked_div(cpus).unwrap_or(0);
    let default = share
        .max(*DEFAULT_RING_KB.start())
        .min(*DEFAULT_RING_KB.end());
    let ring_kb = bounded("ring_kb", lock.ring_kb().or(Some(default)), RING_KB_RANGE)?;
    let ring_kb = 1u32.wrapping_shl(ring_kb.checked_ilog2().unwrap_or(0));
    lock.set_ring_kb(ring_kb);

    let ring_bytes = (ring_kb as usize).saturating_mul(1024);
    let rings = (cpus as usize).saturating_mul(crate::engine::Category::COUNT);
    if ring_bytes.saturating_mul(rings) > cpu::memory_bytes() / 4 {
        return Err(refuse(format_args!(
            "ring_kb: {rings} such rings would take over a fourth of memory"
        )));
    }
    Ok(Config {
        cpus,
        ring_bytes,
        max_objects: bounded("max_objects", Some(lock.max_objects()), MAX_OBJECTS_RANGE)?,
        origin: lock.origin(),
    })
}
