// SPDX-License-Identifier: GPL-2.0

//! What `top` shows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::{Serialize, Serializer};

use crate::filter::Filter;
use crate::format::block::Finding;
use crate::format::snapshot::{Capture, Part};
use crate::format::text::decode;
use crate::growth::dropped;
use crate::ledger::Object;
use crate::ports::Sample;

/// A module, or all processes of one name.
#[derive(Debug, Default, Serialize)]
pub struct Owner {
    pub owner: Option<String>,
    pub objects: i64,
    pub categories: BTreeMap<String, u64>,
    pub oldest: f64,
    pub growth: i64,
}

#[derive(Debug, Serialize)]
pub struct Headline {
    pub number: u64,
    #[serde(rename = "type")]
    pub kind: String,
    pub label: String,
    pub blame: Option<String>,
    pub status: Option<String>,
    pub age: f64,
}

#[derive(Debug, Serialize)]
pub struct Reading {
    pub host: Option<String>,
    /// The span that growth is counted over.
    pub seconds: f64,
    pub dropped: u64,
    pub owners: Vec<Owner>,
    #[serde(serialize_with = "only_ports")]
    pub ports: Sample,
    /// Newest first.
    pub findings: Vec<Headline>,
    #[serde(skip)]
    pub ports_hang: bool,
    #[serde(skip)]
    time: f64,
}

fn only_ports<S: Serializer>(sample: &Sample, serializer: S) -> Result<S::Ok, S::Error> {
    sample.ports.serialize(serializer)
}

fn owned(value: Option<&str>) -> Option<String> {
    value.map(|value| decode(value).into_owned())
}

impl Reading {
    pub fn new(capture: &Capture, filter: &Filter, ports: Sample, ports_hang: bool) -> Self {
        let mut tallies: HashMap<_, (u64, f64)> = HashMap::new();
        for object in Object::parse_all(capture.text(Part::Objects)) {
            if filter.accepts_object(&object) {
                let tally = tallies.entry((object.owner, object.category)).or_default();
                *tally = (tally.0 + 1, tally.1.max(object.age));
            }
        }
        let mut owners: HashMap<_, Owner> = HashMap::new();
        for ((name, category), (count, oldest)) in tallies {
            let owner = owners.entry(name).or_default();
            owner.owner = owned(name);
            owner.objects = owner.objects.saturating_add_unsigned(count);
            owner.oldest = owner.oldest.max(oldest);
            owner.categories.insert(category.into(), count);
        }

        let time = capture.now();
        let headline = |finding: &Finding| Headline {
            number: finding.number,
            kind: finding.kind.into(),
            label: Object::named_by(finding.category, finding.block.line).label(),
            blame: owned(finding.block.line.get("blame")),
            status: owned(finding.block.line.get("status")),
            age: (time - finding.block.line.number("time").unwrap_or(time)).max(0.0),
        };
        let findings = Finding::parse_all(capture.text(Part::Findings));
        let findings = findings
            .iter()
            .rev()
            .filter(|f| filter.accepts_finding(f, time));
        Reading {
            host: owned(capture.host().get("name")),
            seconds: 0.0,
            dropped: dropped(capture),
            owners: owners.into_values().collect(),
            ports,
            findings: findings.map(headline).collect(),
            ports_hang,
            time,
        }
    }
}

pub struct Model {
    pub now: Reading,
    pub by_growth: bool,
    /// How many owners are above the screen.
    pub scroll: usize,
    /// When growth is counted from, and what each owner had then.
    start: (f64, HashMap<Option<String>, i64>),
}

impl Model {
    pub fn new(now: Reading) -> Self {
        let mut model = Model {
            now,
            by_growth: true,
            scroll: 0,
            start: Default::default(),
        };
        model.zero();
        model
    }

    pub fn zero(&mut self) {
        self.now.owners.retain(|owner| owner.objects > 0);
        let counts = self
            .now
            .owners
            .iter()
            .map(|owner| (owner.owner.clone(), owner.objects));
        self.start = (self.now.time, counts.collect());
        self.arrange();
    }

    pub fn update(&mut self, mut next: Reading) {
        next.ports.compare(&self.now.ports);
        for name in self.start.1.keys() {
            if !next.owners.iter().any(|owner| owner.owner == *name) {
                next.owners.push(Owner {
                    owner: name.clone(),
                    ..Owner::default()
                });
            }
        }
        self.now = next;
        self.arrange();
    }

    pub fn toggle_order(&mut self) {
        self.by_growth = !self.by_growth;
        self.arrange();
    }

    pub fn scroll_by(&mut self, rows: isize) {
        let last = self.now.owners.len().saturating_sub(1);
        self.scroll = self.scroll.saturating_add_signed(rows).min(last);
    }

    fn arrange(&mut self) {
        let (time, counts) = &self.start;
        self.now.seconds = self.now.time - time;
        for owner in &mut self.now.owners {
            owner.growth = owner.objects - counts.get(&owner.owner).unwrap_or(&0);
        }
        self.now.owners.sort_by_cached_key(|owner| {
            let growth = if self.by_growth { owner.growth } else { 0 };
            (Reverse((growth, owner.objects)), owner.owner.clone())
        });
        self.scroll_by(0);
    }
}
