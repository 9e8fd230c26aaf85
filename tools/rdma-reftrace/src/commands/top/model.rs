// SPDX-License-Identifier: GPL-2.0

//! What `top` shows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use clap::ValueEnum;
use serde::{Serialize, Serializer};

use crate::analysis::filter::Filter;
use crate::analysis::growth::dropped;
use crate::analysis::pinned::Pinned;
use crate::format::block::Finding;
use crate::format::snapshot::{Capture, Part};
use crate::format::text::decode;
use crate::model::job::Job;
use crate::model::ledger::Object;
use crate::model::ports::Sample;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Key {
    /// A module, or all processes of one name
    #[default]
    Owner,
    #[value(alias = "process")]
    Pid,
    Cgroup,
    /// A Slurm job, a pod or a container
    #[value(aliases = ["pod", "container"])]
    Job,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Order {
    Growth,
    #[value(alias = "objects")]
    Count,
    /// Pinned bytes
    #[value(alias = "pinned")]
    Bytes,
}

impl Key {
    pub fn next(self) -> Self {
        match self {
            Key::Owner => Key::Pid,
            Key::Pid => Key::Cgroup,
            Key::Cgroup => Key::Job,
            Key::Job => Key::Owner,
        }
    }
}

impl Order {
    pub fn next(self) -> Self {
        match self {
            Order::Growth => Order::Count,
            Order::Count => Order::Bytes,
            Order::Bytes => Order::Growth,
        }
    }
}

/// Whose objects a row counts. Only what the [`Key`] asks for is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Who {
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
}

impl Who {
    fn by(&self, key: Key) -> Who {
        let cgroup = self.cgroup.clone().filter(|_| key == Key::Cgroup);
        let job = self.job.clone().filter(|_| key != Key::Owner);
        // A module is in no cgroup, and a process may be in no job. Those keep their owner's row.
        let has_other_name = cgroup.is_some() || (key == Key::Job && job.is_some());
        Who {
            owner: self.owner.clone().filter(|_| !has_other_name),
            pid: self.pid.filter(|_| key == Key::Pid),
            uid: self.uid.filter(|_| key == Key::Pid),
            cgroup,
            job,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Owner {
    #[serde(flatten)]
    pub who: Who,
    /// The row is a process that has ended. Another one keeps its objects alive.
    pub exited: bool,
    pub objects: i64,
    pub categories: BTreeMap<String, u64>,
    pub oldest: f64,
    pub growth: i64,
    pub pinned: Pinned,
    pub pinned_growth: Option<i64>,
}

/// Adds up `rows` by `key`.
fn grouped(rows: &[Owner], key: Key) -> HashMap<Who, Owner> {
    let mut sums: HashMap<Who, Owner> = HashMap::new();
    for row in rows {
        let sum = sums.entry(row.who.by(key)).or_default();
        sum.objects = sum.objects.saturating_add(row.objects);
        sum.exited = key == Key::Pid && row.exited;
        sum.oldest = sum.oldest.max(row.oldest);
        sum.pinned.add(row.pinned);
        for (category, count) in &row.categories {
            *sum.categories.entry(category.clone()).or_default() += count;
        }
    }
    sums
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
    /// A row for each process and category, from which `owners` is made.
    #[serde(skip)]
    rows: Vec<Owner>,
}

fn only_ports<S: Serializer>(sample: &Sample, serializer: S) -> Result<S::Ok, S::Error> {
    sample.ports.serialize(serializer)
}

fn owned(value: Option<&str>) -> Option<String> {
    value.map(|value| decode(value).into_owned())
}

impl Reading {
    pub fn new(capture: &Capture, filter: &Filter, ports: Sample, ports_hang: bool) -> Self {
        let mut tallies: HashMap<_, (u64, f64, Pinned)> = HashMap::new();
        for object in Object::parse_all(capture.text(Part::Objects)) {
            if filter.accepts_object(&object) {
                let process = (object.pid, object.uid, object.exited);
                let key = (object.owner, process, object.cgroup, object.category);
                let (count, oldest, pinned) = tallies.entry(key).or_default();
                (*count, *oldest) = (*count + 1, oldest.max(object.age));
                pinned.add(Pinned::of(&object));
            }
        }
        let mut rows = Vec::new();
        for ((owner, (pid, uid, exited), cgroup, category), (count, oldest, pinned)) in tallies {
            let job = cgroup.and_then(Job::of);
            let (owner, cgroup) = (owned(owner), owned(cgroup));
            rows.push(Owner {
                who: Who {
                    owner,
                    pid,
                    uid,
                    cgroup,
                    job,
                },
                exited,
                objects: 0i64.saturating_add_unsigned(count),
                categories: [(category.into(), count)].into(),
                oldest,
                pinned,
                ..Owner::default()
            });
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
            owners: Vec::new(),
            rows,
            ports,
            findings: findings.map(headline).collect(),
            ports_hang,
            time,
        }
    }
}

pub struct Model {
    pub now: Reading,
    pub key: Key,
    pub order: Order,
    /// How many owners are above the screen.
    pub scroll: usize,
    /// When growth is counted from, and what there was then.
    start: (f64, Vec<Owner>),
}

impl Model {
    pub fn new(now: Reading, key: Key, order: Order) -> Self {
        let mut model = Model {
            now,
            key,
            order,
            scroll: 0,
            start: Default::default(),
        };
        model.zero();
        model
    }

    pub fn zero(&mut self) {
        self.start = (self.now.time, self.now.rows.clone());
        self.arrange();
    }

    pub fn update(&mut self, mut next: Reading) {
        next.ports.compare(&self.now.ports);
        self.now = next;
        self.arrange();
    }

    pub fn next_order(&mut self) {
        self.order = self.order.next();
        self.arrange();
    }

    pub fn next_key(&mut self) {
        self.key = self.key.next();
        self.arrange();
    }

    pub fn scroll_by(&mut self, rows: isize) {
        let last = self.now.owners.len().saturating_sub(1);
        self.scroll = self.scroll.saturating_add_signed(rows).min(last);
    }

    fn arrange(&mut self) {
        self.now.seconds = self.now.time - self.start.0;
        let before = grouped(&self.start.1, self.key);
        let mut now = grouped(&self.now.rows, self.key);
        for who in before.keys() {
            now.entry(who.clone()).or_default();
        }
        let nothing = Owner::default();
        let compared = now.into_iter().map(|(who, owner)| {
            let before = before.get(&who).unwrap_or(&nothing);
            Owner {
                who,
                growth: owner.objects - before.objects,
                pinned_growth: owner.pinned.since(&before.pinned),
                ..owner
            }
        });
        self.now.owners = compared.collect();
        self.now.owners.sort_by_cached_key(|owner| {
            let first = match self.order {
                Order::Growth => i128::from(owner.growth),
                Order::Count => 0,
                Order::Bytes => owner.pinned.bytes.into(),
            };
            (Reverse((first, owner.objects)), owner.who.clone())
        });
        self.scroll_by(0);
    }
}
