// SPDX-License-Identifier: GPL-2.0

//! The options that narrow a listing.

use std::time::Duration;

use clap::Args;

use crate::format::block::Finding;
use crate::format::line::Line;
use crate::format::site::Site;
use crate::format::text::decode;
use crate::model::job;
use crate::model::ledger::Object;
use crate::model::name::{self, is_same, Name};
use crate::shared::kinds::Category;

/// Seconds, or a span with units such as `90s`, `5m` or `1h 30m`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    // To humantime `M` is a month, which nobody who types `5M` here means.
    let span = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    span.ok_or_else(|| "give seconds, or a time such as 500ms, 5m, 2h or 7d".into())
}

/// The time between the rounds of something that repeats.
pub fn period(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(10)..=Duration::from_secs(24 * 3600);
    let time = Some(duration(text)?).filter(|time| allowed.contains(time));
    time.ok_or_else(|| "give a time from 10ms to 1d".into())
}

/// Every category, also those of a newer module.
const ALL: &str = "all";

/// A set of categories. An alias, so that clap takes it for one value.
type CategoryList = Vec<&'static str>;

fn category_list(text: &str) -> Result<CategoryList, String> {
    let mut list = Vec::new();
    for word in text.split([',', '|', ' ']).filter(|word| !word.is_empty()) {
        match name::category(word) {
            Some(category) => list.push(category),
            None if word.eq_ignore_ascii_case(ALL) => list.push(ALL),
            None => {
                let names = Category::ALL.map(Category::name).join(" ");
                return Err(format!("{word} is not one of: {names}"));
            }
        }
    }
    Some(list)
        .filter(|list| !list.is_empty())
        .ok_or_else(|| "name a category".into())
}

fn trimmed(text: &str) -> Result<String, String> {
    Some(text.trim().to_owned())
        .filter(|text| !text.is_empty())
        .ok_or_else(|| "it is empty".into())
}

#[derive(Args, Clone, Debug, Default, PartialEq)]
pub struct Categories {
    /// Only these categories, such as pd,mr
    #[arg(short, long, value_name = "LIST", value_parser = category_list, help_heading = "Filters")]
    category: Vec<CategoryList>,
}

impl Categories {
    pub fn accept(&self, category: &str) -> bool {
        self.category.is_empty()
            || self
                .category
                .iter()
                .flatten()
                .any(|&name| name == category || name == ALL)
    }
}

/// The filters that also apply to counters.
#[derive(Args, Clone, Debug, Default, PartialEq)]
pub struct Scope {
    #[command(flatten)]
    pub categories: Categories,
    /// Only this RDMA device
    #[arg(short, long, visible_alias = "dev", value_name = "NAME", value_parser = trimmed)]
    #[arg(help_heading = "Filters")]
    device: Option<String>,
    /// Only this module, or processes of this name
    #[arg(long, value_name = "NAME", value_parser = trimmed, help_heading = "Filters")]
    pub owner: Option<String>,
}

impl Scope {
    pub fn accepts_device(&self, dev: Option<&str>) -> bool {
        self.device.as_ref().is_none_or(|name| is_same(dev, name))
    }

    pub fn accepts_owner(&self, owner: Option<&str>) -> bool {
        self.owner.as_ref().is_none_or(|name| {
            // A module's name has `_` for its file's `-`, and a task's is cut to 15 bytes.
            is_same(owner, name)
                || is_same(owner, &name.replace('-', "_"))
                || name.get(..15).is_some_and(|cut| is_same(owner, cut))
        })
    }
}

#[derive(Args, Clone, Debug, Default, PartialEq)]
pub struct Filter {
    #[command(flatten)]
    pub scope: Scope,
    /// Only this object, named as for `why`
    #[arg(long, value_name = "OBJECT", help_heading = "Filters")]
    object: Option<Name>,
    /// Only this process
    #[arg(short, long, help_heading = "Filters")]
    pid: Option<u32>,
    /// Only this job, or this cgroup and those below it: a Slurm job's id, a pod's UID, a
    /// container's id, a cgroup's path or a part of one
    #[arg(long, value_name = "CGROUP", value_parser = job::cgroup_words, help_heading = "Filters")]
    pub cgroup: Option<String>,
    /// Only sites that contain this text: a function, a file or a module
    #[arg(long, value_name = "TEXT", value_parser = trimmed, help_heading = "Filters")]
    site: Option<String>,
    /// Only what is at least this old, such as 90s or 2d
    #[arg(long, value_name = "AGE", value_parser = duration, help_heading = "Filters")]
    older_than: Option<Duration>,
    /// Only what is at most this old
    #[arg(long, value_name = "AGE", value_parser = duration, help_heading = "Filters")]
    newer_than: Option<Duration>,
}

impl Filter {
    /// Whether it can leave anything out.
    pub fn is_narrow(&self) -> bool {
        *self != Filter::default()
    }

    pub fn without_site(&self) -> Filter {
        Filter {
            site: None,
            ..self.clone()
        }
    }

    /// What can be decided of an object at its birth, before its stack is known.
    pub fn at_birth(&self) -> Filter {
        Filter {
            object: self.object.clone().filter(|name| !name.is_key()),
            older_than: None,
            newer_than: None,
            ..self.without_site()
        }
    }

    fn accepts_age(&self, age: f64) -> bool {
        self.accepts_ages(age, age)
    }

    /// For something that has happened several times, with the ages of the first and the last.
    fn accepts_ages(&self, first: f64, last: f64) -> bool {
        self.older_than
            .is_none_or(|limit| first >= limit.as_secs_f64())
            && self
                .newer_than
                .is_none_or(|limit| last <= limit.as_secs_f64())
    }

    pub fn accepts_site(&self, site: Option<&str>) -> bool {
        self.site.as_ref().is_none_or(|text| {
            let has_text = |site: &str| site.to_lowercase().contains(&text.to_lowercase());
            site.is_some_and(|site| has_text(site) || has_text(&Site::parse(site).to_string()))
        })
    }

    fn accepts_pid(&self, pid: Option<u32>) -> bool {
        self.pid.is_none() || self.pid == pid
    }

    /// The line of a thread's deed names its process as `tgid`.
    fn accepts_task(&self, line: &Line) -> bool {
        self.accepts_pid(line.number("pid")) || self.accepts_pid(line.number("tgid"))
    }

    /// The site in the kernel, or that in the program.
    fn accepts_either_site(&self, line: &Line) -> bool {
        let in_program = || line.get("program_site").map(decode);
        self.accepts_site(line.site) || self.accepts_site(in_program().as_deref())
    }

    fn accepts_cgroup(&self, cgroup: Option<&str>) -> bool {
        self.cgroup.as_ref().is_none_or(|words| {
            let (is_part, words) = (!words.starts_with('/'), job::below_mount(words));
            cgroup.map(decode).is_some_and(|path| {
                // The module ends a path that it has cut short with `/...`. What it cut may fit.
                let may_fit = |kept| is_part || job::is_named_by(words, kept);
                job::is_named_by(&path, words) || path.strip_suffix("/...").is_some_and(may_fit)
            })
        })
    }

    fn accepts_name(&self, object: &Object) -> bool {
        self.object.as_ref().is_none_or(|name| name.matches(object))
    }

    /// Whether events can be judged only together with their objects.
    pub fn needs_subjects(&self) -> bool {
        let names = [&self.scope.owner, &self.scope.device, &self.cgroup];
        names.iter().any(|name| name.is_some()) || self.object.is_some()
    }

    fn accepts_place(&self, object: &Object) -> bool {
        self.scope.categories.accept(object.category) && self.scope.accepts_device(object.dev)
    }

    pub fn accepts_object(&self, object: &Object) -> bool {
        self.accepts_place(object)
            && self.accepts_name(object)
            && self.scope.accepts_owner(object.owner)
            && self.accepts_pid(object.pid)
            && self.accepts_age(object.age)
            && self.accepts_cgroup(object.cgroup)
            && self.accepts_either_site(&object.line)
    }

    /// `subject` is the event's object, where it is still known.
    pub fn accepts_event(&self, line: Line, subject: Option<&Object>, now: f64) -> bool {
        let (owner, cgroup) = subject.map_or((None, None), |object| (object.owner, object.cgroup));
        let object = Object::named_by(line.word(1), line);
        // Nobody knows what the lost events were about.
        if line.word(2) == "lost" {
            return self.scope.categories.accept(object.category);
        }
        let time = line
            .number("until")
            .or(line.word(0).parse().ok())
            .unwrap_or(now);
        let is_ours = |name| self.scope.accepts_owner(name);
        // An event's own line can lack the device, the id or the key that its object has.
        let is_meant = |object: &Object| self.accepts_place(object) && self.accepts_name(object);
        (is_meant(&object) || subject.is_some_and(is_meant))
            && (is_ours(owner) || is_ours(line.get("task")) || is_ours(line.module()))
            && self.accepts_task(&line)
            && self.accepts_cgroup(cgroup)
            && self.accepts_age((now - time).max(0.0))
            && (self.accepts_site(line.site) || self.accepts_site(line.get("put_site")))
    }

    /// A finding passes if any of its lines has the object, owner, process or site.
    pub fn accepts_finding(&self, finding: &Finding, now: f64) -> bool {
        let block = &finding.block;
        let object = Object::named_by(finding.category, block.line);
        let is_ours = |name| self.scope.accepts_owner(name);
        let age = |key| {
            block
                .line
                .number(key)
                .map(|time: f64| (now - time).max(0.0))
        };
        let first = age("time").unwrap_or(0.0);
        let is_named = |line: &Line| self.accepts_name(&Object::named_by(line.word(1), *line));
        self.accepts_place(&object)
            && self.accepts_ages(first, age("last").unwrap_or(first))
            && (self.accepts_name(&object) || block.any(&is_named))
            && (is_ours(block.line.get("blame")) || block.any(&|line| is_ours(line.get("owner"))))
            && block.any(&|line| self.accepts_task(line))
            && block.any(&|line| self.accepts_cgroup(line.get("cgroup")))
            && block.any(&|line| self.accepts_either_site(line))
    }
}
