// SPDX-License-Identifier: GPL-2.0

//! The questions that `check` asks of a capture, and their answers.

use serde::Serialize;

use super::blind::{self, Blindness};
use crate::format::block::Finding;
use crate::format::line::{lines_of, Line};
use crate::format::snapshot::{Capture, Part};
use crate::format::text::shown;
use crate::render::finding::headline;
use crate::render::moment::Moment;
use crate::render::units::{counted, span};
use crate::shared::finding::Type;

/// The files that the questions draw on.
pub const PARTS: [Part; 2] = [Part::Objects, Part::Findings];

/// A table is near its limit from this percentage on. One tenant is stopped at 87% of the objects.
const NEAR_LIMIT_PERCENT: u128 = 80;

/// The watchdog ticks several times a second, so it is late after this long even on a busy host.
const LATE_SECS: f64 = 30.0;

/// A growth is reported after a first window and six rises.
const GROWTH_WINDOWS: f64 = 7.0;

const DEFAULT_GROWTH_SECS: u32 = 21600;

/// So many open findings of one topic have their sentences shown. The rest are counted.
const SHOWN_FINDINGS: usize = 3;

/// How an answer bears on the verdict, which is that of the gravest answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// Worth knowing, but nothing is wrong now and nothing is hidden now.
    Note,
    /// A fault could go unseen.
    Unknown,
    Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Module,
    Recording,
    OnTime,
    Stuck,
    Leaks,
    Growth,
    OtherFaults,
    Limits,
}

#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    pub topic: Topic,
    pub level: Level,
    pub text: String,
    /// The numbers of the open findings that it tells of.
    pub findings: Vec<u64>,
    /// The command to type next.
    pub next: Option<String>,
}

impl Answer {
    pub fn new(topic: Topic, level: Level, text: impl Into<String>, next: Option<String>) -> Self {
        Answer {
            topic,
            level,
            text: text.into(),
            findings: Vec::new(),
            next,
        }
    }

    fn ok(topic: Topic, text: impl Into<String>) -> Self {
        Answer::new(topic, Level::Ok, text, None)
    }
}

/// The topic of a type of finding. That of a later release is among the other faults.
fn topic_of(kind: &str) -> Topic {
    match Type::from_name(kind.as_bytes()) {
        Some(Type::Stuck) => Topic::Stuck,
        Some(Type::Leak) => Topic::Leaks,
        Some(Type::Growth) => Topic::Growth,
        Some(Type::Busy | Type::FreedInUse | Type::OverPut) => Topic::OtherFaults,
        Some(Type::UseAfterDestroy | Type::Miscount) | None => Topic::OtherFaults,
    }
}

/// The command that changes a parameter of the loaded module.
fn set(parameter: &str, value: impl std::fmt::Display) -> Option<String> {
    Some(format!(
        "echo {value} >/sys/module/rdma_reftrace/parameters/{parameter}"
    ))
}

/// `answers`, or one that says `all_right` if there are none.
fn or_ok(mut answers: Vec<Answer>, topic: Topic, all_right: &str) -> Vec<Answer> {
    if answers.is_empty() {
        answers.push(Answer::ok(topic, all_right));
    }
    answers
}

pub struct Health<'a> {
    capture: &'a Capture,
    moment: &'a Moment<'a>,
    findings: Vec<Finding<'a>>,
}

impl<'a> Health<'a> {
    /// At least one answer for each topic, in the order of [`Topic`].
    pub fn answers(capture: &'a Capture, moment: &'a Moment<'a>) -> Vec<Answer> {
        let findings = Finding::parse_all(capture.text(Part::Findings));
        let health = Health {
            capture,
            moment,
            findings,
        };
        let mut answers = [vec![health.module()], health.recording(), health.on_time()].concat();
        let is_blind = answers.iter().any(|answer| answer.level == Level::Unknown);
        for (topic, all_right) in [
            (Topic::Stuck, "No teardown is stuck."),
            (Topic::Leaks, "No leak was found."),
            (Topic::Growth, &health.nothing_grows()),
            (
                Topic::OtherFaults,
                "No refused destroy and no wrong count is on record.",
            ),
        ] {
            let mut found = health.faults(topic);
            if found.is_empty() && is_blind {
                let text = "None was found, but one could have been missed; see above.";
                found.push(Answer::new(topic, Level::Unknown, text, None));
            }
            answers.extend(or_ok(found, topic, all_right));
        }
        answers.extend(health.limits());
        answers
    }

    fn lines(&self, kind: &'a str) -> impl Iterator<Item = Line<'a>> {
        lines_of(self.capture.text(Part::Status), kind)
    }

    fn setting(&self, name: &str) -> Option<u64> {
        self.capture.status("settings").number(name)
    }

    fn count(&self, kind: &'a str, key: &str) -> u64 {
        self.capture.status(kind).number(key).unwrap_or(0)
    }

    fn loaded(&self) -> f64 {
        self.capture.status("clock").number("loaded").unwrap_or(0.0)
    }

    fn command(&self, words: &str) -> Option<String> {
        Some(self.moment.command(words))
    }

    fn module(&self) -> Answer {
        let release = shown(self.capture.module_version().unwrap_or("?"));
        let ago = self.moment.ago(self.loaded());
        Answer::ok(
            Topic::Module,
            format!("Release {release} was loaded {ago}."),
        )
    }

    /// One answer for each reason why something could not be seen.
    fn blind_spots(&self, level: Level, lead: &str, blind: &[Blindness]) -> Vec<Answer> {
        let mut reasons = Vec::from_iter(blind.iter().map(|spot| spot.reason.as_str()));
        reasons.sort_unstable();
        reasons.dedup();
        let answer = |reason| {
            let spots = Vec::from_iter(blind.iter().filter(|spot| spot.reason == reason).cloned());
            let text = String::from_iter(blind::explain(&spots));
            let next = match reason {
                "off" if level == Level::Unknown => set("debug_mask", "+default"),
                _ => self.command("status"),
            };
            Answer::new(
                Topic::Recording,
                level,
                format!("{lead} {}.", shown(&text)),
                next,
            )
        };
        reasons.into_iter().map(answer).collect()
    }

    fn recording(&self) -> Vec<Answer> {
        let (capture, every) = (self.capture, &|_: &str| true);
        let mut now = blind::by_category(&[capture], every, |line| {
            blind::gap_since(line, capture.now())
        });
        now.retain(|spot| spot.decisive);
        let mut earlier = blind::so_far(capture, every);
        // A wait that is older than the recording has an answer of its own, under `Stuck`.
        earlier.retain(|spot| !now.contains(spot) && spot.reason != "older_waits");
        let mut answers = self.blind_spots(Level::Unknown, "The module", &now);
        answers.extend(self.blind_spots(Level::Note, "For a while, the module", &earlier));

        // A hook that is `missing` or `waiting` has no function to see. These two miss its calls.
        let is_broken = |hook: &Line| matches!(hook.get("state"), Some("failed" | "unconfirmed"));
        if let broken @ 1.. = self.lines("hook").filter(is_broken).count() {
            let hooks = counted(broken as u64, "hook");
            let text = format!("{hooks} could not be attached, so some calls go unseen.");
            answers.push(Answer::new(
                Topic::Recording,
                Level::Unknown,
                text,
                self.command("status"),
            ));
        }
        if self.lines("category").next().is_none() {
            let text = "The module's status lists no category, so what it records is not known.";
            answers.push(Answer::new(
                Topic::Recording,
                Level::Unknown,
                text,
                self.command("status"),
            ));
        }
        or_ok(
            answers,
            Topic::Recording,
            "Every default category is on, and has been since then.",
        )
    }

    fn on_time(&self) -> Vec<Answer> {
        let mut answers = Vec::new();
        let watched = self.capture.status("waits").number::<f64>("watched");
        if let Some(late) = watched.filter(|time| self.capture.now() - time > LATE_SECS) {
            let ago = self.moment.ago(late);
            let text =
                format!("The watchdog last ran {ago}, so a hang or a growth can go unreported.");
            // It runs on a workqueue, and the kernel logs what holds one up.
            let next = "dmesg --level=emerg,alert,crit,err,warn".to_owned();
            answers.push(Answer::new(Topic::OnTime, Level::Unknown, text, Some(next)));
        }
        // Values hold no space, so this matches nothing but a field.
        let count = |field| self.capture.text(Part::Objects).matches(field).count();
        // A tracked count is always found, at its first get or put.
        if let found @ 1.. = count(" found=1").saturating_sub(count(" tracked=1")) {
            let text = format!(
                "The module came late: it did not see the making or the first holders of {}. To \
                 record from boot, run this and update the initramfs.",
                counted(found as u64, "live object")
            );
            let next = "sed -i 's/^#softdep/softdep/' /etc/modprobe.d/rdma-reftrace.conf";
            answers.push(Answer::new(
                Topic::OnTime,
                Level::Note,
                text,
                Some(next.into()),
            ));
        }
        or_ok(
            answers,
            Topic::OnTime,
            "No recorded object is older than the recording.",
        )
    }

    fn nothing_grows(&self) -> String {
        let needed = self.setting("growth_secs").unwrap_or(0) as f64 * GROWTH_WINDOWS;
        match self.capture.now() - self.loaded() < needed {
            true => format!(
                "Nothing so far, but a steady leak takes {} to show.",
                span(needed)
            ),
            false => "Nothing keeps growing.".into(),
        }
    }

    /// What `status` says of a topic that no stored finding does.
    fn without_finding(&self, topic: Topic, has_open: bool) -> Vec<Answer> {
        let mut answers = Vec::new();
        let mut add = |level, text, next| answers.push(Answer::new(topic, level, text, next));
        if topic == Topic::Stuck {
            if let (overdue @ 1.., false) = (self.count("waits", "overdue"), has_open) {
                let waits = counted(overdue, "teardown");
                let text =
                    format!("Still stuck: {waits}, whose finding was cleared or had no room.");
                add(
                    Level::Fault,
                    text,
                    Some("dmesg | grep rdma_reftrace".into()),
                );
            }
            if let older @ 1.. = self.count("waits", "older") {
                let (waits, seconds) = (
                    counted(older, "teardown"),
                    self.setting("stuck_secs").unwrap_or(0),
                );
                let text = format!(
                    "The module found {waits} under way when it was loaded. A teardown counts as \
                     stuck after {seconds} s, so ask again then."
                );
                add(
                    Level::Unknown,
                    text,
                    Some(format!("sleep {seconds}; rdma-reftrace check")),
                );
            }
        }
        if topic == Topic::Growth && self.setting("growth_secs").unwrap_or(0) == 0 {
            let text = "The module is not looking for growth.".to_owned();
            add(
                Level::Unknown,
                text,
                self.setting("growth_secs")
                    .and(set("growth_secs", DEFAULT_GROWTH_SECS)),
            );
        }
        answers
    }

    fn faults(&self, topic: Topic) -> Vec<Answer> {
        let all = (self.findings.iter()).filter(|finding| topic_of(finding.kind) == topic);
        let (resolved, rest): (Vec<_>, Vec<_>) = all.partition(|finding| finding.is_resolved());
        let is_unwatched = |finding: &&Finding| finding.block.line.get("status") == Some("unknown");
        let (unwatched, open): (Vec<_>, Vec<_>) = rest.into_iter().partition(is_unwatched);

        let (first, more) = open.split_at(open.len().min(SHOWN_FINDINGS));
        let fault = |text, findings: &[&Finding]| Answer {
            findings: findings.iter().map(|finding| finding.number).collect(),
            ..Answer::new(topic, Level::Fault, text, self.command("findings --open"))
        };
        let mut answers = Vec::from_iter(
            first
                .iter()
                .map(|finding| fault(headline(finding), &[finding])),
        );
        if !more.is_empty() {
            answers.push(fault(
                format!("And {}.", counted(more.len() as u64, "more open finding")),
                more,
            ));
        }
        answers.extend(self.without_finding(topic, !open.is_empty()));
        if let Some(last) = unwatched.last() {
            let findings = counted(unwatched.len() as u64, "finding");
            let text = format!(
                "The module lost sight of {findings}. The last: {}",
                headline(last)
            );
            answers.push(Answer::new(
                topic,
                Level::Unknown,
                text,
                self.command("findings --open"),
            ));
        }
        if let Some(last) = resolved.last() {
            let text = match resolved.len() {
                1 => headline(last),
                count => format!(
                    "{count} findings are resolved. The last: {}",
                    headline(last)
                ),
            };
            answers.push(Answer::new(
                topic,
                Level::Note,
                text,
                self.command("findings"),
            ));
        }
        answers
    }

    fn limits(&self) -> Vec<Answer> {
        let symbols = ["names", "sites", "stacks"].map(|key| self.count("memory", key));
        let open = self
            .findings
            .iter()
            .filter(|finding| !finding.is_resolved());
        let tables = [
            ("objects", self.count("memory", "objects"), "max_objects"),
            (
                "names, sites or stacks",
                symbols.into_iter().fold(0, u64::max),
                "max_symbols",
            ),
            ("open findings", open.count() as u64, "max_findings"),
        ];
        let near = tables.into_iter().filter_map(|(what, used, parameter)| {
            let limit = self.setting(parameter)?;
            let text = format!(
                "There are {used} {what}, and {parameter} is {limit}. Raising it takes a reload, \
                 which loses the recording. If rmmod is refused, set debug_mask to none first."
            );
            let next = format!(
                "rdma-reftrace snapshot before.snap && rmmod rdma_reftrace && \
                 modprobe rdma_reftrace {parameter}={}",
                limit.saturating_mul(2)
            );
            let is_near = u128::from(used) * 100 >= u128::from(limit) * NEAR_LIMIT_PERCENT;
            is_near.then(|| Answer::new(Topic::Limits, Level::Note, text, Some(next)))
        });
        let mut answers = Vec::from_iter(near);

        let drops = self.lines("drop").filter_map(|line| {
            let count = line.number::<u64>("count").filter(|count| *count > 0)?;
            Some((shown(line.get("reason")?), count))
        });
        let (findings, events): (Vec<_>, Vec<_>) =
            drops.partition(|(reason, _)| reason == "findings");
        if let Some((_, count)) = findings.first() {
            let text = format!(
                "There was no room for {}, which may be open.",
                counted(*count, "finding")
            );
            let next = "dmesg | grep rdma_reftrace".to_owned();
            answers.push(Answer::new(Topic::Limits, Level::Unknown, text, Some(next)));
        }
        if !events.is_empty() {
            let events = Vec::from_iter(
                events
                    .iter()
                    .map(|(reason, count)| format!("{count} {reason}")),
            );
            let text = format!(
                "Dropped since the module was loaded: {}.",
                events.join(", ")
            );
            answers.push(Answer::new(
                Topic::Limits,
                Level::Note,
                text,
                self.command("status"),
            ));
        }
        or_ok(
            answers,
            Topic::Limits,
            "No table of the module is near its limit, and nothing was dropped.",
        )
    }
}
