// SPDX-License-Identifier: GPL-2.0

//! The values of the module parameters. They can be set before start-up, and during teardown.

use super::{
    control,
    state::state,
    track::{
        self,
        SharedNames, //
    }, //
};
use crate::{
    engine::{
        coverage::SharedMask,
        runs::Cgroup,
        text::Escaped,
        unwind::FRAMES,
        Category,
        Config,
        Level,
        Mask,
        MaskError, //
    },
    os::{
        cpu,
        error::{
            Error,
            Result,
            EINVAL,
            ENODEV,
            ENOENT, //
        },
        log::{
            self,
            Severity, //
        },
        memory,
        params::{
            Locked,
            Param, //
        },
        platform::Array,
        sync::Rcu,
        thread::Thread, //
    },
    rdma::{
        Cq,
        Pd,
        Qp, //
    },
    report::{
        Live,
        ModuleNames,
        Settings, //
    },
    shared::fields::Field, //
};
use core::{
    fmt,
    ops::RangeInclusive,
    sync::atomic::{
        AtomicBool,
        AtomicU32,
        Ordering::Relaxed, //
    }, //
};

const STUCK_SECS_RANGE: RangeInclusive<u32> = 1..=7 * 24 * 3600;
const CALLERS_RANGE: RangeInclusive<u32> = 0..=FRAMES as u32 - 1;
const GROWTH_SECS_RANGE: RangeInclusive<u32> = 0..=30 * 24 * 3600;
const RING_KB_RANGE: RangeInclusive<u32> = 4..=65536;
const MAX_OBJECTS_RANGE: RangeInclusive<u32> = 16..=1 << 26;
const MAX_FINDINGS_RANGE: RangeInclusive<u32> = 4..=1024;
const MAX_SYMBOLS_RANGE: RangeInclusive<u32> = 512..=1_000_000;

/// The default rings of one category share this much, within the bounds below.
const CATEGORY_KB: u32 = 4096;
const DEFAULT_RING_KB: RangeInclusive<u32> = 4..=256;

static DEBUG_MASK: SharedMask = SharedMask::new(Mask::DEFAULT);
static STACK_MASK: SharedMask = SharedMask::new(Mask::NONE);
static STUCK_SECS: AtomicU32 = AtomicU32::new(10);
static CALLERS: AtomicU32 = AtomicU32::new(4);
static CHECK_WALKS: AtomicBool = AtomicBool::new(false);
static GROWTH_SECS: AtomicU32 = AtomicU32::new(6 * 3600);
static TRACK: SharedNames = SharedNames::new();

/// It has `debug_level`.
pub(super) static LIVE: Live = Live::new();

pub(super) fn current() -> Settings {
    Settings {
        debug_mask: DEBUG_MASK.get(),
        stack_mask: STACK_MASK.get(),
        debug_level: LIVE.level(),
        stuck_secs: STUCK_SECS.load(Relaxed),
        callers: CALLERS.load(Relaxed),
        check_walks: CHECK_WALKS.load(Relaxed),
        growth_secs: GROWTH_SECS.load(Relaxed),
        track: TRACK.get(),
    }
}

/// Says why a value is refused, in history and in the log. The user is waiting to hear it, so it
/// goes there whatever `debug_level` is.
#[track_caller]
fn refuse(why: fmt::Arguments<'_>) -> Error {
    let recorder = state().map(|it| it.recorder);
    let recorder = recorder.filter(|it| it.coverage.shown.has(Category::Driver));
    if let Some(recorder) = recorder {
        recorder.own_error(why);
    }
    if recorder.is_none() || LIVE.level() == Level::Off {
        log::print(Severity::Error, why);
    }
    EINVAL
}

/// As much of a user's word as a log line has room for.
fn quoted(word: &[u8]) -> Escaped<'_> {
    Escaped(word.get(..32).unwrap_or(word))
}

fn mask(name: &str, old: Mask, text: &[u8]) -> Result<Mask> {
    old.parse(text).map_err(|error| match error {
        MaskError::Empty => refuse(format_args!("{name}: no value; for no category write none")),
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

fn number(name: &str, text: &[u8], range: RangeInclusive<u32>) -> Result<u32> {
    let digits = core::str::from_utf8(text.trim_ascii()).ok();
    bounded(name, digits.and_then(|it| it.parse().ok()), range)
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    let words = text.split(|it| it.is_ascii_whitespace() || *it == b',');
    words.filter(|it| !it.is_empty())
}

fn track(text: &[u8]) -> Result {
    let is_none = |word: &&[u8]| word.eq_ignore_ascii_case(b"none");
    let names = words(text).filter(|word| !is_none(word));
    if let Some(word) = names.clone().find(|word| !track::is_name(word)) {
        return Err(refuse(format_args!(
            "track: '{}' is not the name of a module",
            quoted(word)
        )));
    }
    match (words(text).any(|word| is_none(&word)), names.clone().next()) {
        (false, None) => Err(refuse(format_args!(
            "track: no value; write auto, none, or names of modules"
        ))),
        (true, Some(_)) => Err(refuse(format_args!(
            "track: none cannot be combined with other words"
        ))),
        _ if TRACK.set(names) => Ok(()),
        _ => Err(refuse(format_args!(
            "track: the names must fit in {} bytes",
            ModuleNames::LEN
        ))),
    }
}

/// Removes nothing unless every word is right.
fn clear_findings(text: &[u8]) -> Result {
    let words = words(text);
    let findings = state().map(|it| &it.recorder.findings);
    let meant = |word: &[u8]| {
        if word.eq_ignore_ascii_case(b"all") {
            return Ok(None);
        }
        let number = core::str::from_utf8(word)
            .ok()
            .and_then(|it| it.parse().ok());
        number.map(Some).ok_or_else(|| {
            let word = quoted(word);
            refuse(format_args!(
                "clear_findings: '{word}' is not a finding's number, or all"
            ))
        })
    };
    if words.clone().next().is_none() {
        return Err(refuse(format_args!(
            "clear_findings: no value; write a number, or all"
        )));
    }
    for word in words.clone() {
        let is_unknown = |number: &u64| findings.is_none_or(|it| !it.has(*number));
        if let Some(number) = meant(word)?.filter(is_unknown) {
            refuse(format_args!("clear_findings: there is no finding {number}"));
            return Err(ENOENT);
        }
    }
    for number in words.flat_map(meant) {
        findings.inspect(|it| it.clear(number));
    }
    Ok(())
}

fn program_stacks(text: &[u8]) -> Result {
    let recorder = state().ok_or(ENODEV)?.recorder;
    // A collection of symbols waits for this, as it does for events.
    let _rcu = Rcu::lock();
    recorder.read_report(text).map_err(|line| {
        refuse(format_args!(
            "program_stacks: line {line} is not as rdma-reftrace agent writes it"
        ))
    })
}

/// Takes the id of a cgroup or zero, a space, and the words that name the cgroup.
fn run_cgroup(text: &[u8]) -> Result {
    let mut fields = text.trim_ascii().splitn(2, |byte| *byte == b' ');
    let id = fields
        .next()
        .and_then(|id| core::str::from_utf8(id).ok()?.parse().ok());
    let Some((id, words)) = id.zip(fields.next()) else {
        return Err(refuse(format_args!(
            "run_cgroup: this is not as rdma-reftrace run writes it"
        )));
    };
    let words = Array::try_new(words.len(), |index| {
        Ok(words.get(index).copied().unwrap_or(0))
    })?;
    let tool = Thread::running(&Rcu::lock()).facts().pid;
    match state()
        .ok_or(ENODEV)?
        .recorder
        .runs
        .set_cgroup(tool, Cgroup { id, words })
    {
        true => Ok(()),
        false => Err(refuse(format_args!(
            "run_cgroup: the writer does not have the file run open"
        ))),
    }
}

/// What the agent asks several times a second, for which `status` is too long.
fn agent_news(out: &mut dyn fmt::Write) -> fmt::Result {
    let Some(recorder) = state().map(|state| state.recorder) else {
        return writeln!(out);
    };
    let (births, findings) = (
        recorder.agent.births.load(Relaxed),
        recorder.findings.made_by_kernel(),
    );
    let keys = (Field::Births, Field::KernelFindings);
    writeln!(out, "{}={births} {}={findings}", keys.0, keys.1)
}

pub(super) fn set(lock: &Locked, param: Param, text: &[u8]) -> Result {
    match param {
        Param::DebugMask => {
            let old = DEBUG_MASK.get();
            DEBUG_MASK.set(mask("debug_mask", old, text)?);
            control::apply(lock).inspect_err(|_| {
                DEBUG_MASK.set(old);
                let _ = control::apply(lock);
            })?;
        }
        Param::StackMask => {
            STACK_MASK.set(mask("stack_mask", STACK_MASK.get(), text)?);
            control::apply(lock)?;
        }
        Param::DebugLevel => {
            let level = Level::parse(text).ok_or_else(|| {
                let word = quoted(text.trim_ascii());
                refuse(format_args!(
                    "debug_level: '{word}' is not off, error, warn, info or debug"
                ))
            })?;
            LIVE.set_level(level);
            control::apply(lock)?;
        }
        Param::StuckSecs => {
            STUCK_SECS.store(number("stuck_secs", text, STUCK_SECS_RANGE)?, Relaxed)
        }
        Param::GrowthSecs => {
            GROWTH_SECS.store(number("growth_secs", text, GROWTH_SECS_RANGE)?, Relaxed)
        }
        Param::Callers => {
            CALLERS.store(number("callers", text, CALLERS_RANGE)?, Relaxed);
            control::apply(lock)?;
        }
        Param::CheckWalks => {
            CHECK_WALKS.store(number("check_walks", text, 0..=1)? == 1, Relaxed);
            control::apply(lock)?;
        }
        Param::Track => {
            track(text)?;
            control::apply(lock)?;
        }
        Param::ClearFindings => clear_findings(text)?,
        Param::ProgramStacks => program_stacks(text)?,
        Param::RunCgroup => run_cgroup(text)?,
    }
    Ok(())
}

pub(super) fn show(param: Param, out: &mut dyn fmt::Write) -> fmt::Result {
    match param {
        Param::DebugMask => writeln!(out, "{}", current().debug_mask),
        Param::StackMask => writeln!(out, "{}", current().stack_mask),
        Param::DebugLevel => writeln!(out, "{}", current().debug_level.name()),
        Param::StuckSecs => writeln!(out, "{}", current().stuck_secs),
        Param::ClearFindings | Param::RunCgroup => writeln!(out),
        Param::ProgramStacks => agent_news(out),
        Param::Callers => writeln!(out, "{}", current().callers),
        Param::CheckWalks => writeln!(out, "{}", u8::from(current().check_walks)),
        Param::GrowthSecs => writeln!(out, "{}", current().growth_secs),
        Param::Track => writeln!(out, "{}", current().track),
    }
}

/// Checks the parameters that bound memory.
pub(super) fn config(lock: &Locked) -> Result<Config> {
    let cpus = cpu::ids();
    let share = CATEGORY_KB.checked_div(cpus).unwrap_or(0);
    let default = share
        .max(*DEFAULT_RING_KB.start())
        .min(*DEFAULT_RING_KB.end());
    let ring_kb = bounded("ring_kb", lock.ring_kb().or(Some(default)), RING_KB_RANGE)?;
    let ring_kb = 1u32.wrapping_shl(ring_kb.checked_ilog2().unwrap_or(0));
    lock.set_ring_kb(ring_kb);

    let ring_bytes = (ring_kb as usize).saturating_mul(1024);
    let rings = (cpus as usize).saturating_mul(Category::COUNT);
    if ring_bytes.saturating_mul(rings) > memory::total_bytes() / 4 {
        return Err(refuse(format_args!(
            "ring_kb: {rings} such rings would take over a fourth of memory"
        )));
    }
    Ok(Config {
        cpus,
        ring_bytes,
        max_objects: bounded("max_objects", Some(lock.max_objects()), MAX_OBJECTS_RANGE)?,
        max_findings: bounded(
            "max_findings",
            Some(lock.max_findings()),
            MAX_FINDINGS_RANGE,
        )?,
        max_symbols: bounded("max_symbols", Some(lock.max_symbols()), MAX_SYMBOLS_RANGE)?,
        origin: lock.origin(),
        key_offsets: [0, Pd::key_at(0), Cq::key_at(0), Qp::key_at(0)],
    })
}
