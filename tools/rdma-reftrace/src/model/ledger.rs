// SPDX-License-Identifier: GPL-2.0

//! Objects as the `objects`, `graveyard`, `holders` and `stacks` files describe them.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::format::block::Block;
use crate::format::line::{known, lines, Line};
use crate::format::text::{decode, shown};

/// The fields of a line that are used in bulk. Text is still escaped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Object<'a> {
    pub line: Line<'a>,
    pub category: &'a str,
    pub serial: u64,
    pub dev: Option<&'a str>,
    /// It stays the same through renames, and tells apart devices of one name.
    pub dev_index: Option<u32>,
    pub id: Option<u64>,
    pub name: Option<&'a str>,
    pub owner: Option<&'a str>,
    pub pid: Option<u32>,
    pub uid: Option<u32>,
    /// The process that made it has ended.
    pub exited: bool,
    pub cgroup: Option<&'a str>,
    /// The bytes that an MR pins.
    pub pinned: Option<u64>,
    pub program_stack: Option<&'a str>,
    program_site: Option<&'a str>,
    born: f64,
    pub age: f64,
    /// It was there before the module looked.
    pub found: bool,
    /// It is a module's own count, which the module follows with no wrappers.
    pub tracked: bool,
    parents: &'a str,
}

impl<'a> Object<'a> {
    /// The object that any kind of line names. With no `serial` field, its serial is 0.
    pub fn named_by(category: &'a str, line: Line<'a>) -> Self {
        let mut object = Object {
            line,
            category,
            ..Object::default()
        };
        for (key, value) in line.fields() {
            match key {
                "serial" => object.serial = value.parse().unwrap_or(0),
                "dev" => object.dev = known(value),
                "dev_index" => object.dev_index = value.parse().ok(),
                "id" => object.id = value.parse().ok(),
                "name" => object.name = known(value),
                "owner" => object.owner = known(value),
                // A thread's line has its process as `tgid`, after its own `pid`.
                "pid" | "tgid" => object.pid = value.parse().ok(),
                "uid" => object.uid = value.parse().ok(),
                "exited" => object.exited = value == "1",
                "cgroup" => object.cgroup = known(value),
                "pinned" => object.pinned = value.parse().ok(),
                "program_stack" => object.program_stack = known(value),
                "program_site" => object.program_site = known(value),
                "born" => object.born = value.parse().unwrap_or(0.0),
                "age" => object.age = value.parse().unwrap_or(0.0),
                "found" => object.found = value == "1",
                "tracked" => object.tracked = value == "1",
                "parents" => object.parents = value,
                _ => {}
            }
        }
        object
    }

    /// Sorts the oldest first. Serials alone do not: each CPU numbers drivers' counts for itself.
    pub fn seniority(&self) -> (u64, u64) {
        // The bits of positive numbers sort as the numbers do.
        (self.born.to_bits(), self.serial)
    }

    /// The objects of a file. Other kinds of line are skipped.
    pub fn parse_all(text: &'a str) -> impl Iterator<Item = Self> {
        let all = lines(text).map(|line| Object::named_by(line.word(0), line));
        all.filter(|object| object.serial != 0 && object.category != "event")
    }

    /// The object with the site and the module of `holder` in place of its own.
    pub fn as_held_by(mut self, holder: &Line<'a>) -> Self {
        self.line.site = holder.site;
        self.owner = holder.module();
        self
    }

    pub fn parents(&self) -> impl Iterator<Item = u64> + 'a {
        self.parents
            .split(',')
            .filter_map(|serial| serial.parse().ok())
    }

    pub fn site(&self) -> &'a str {
        self.line.site.unwrap_or("?")
    }

    /// The first frame of its program's stack that is outside the RDMA libraries.
    pub fn program_site(&self) -> Option<Cow<'a, str>> {
        self.program_site.map(decode)
    }

    /// Where it was born: in its program if that is known, or else in the kernel.
    pub fn birthplace(&self) -> Cow<'a, str> {
        self.program_site().unwrap_or(self.site().into())
    }

    /// A driver object's type, or an rxe element's pool.
    pub fn type_name(&self) -> Option<&'a str> {
        self.name
            .filter(|_| matches!(self.category, "driver" | "rxe"))
    }

    /// The core keeps its shared CQs for the next client, until the device goes.
    pub fn is_pooled(&self) -> bool {
        self.category == "cq" && self.owner == Some("ib_core") && self.pid.is_none()
    }

    /// A name that `why` and `--object` take.
    pub fn label(&self) -> String {
        let category = shown(self.category);
        match (self.category, self.dev, self.id, self.name) {
            ("device", Some(name), ..) | ("netdev", _, _, Some(name)) => shown(name).into(),
            ("rxe" | "driver", .., Some(name)) => format!("{}#{}", shown(name), self.serial),
            (_, Some(dev), Some(id), _) => format!("{}/{category}/{id}", shown(dev)),
            _ => format!("{category}#{}", self.serial),
        }
    }

    /// A module as `name`, a process as `name[pid]`.
    pub fn owner_label(&self) -> String {
        let owner = shown(self.owner.unwrap_or("-"));
        match self.pid {
            Some(pid) if self.exited => format!("{owner}[{pid}] (exited)"),
            Some(pid) => format!("{owner}[{pid}]"),
            None => owner.into(),
        }
    }
}

/// The live objects, and which hold which.
///
/// The files are not read atomically, so a parent or a holder may name a serial that is not here.
pub struct Ledger<'a> {
    pub objects: Vec<Object<'a>>,
    /// Each object's serial with its index, in order.
    serials: Vec<(u64, usize)>,
    /// Each parent's serial with the index of a child, in order.
    edges: Vec<(u64, usize)>,
    /// For each device, the objects on it that hold no other object on it.
    members: HashMap<(&'a str, Option<u32>), Vec<usize>>,
    pub holders: Holders<'a>,
}

/// The lines of `holders` or `openers` with their serials, by serial and then as in the file.
pub struct Holders<'a>(Vec<(u64, Line<'a>)>);

impl<'a> Holders<'a> {
    pub fn new(text: &'a str) -> Self {
        let numbered = |line: Line<'a>| Some((line.number("serial")?, line));
        let mut holders: Vec<_> = lines(text).filter_map(numbered).collect();
        holders.sort_by_key(|&(serial, _)| serial);
        Holders(holders)
    }

    /// Those that hold `object`. Of call sites, the likeliest culprit is first.
    pub fn of(&self, object: &Object) -> impl Iterator<Item = Line<'a>> + '_ {
        with_key(&self.0, object.serial).copied()
    }
}

/// The frames of each stack in `stacks`, innermost first.
#[derive(Default)]
pub struct Stacks<'a>(HashMap<&'a str, Vec<&'a str>>);

impl<'a> Stacks<'a> {
    pub fn new(text: &'a str) -> Self {
        let numbered = |block: Block<'a>| Some((block.line.get("id")?, block.frames().collect()));
        let blocks = Block::parse_all(text).into_iter();
        Stacks(blocks.filter_map(numbered).collect())
    }

    fn frames(&self, id: Option<&str>) -> &[&'a str] {
        id.and_then(|id| self.0.get(id)).map_or(&[], Vec::as_slice)
    }

    /// The kernel's frames and then the program's, as far as `line` names them and they were read.
    pub fn of(&self, line: &Line) -> Vec<&'a str> {
        ["stack", "program_stack"]
            .map(|key| self.frames(line.get(key)))
            .concat()
    }

    /// The program's frames, from its call into the RDMA libraries outwards.
    pub fn in_program(&self, object: &Object) -> &[&'a str] {
        let frames = self.frames(object.program_stack);
        let site = object.program_site();
        let lead = frames.iter().position(|&it| site.as_deref() == Some(it));
        &frames[lead.unwrap_or(0)..]
    }

    /// The best that is known of how an object came to be. Never empty.
    pub fn of_birth(&self, object: &Object<'a>) -> Vec<&'a str> {
        let kernel = || self.frames(object.line.get("stack"));
        match self.in_program(object) {
            [] if kernel().is_empty() => vec![object.site()],
            [] => kernel().to_vec(),
            frames => frames.to_vec(),
        }
    }
}

fn with_key<T>(sorted: &[(u64, T)], key: u64) -> impl Iterator<Item = &T> {
    let start = sorted.partition_point(|entry| entry.0 < key);
    sorted[start..]
        .iter()
        .take_while(move |entry| entry.0 == key)
        .map(|entry| &entry.1)
}

impl<'a> Ledger<'a> {
    pub fn new(objects: &'a str, holders: &'a str) -> Self {
        let objects: Vec<Object> = Object::parse_all(objects).collect();
        let mut serials: Vec<_> = objects
            .iter()
            .map(|object| object.serial)
            .zip(0..)
            .collect();
        serials.sort_unstable();

        let mut edges = Vec::new();
        let mut members: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, object) in objects.iter().enumerate() {
            edges.extend(object.parents().map(|parent| (parent, index)));
            let mut parents = object
                .parents()
                .flat_map(|parent| with_key(&serials, parent));
            let is_below_member = parents.any(|&parent: &usize| {
                objects[parent].dev == object.dev && objects[parent].category != "netdev"
            });
            let is_member = !is_below_member && !matches!(object.category, "device" | "netdev");
            if let Some(dev) = object.dev.filter(|_| is_member) {
                members
                    .entry((dev, object.dev_index))
                    .or_default()
                    .push(index);
            }
        }
        edges.sort_unstable();

        let holders = Holders::new(holders);
        Ledger {
            objects,
            serials,
            edges,
            members,
            holders,
        }
    }

    pub fn get(&self, serial: u64) -> Option<&Object<'a>> {
        self.objects.get(*with_key(&self.serials, serial).next()?)
    }

    /// The indices of the objects that hold `object`, or that are on it if it is a device.
    pub fn children(&self, object: &Object<'a>) -> impl Iterator<Item = usize> + '_ {
        let device = object.dev.filter(|_| object.category == "device");
        let members = device
            .and_then(|dev| self.members.get(&(dev, object.dev_index)))
            .into_iter()
            .flatten();
        with_key(&self.edges, object.serial).chain(members).copied()
    }
}
