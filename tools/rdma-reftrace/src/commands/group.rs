// SPDX-License-Identifier: GPL-2.0

//! `--group-by`: counts in place of a listing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use anyhow::Result;
use clap::ValueEnum;
use serde_json::{json, Value};

use crate::analysis::pinned::{growth_text, Pinned};
use crate::format::snapshot::Part;
use crate::format::text::{decode, shown};
use crate::model::job::{tenant_suffix, Job};
use crate::model::ledger::{Object, Stacks};
use crate::render::{print, print_json_list, units, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Key {
    Owner,
    Site,
    Category,
    Device,
    Cgroup,
    /// A Slurm job, a pod or a container
    #[value(aliases = ["pod", "container"])]
    Job,
    #[value(alias = "user")]
    Uid,
    #[value(alias = "process")]
    Pid,
    Stack,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Order {
    #[default]
    #[value(alias = "objects")]
    Count,
    /// Pinned bytes
    #[value(alias = "pinned")]
    Bytes,
}

/// What the members of a group have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Common<'a> {
    Text(Option<&'a str>),
    Process(Option<&'a str>, Option<u32>),
    Job(Option<Job>),
    User(Option<u32>),
    Site(&'a str),
    Stack(Vec<&'a str>),
}

impl Key {
    /// The files to read besides.
    pub fn parts(key: Option<Key>) -> Vec<Part> {
        Vec::from_iter((key == Some(Key::Stack)).then_some(Part::Stacks))
    }

    fn of<'a>(self, object: &Object<'a>, stacks: &Stacks<'a>) -> Common<'a> {
        match self {
            Key::Owner => Common::Text(object.owner),
            Key::Site => Common::Site(object.site()),
            Key::Category => Common::Text(Some(object.category)),
            Key::Device => Common::Text(object.dev),
            Key::Cgroup => Common::Text(object.cgroup),
            Key::Job => Common::Job(object.cgroup.and_then(Job::of)),
            Key::Uid => Common::User(object.uid),
            Key::Pid => Common::Process(object.owner, object.pid),
            Key::Stack => Common::Stack(stacks.of_birth(object)),
        }
    }

    /// In JSON, and over a column.
    fn titles(self) -> (&'static str, &'static str) {
        match self {
            Key::Owner => ("owner", "OWNER"),
            Key::Site => ("site", "SITE"),
            Key::Category => ("category", "CATEGORY"),
            Key::Device => ("dev", "DEVICE"),
            Key::Cgroup => ("cgroup", "CGROUP"),
            Key::Job => ("job", "JOB"),
            Key::Uid => ("uid", "UID"),
            Key::Pid => ("pid", "PROCESS"),
            Key::Stack => ("stack", "STACK"),
        }
    }
}

impl Common<'_> {
    fn json(&self, view: &View, key: Key, group: &Group) -> Value {
        let (field, _) = key.titles();
        let mut value = match self {
            Common::Job(job) => json!({field: job}),
            Common::User(uid) => json!({field: uid}),
            Common::Text(text) => json!({field: text.map(decode)}),
            Common::Process(owner, pid) => {
                json!({field: pid, "owner": owner.map(decode), "exited": group.exited})
            }
            Common::Site(site) => json!({field: view.site_json(site)}),
            Common::Stack(frames) => json!({field: view.frames_json(frames)}),
        };
        if let Some(uid) = group.uid {
            value["uid"] = uid.into();
        }
        if let Some(job) = &group.job {
            value["job"] = json!(job);
        }
        value
    }

    /// A stack takes a line for each frame.
    fn text(&self, view: &View, group: &Group) -> String {
        let mark = if group.exited { " (exited)" } else { "" };
        let name = |text: &Option<&str>| shown(text.unwrap_or("-")).into_owned();
        let tenant = tenant_suffix(group.uid, group.job.as_ref());
        match self {
            Common::Process(owner, Some(pid)) => format!("{}[{pid}]{mark}{tenant}", name(owner)),
            Common::Text(text) | Common::Process(text, None) => name(text) + &tenant,
            Common::Job(job) => job.as_ref().map_or("-".into(), Job::to_string),
            Common::User(uid) => uid.map_or("-".into(), |uid| uid.to_string()),
            Common::Site(site) => view.site(site),
            Common::Stack(frames) => {
                let frames: Vec<_> = frames.iter().map(|frame| view.site(frame)).collect();
                frames.join("\n")
            }
        }
    }
}

#[derive(Clone, Default)]
struct Group<'a> {
    count: u64,
    pinned: Pinned,
    /// Their maker has ended.
    exited: bool,
    /// Set if the group is one process.
    uid: Option<u32>,
    /// Set if the group is one process or one cgroup.
    job: Option<Job>,
    oldest: f64,
    categories: BTreeMap<&'a str, u64>,
}

pub struct Groups<'a> {
    key: Key,
    all: HashMap<Common<'a>, Group<'a>>,
}

/// The rows for one group: its cells, and under the last of them that cell's further lines.
fn rows<const N: usize>(mut cells: [String; N]) -> Vec<[String; N]> {
    let last = std::mem::take(&mut cells[N - 1]);
    let mut rows = Vec::new();
    for line in last.split('\n') {
        cells[N - 1] = line.into();
        rows.push(std::mem::replace(&mut cells, [const { String::new() }; N]));
    }
    rows
}

impl<'a> Groups<'a> {
    /// Each of `items` is an object and how many it stands for.
    pub fn new(
        key: Key,
        stacks: &Stacks<'a>,
        items: impl Iterator<Item = (Object<'a>, u64)>,
    ) -> Self {
        let mut all: HashMap<Common, Group> = HashMap::new();
        for (object, weight) in items {
            let group = all.entry(key.of(&object, stacks)).or_default();
            group.count = group.count.saturating_add(weight);
            group.exited = key == Key::Pid && object.exited;
            if matches!(key, Key::Pid | Key::Cgroup) && group.job.is_none() {
                group.job = object.cgroup.and_then(Job::of);
            }
            group.uid = group.uid.or(object.uid).filter(|_| key == Key::Pid);
            group.pinned.add(Pinned::of(&object));
            group.oldest = group.oldest.max(object.age);
            let count = group.categories.entry(object.category).or_default();
            *count = count.saturating_add(weight);
        }
        Groups { key, all }
    }

    /// `order` is `None` for findings and events, which pin nothing.
    pub fn print(self, view: &View, json: bool, order: Option<Order>) -> Result<()> {
        let mut groups: Vec<_> = self.all.iter().collect();
        groups.sort_by_key(|&(common, group)| {
            let bytes = (order == Some(Order::Bytes)).then_some(group.pinned);
            (Reverse((bytes, group.count)), common)
        });
        if json {
            let items = groups.iter().map(|(common, group)| {
                let mut value = common.json(view, self.key, group);
                value["count"] = group.count.into();
                value["oldest"] = group.oldest.into();
                value["categories"] = json!(group.categories);
                if order.is_some() {
                    value["pinned"] = json!(group.pinned);
                }
                value
            });
            return print_json_list("groups", items);
        }
        let rows = groups.iter().flat_map(|(common, group)| {
            let parts = group.categories.iter();
            let parts = parts.map(|(name, count)| format!("{}={count}", shown(name)));
            rows([
                group.count.to_string(),
                group.pinned.to_string(),
                units::age(group.oldest),
                parts.collect::<Vec<_>>().join(" "),
                common.text(view, group),
            ])
        });
        let has_bytes = order.is_some() && groups.iter().any(|(_, group)| group.pinned.bytes > 0);
        let pinned = if has_bytes { ">PINNED" } else { "" };
        let headings = [">COUNT", pinned, ">OLDEST", "OF", self.key.titles().1];
        print(|out| view.write_table(out, headings, rows))
    }

    /// The groups that changed, greatest growth first.
    pub fn since(self, mut before: Groups<'a>, order: Order) -> GroupChanges<'a> {
        let mut all = Vec::new();
        for (common, after) in self.all {
            let before = before.all.remove(&common).unwrap_or_default();
            all.push((common, before, after));
        }
        let gone = before.all.into_iter();
        all.extend(gone.map(|(common, before)| {
            let after = Group {
                uid: before.uid,
                job: before.job.clone(),
                ..Group::default()
            };
            (common, before, after)
        }));
        all.retain(|(_, a, b)| a.count != b.count || b.pinned.since(&a.pinned).unwrap_or(0) != 0);
        all.sort_by_cached_key(|(common, a, b)| {
            let bytes = (order == Order::Bytes).then(|| b.pinned.since(&a.pinned).unwrap_or(0));
            (Reverse((bytes, b.more_than(a))), common.clone())
        });
        GroupChanges { key: self.key, all }
    }
}

impl Group<'_> {
    fn more_than(&self, before: &Group) -> i64 {
        self.count.wrapping_sub(before.count) as i64
    }
}

/// Groups in two captures.
pub struct GroupChanges<'a> {
    key: Key,
    all: Vec<(Common<'a>, Group<'a>, Group<'a>)>,
}

impl GroupChanges<'_> {
    pub fn json(&self, view: &View) -> Value {
        let items = self.all.iter().map(|(common, before, after)| {
            let mut value = common.json(view, self.key, after);
            value["before"] = before.count.into();
            value["after"] = after.count.into();
            value["growth"] = after.more_than(before).into();
            value["pinned"] = json!(after.pinned);
            value["pinned_growth"] = after.pinned.since(&before.pinned).into();
            value
        });
        items.collect()
    }

    pub fn write(&self, view: &View, out: &mut impl Write) -> io::Result<()> {
        if self.all.is_empty() {
            return Ok(());
        }
        let rows = self.all.iter().flat_map(|(common, before, after)| {
            rows([
                format!("{:+}", after.more_than(before)),
                before.count.to_string(),
                after.count.to_string(),
                growth_text(after.pinned.since(&before.pinned)),
                after.pinned.to_string(),
                common.text(view, after),
            ])
        });
        let (_, last) = self.key.titles();
        let headings = [">GROWTH", ">BEFORE", ">AFTER", ">BYTES", ">PINNED", last];
        view.write_table(out, headings, rows)
    }
}
