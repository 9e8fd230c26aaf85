// SPDX-License-Identifier: GPL-2.0

//! When each object lived and each wait lasted, as far as a capture tells.

use std::collections::HashMap;

use super::Subjects;
use crate::analysis::filter::Filter;
use crate::format::block::Finding;
use crate::format::line::{lines, Line};
use crate::format::snapshot::{Capture, Part};
use crate::model::ledger::Object;
use crate::shared::finding::Type;

/// One end of a span, in seconds on the kernel's clock.
#[derive(Clone, Copy)]
pub enum Bound {
    Seen(f64),
    /// The true end lies further out. The span is drawn only as far as we know.
    Unseen(f64),
    /// It still went on at the time of the capture.
    Ongoing(f64),
}

impl Bound {
    pub fn time(self) -> f64 {
        match self {
            Bound::Seen(time) | Bound::Unseen(time) | Bound::Ongoing(time) => time,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Bound::Seen(_) => "seen",
            Bound::Unseen(_) => "unseen",
            Bound::Ongoing(_) => "ongoing",
        }
    }
}

pub struct Life<'a> {
    /// For an object that is neither alive nor in the graveyard, this is made of its first event,
    /// and has no owner.
    pub object: Object<'a>,
    pub start: Bound,
    pub end: Bound,
    /// Those that the filter accepts.
    pub events: Vec<Line<'a>>,
}

pub struct Wait<'a> {
    /// What is waited for, with the line of the finding or of the `wait` event.
    pub object: Object<'a>,
    /// The number of its `stuck` finding.
    pub finding: Option<u64>,
    pub start: Bound,
    pub end: Bound,
}

pub struct Spans<'a> {
    pub lives: Vec<Life<'a>>,
    pub waits: Vec<Wait<'a>>,
    pub findings: Vec<Finding<'a>>,
    /// The events that are of no object, such as a driver's message or a `lost` line.
    pub other_events: Vec<Line<'a>>,
}

pub fn time_of(event: &Line) -> f64 {
    event.word(0).parse().unwrap_or(0.0)
}

impl<'a> Life<'a> {
    fn of_object(mut object: Object<'a>, now: f64) -> Self {
        let born = object.line.number("born").unwrap_or(now);
        // For the filters, a dead object's age runs until now, as an event's does.
        object.age = now - born;
        Life {
            object,
            start: match object.found {
                true => Bound::Unseen(born),
                false => Bound::Seen(born),
            },
            end: (object.line.number("died")).map_or(Bound::Ongoing(now), Bound::Seen),
            events: Vec::new(),
        }
    }

    /// `events` are all that the history has of one object, and at least one.
    fn of_events(events: &[Line<'a>]) -> Self {
        let bound = |name, edge: &Line| match events.iter().find(|event| event.word(2) == name) {
            Some(event) => Bound::Seen(time_of(event)),
            None => Bound::Unseen(time_of(edge)),
        };
        let (first, last) = (events[0], events[events.len() - 1]);
        Life {
            object: Object::named_by(first.word(1), first),
            start: bound("create", &first),
            end: bound("destroy", &last),
            events: Vec::new(),
        }
    }
}

impl<'a> Wait<'a> {
    fn of_finding(finding: &Finding<'a>, capture: &Capture) -> Self {
        let line = finding.block.line;
        let reported: f64 = line.number("time").unwrap_or(capture.now());
        let patience = capture.status("settings").number("stuck_secs");
        let start = match line.number("since") {
            Some(since) if line.get("older").is_none() => Bound::Seen(since),
            Some(since) => Bound::Unseen(since),
            // Earlier releases do not say. A wait is reported once it has lasted for `stuck_secs`.
            None => Bound::Unseen((reported - patience.unwrap_or(0.0)).max(0.0)),
        };
        let end = match (line.get("state"), line.number::<f64>("waited")) {
            (_, Some(waited)) => Bound::Seen(start.time() + waited),
            (Some("waiting"), _) => Bound::Ongoing(capture.now()),
            _ => Bound::Unseen(reported),
        };
        Wait {
            object: Object::named_by(finding.category, line),
            finding: Some(finding.number),
            start,
            end,
        }
    }

    /// The waits that a driver has marked, among the `events` of one object. Each lasts until the
    /// count reaches zero, and one for which the history has no such event has no length.
    fn of_events(events: &[Line<'a>]) -> Vec<Self> {
        let (mut waits, mut next_zero) = (Vec::new(), None);
        for event in events.iter().rev() {
            match (event.word(2), event.get("before")) {
                ("destroy", _) | ("put", Some("1")) => next_zero = Some(time_of(event)),
                ("wait", _) => waits.push(Wait {
                    object: Object::named_by(event.word(1), *event),
                    finding: None,
                    start: Bound::Seen(time_of(event)),
                    end: next_zero.map_or(Bound::Unseen(time_of(event)), Bound::Seen),
                }),
                _ => {}
            }
        }
        waits
    }
}

/// Adds the waits of `stuck` findings. A finding takes the place of the driver's marked wait that
/// it is about, which is the last on its object to begin before it.
fn add_stuck<'a>(waits: &mut Vec<Wait<'a>>, findings: &[Finding<'a>], capture: &Capture) {
    for finding in findings
        .iter()
        .filter(|finding| finding.kind == Type::Stuck.name())
    {
        let mut stuck = Wait::of_finding(finding, capture);
        let reported = finding.block.line.number("time").unwrap_or(0.0);
        let is_same = |wait: &&mut Wait| {
            wait.finding.is_none()
                && wait.object.serial == stuck.object.serial
                && wait.start.time() <= reported
        };
        // `Wait::of_events` gives an object's latest wait first.
        match waits.iter_mut().find(is_same) {
            Some(marked) => {
                if let Bound::Seen(end) = &mut stuck.end {
                    *end += marked.start.time() - stuck.start.time();
                }
                stuck.start = marked.start;
                *marked = stuck;
            }
            None => waits.push(stuck),
        }
    }
}

impl<'a> Spans<'a> {
    /// An object has a span if `filter` accepts it, or one of its events.
    pub fn new(capture: &'a Capture, filter: &Filter) -> Self {
        let (now, mut subjects) = (capture.now(), Subjects::new(capture));
        let (mut by_serial, mut other_events) = (HashMap::<u64, Vec<Line>>::new(), Vec::new());
        for event in lines(capture.text(Part::History)) {
            match event.number("serial").filter(|serial| *serial != 0) {
                Some(serial) => by_serial.entry(serial).or_default().push(event),
                None if filter.accepts_event(event, None, now) => other_events.push(event),
                None => {}
            }
        }
        let (mut lives, mut waits) = (Vec::new(), Vec::new());
        for (serial, mut events) in by_serial {
            let subject = subjects.0.remove(&serial);
            let accepts = |event: &Line| filter.accepts_event(*event, subject.as_ref(), now);
            let marked = Wait::of_events(&events).into_iter();
            waits.extend(marked.filter(|wait| accepts(&wait.object.line)));
            let life = match subject {
                Some(object) => Life::of_object(object, now),
                None => Life::of_events(&events),
            };
            events.retain(accepts);
            if !events.is_empty() || (subject.is_some() && filter.accepts_object(&life.object)) {
                lives.push(Life { events, ..life });
            }
        }
        let quiet = subjects
            .0
            .into_values()
            .map(|object| Life::of_object(object, now));
        lives.extend(quiet.filter(|life| filter.accepts_object(&life.object)));

        let mut findings = Finding::parse_all(capture.text(Part::Findings));
        findings.retain(|finding| filter.accepts_finding(finding, now));
        add_stuck(&mut waits, &findings, capture);

        let order = |start: Bound, object: &Object| (start.time().to_bits(), object.serial);
        lives.sort_unstable_by_key(|life| order(life.start, &life.object));
        waits.sort_by_key(|wait| order(wait.start, &wait.object));
        Spans {
            lives,
            waits,
            findings,
            other_events,
        }
    }
}
