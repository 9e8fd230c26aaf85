// SPDX-License-Identifier: GPL-2.0

//! The tree of what holds an object.

use std::collections::{HashMap, HashSet};

use crate::analysis::pinned::Pinned;
use crate::format::block::{Block, Finding};
use crate::format::line::{lines, Line};
use crate::format::snapshot::{Capture, Part};
use crate::model::ledger::{Holders, Ledger, Object};
use crate::model::name::{is_same, Name};

/// More siblings of one owner and birth site than this become one node.
const FOLD_ABOVE: usize = 3;
const MAX_SIBLINGS: usize = 20;
const MAX_DEPTH: usize = 32;
const MAX_DEAD: usize = 3;

/// One object, or several of one category, device, owner and birth site.
#[derive(Debug)]
pub struct Node<'a> {
    /// The oldest of them.
    pub object: Object<'a>,
    pub count: usize,
    pub pinned: Pinned,
    /// The processes that have the object's context or CM channel open, as lines of `openers`.
    pub open_in: Vec<Line<'a>>,
    /// What holds it is shown elsewhere in the tree.
    pub repeated: bool,
    pub sites: Vec<HeldAt<'a>>,
    pub children: Vec<Node<'a>>,
    /// How many children were left out.
    pub omitted: usize,
}

/// The references that one call site holds on the objects of a node.
#[derive(Debug)]
pub struct HeldAt<'a> {
    /// The line of `holders` with the oldest of them.
    pub line: Line<'a>,
    /// Unknown where puts cannot be seen.
    pub count: Option<u64>,
    pub gets: u64,
}

/// All that is known of why an object is, or was, held.
#[derive(Debug, Default)]
pub struct Answer<'a> {
    pub roots: Vec<Node<'a>>,
    pub omitted: usize,
    /// Entries of the graveyard, newest first, when no live object has the name.
    pub dead: Vec<Block<'a>>,
    /// A dead MR's registration and deregistration, which can outlast its place in the graveyard.
    pub events: Vec<Line<'a>>,
    pub findings: Vec<Finding<'a>>,
}

impl<'a> Answer<'a> {
    /// The files that an answer draws on.
    pub const PARTS: [Part; 5] = [
        Part::Objects,
        Part::Holders,
        Part::Openers,
        Part::Graveyard,
        Part::Findings,
    ];

    /// With no `name`, explains every object. With `unfolded`, folds and omits nothing.
    pub fn new(capture: &'a Capture, name: Option<&Name>, unfolded: bool) -> Self {
        let ledger = Ledger::new(capture.text(Part::Objects), capture.text(Part::Holders));
        let shown = vec![false; ledger.objects.len()];
        let mut walk = Walk {
            ledger: &ledger,
            openers: Holders::new(capture.text(Part::Openers)),
            unfolded,
            shown,
        };
        let findings = Finding::parse_all(capture.text(Part::Findings));
        let mut answer = Answer {
            findings,
            ..Answer::default()
        };
        let Some(name) = name else {
            (answer.roots, answer.omitted) = walk.nodes(unheld(&ledger), 0);
            return answer;
        };

        let all = || ledger.objects.iter().enumerate();
        let named = all()
            .filter(|(_, object)| name.matches(object))
            .map(|(index, _)| index);
        (answer.roots, answer.omitted) = walk.nodes(named.collect(), 0);
        let is_live = !answer.roots.is_empty();
        if !is_live {
            answer.dead = buried(capture, name, unfolded);
            if name.is_key() {
                let events = lines(capture.text(Part::History));
                let has_key = |line: &Line| name.matches(&Object::named_by(line.word(1), *line));
                answer.events = events.filter(has_key).collect();
            }
            // A device that is gone, or is not being recorded, may still have objects on it.
            let on_device = |word| {
                ledger
                    .objects
                    .iter()
                    .find(|object| is_same(object.dev, word))
            };
            if let Some(member) = name.word().and_then(on_device) {
                let mut device = Object::named_by("device", Line::default());
                device.dev = member.dev;
                answer.roots.push(walk.node(&[&device], 0));
            }
        }

        let in_tree = all().filter(|&(index, _)| walk.shown[index]);
        let serials: HashSet<u64> = in_tree.map(|(_, object)| object.serial).collect();
        let dead = answer
            .dead
            .iter()
            .map(|block| Object::named_by(block.line.word(0), block.line));
        let subjects = answer.roots.iter().map(|root| root.object).chain(dead);
        let netdevs = subjects.filter(|object| object.category == "netdev");
        let devices: Vec<&str> = netdevs.filter_map(|netdev| netdev.dev).collect();
        answer.findings.retain(|finding| {
            let object = Object::named_by(finding.category, finding.block.line);
            // An id is used again, so a live object does not inherit findings by it.
            serials.contains(&object.serial)
                || (name.matches(&object) && (!is_live || name.word().is_some()))
                || name.word().is_some_and(|word| is_same(object.dev, word))
                || (matches!(object.category, "device" | "gid")
                    && object.dev.is_some_and(|dev| devices.contains(&dev)))
        });
        answer
    }

    pub fn is_empty(&self) -> bool {
        self.roots.is_empty()
            && self.dead.is_empty()
            && self.events.is_empty()
            && self.findings.is_empty()
    }
}

/// The objects that are nobody's child.
fn unheld(ledger: &Ledger) -> Vec<usize> {
    let mut is_root = vec![true; ledger.objects.len()];
    for child in ledger
        .objects
        .iter()
        .flat_map(|object| ledger.children(object))
    {
        is_root[child] = false;
    }
    (0..is_root.len()).filter(|&index| is_root[index]).collect()
}

fn buried<'a>(capture: &'a Capture, name: &Name, unfolded: bool) -> Vec<Block<'a>> {
    let mut dead = Block::parse_all(capture.text(Part::Graveyard));
    dead.retain(|block| name.matches(&Object::named_by(block.line.word(0), block.line)));
    let died = |block: &Block| block.line.number("died").unwrap_or(0f64);
    dead.sort_by(|a, b| died(b).total_cmp(&died(a)));
    dead.truncate(if unfolded { usize::MAX } else { MAX_DEAD });
    dead
}

struct Walk<'l, 'a> {
    ledger: &'l Ledger<'a>,
    openers: Holders<'a>,
    unfolded: bool,
    /// Each object is expanded once, which bounds the work and ends cycles.
    shown: Vec<bool>,
}

impl<'a> Walk<'_, 'a> {
    /// The nodes for some siblings, and how many objects those leave out.
    fn nodes(&mut self, mut indices: Vec<usize>, depth: usize) -> (Vec<Node<'a>>, usize) {
        indices.sort_unstable();
        indices.dedup();
        let mut omitted = indices.len();
        if depth > MAX_DEPTH {
            return (Vec::new(), omitted);
        }
        let objects = &self.ledger.objects;
        let mut nodes = Vec::new();
        for group in self.group(indices) {
            omitted -= group.len();
            let fresh = group.iter().filter(|&&index| !self.shown[index]);
            let fresh: Vec<&Object> = fresh.map(|&index| &objects[index]).collect();
            for &index in &group {
                self.shown[index] = true;
            }
            let object = objects[group[0]];
            let mut node = match fresh.is_empty() {
                true => Node::leaf(object),
                false => Node {
                    object,
                    ..self.node(&fresh, depth)
                },
            };
            node.count = group.len();
            node.pinned = Pinned::default();
            for &index in &group {
                node.pinned.add(Pinned::of(&objects[index]));
            }
            node.open_in = self.open_in(&object, depth == 0);
            node.repeated = fresh.is_empty() && self.is_held(&object);
            nodes.push(node);
        }
        (nodes, omitted)
    }

    /// An object is held by whoever has its context open. Only a root looks up to that.
    fn open_in(&self, object: &Object<'a>, is_root: bool) -> Vec<Line<'a>> {
        let own: Vec<Line> = self.openers.of(object).collect();
        if !own.is_empty() || !is_root || object.pid.is_none() {
            return own;
        }
        let parent = |it: &&Object| {
            let mut parents = it.parents().filter_map(|serial| self.ledger.get(serial));
            parents.find(|it| it.pid.is_some())
        };
        let line = std::iter::successors(Some(object), parent);
        let context = line.take(MAX_DEPTH).find(|it| it.category == "context");
        context.map_or(own, |it| self.openers.of(it).collect())
    }

    fn is_held(&self, object: &Object<'a>) -> bool {
        self.ledger.children(object).next().is_some() || self.is_held_at(object)
    }

    /// Splits siblings into the groups to show, each with its oldest first.
    fn group(&self, indices: Vec<usize>) -> Vec<Vec<usize>> {
        let objects = &self.ledger.objects;
        let mut alike: HashMap<_, Vec<usize>> = HashMap::new();
        for index in indices {
            let object = &objects[index];
            let kind = match object.category {
                "gid" => None,
                _ => object.name,
            };
            let key = (
                object.category,
                object.dev,
                kind,
                object.owner,
                object.pid,
                object.site(),
                object.program_stack,
            );
            alike.entry(key).or_default().push(index);
        }
        let mut groups = Vec::new();
        for mut group in alike.into_values() {
            if self.unfolded || group.len() <= FOLD_ABOVE {
                groups.extend(group.into_iter().map(|index| vec![index]));
            } else {
                let oldest = (0..group.len()).min_by_key(|&at| objects[group[at]].seniority());
                group.swap(0, oldest.unwrap_or(0));
                groups.push(group);
            }
        }
        // First what a call site holds, then the largest, and last what the core keeps for itself.
        groups.sort_by_cached_key(|group| {
            let object = &objects[group[0]];
            let rank = match group.iter().any(|&index| self.is_held_at(&objects[index])) {
                true => 0,
                false => 1 + u8::from(object.owner == Some("ib_core")),
            };
            (rank, usize::MAX - group.len(), object.serial, group[0])
        });
        groups.truncate(if self.unfolded {
            usize::MAX
        } else {
            MAX_SIBLINGS
        });
        groups
    }

    fn is_held_at(&self, object: &Object) -> bool {
        self.ledger.holders.of(object).next().is_some()
    }

    /// The node for `objects`, of which there is at least one.
    fn node(&mut self, objects: &[&Object<'a>], depth: usize) -> Node<'a> {
        let ledger = self.ledger;
        let children = objects.iter().flat_map(|object| ledger.children(object));
        let (children, omitted) = self.nodes(children.collect(), depth + 1);
        let sites = merge(objects.iter().flat_map(|object| ledger.holders.of(object)));
        Node {
            sites,
            children,
            omitted,
            ..Node::leaf(*objects[0])
        }
    }
}

impl<'a> Node<'a> {
    fn leaf(object: Object<'a>) -> Self {
        let (sites, children) = (Vec::new(), Vec::new());
        Node {
            object,
            count: 1,
            pinned: Pinned::of(&object),
            open_in: Vec::new(),
            repeated: false,
            sites,
            children,
            omitted: 0,
        }
    }
}

/// Adds up the lines of each call site, and keeps the module's ranking.
fn merge<'a>(lines: impl Iterator<Item = Line<'a>>) -> Vec<HeldAt<'a>> {
    let mut sites: Vec<HeldAt> = Vec::new();
    let mut places = HashMap::new();
    let age = |line: &Line| line.number("age").unwrap_or(0f64);
    for line in lines {
        let key = (
            line.site,
            line.get("tag"),
            line.get("stack"),
            line.get("claim"),
        );
        let place = *places.entry(key).or_insert(sites.len());
        if place == sites.len() {
            sites.push(HeldAt {
                line,
                count: Some(0),
                gets: 0,
            });
        }
        let site = &mut sites[place];
        site.count = site
            .count
            .zip(line.number("count"))
            .map(|(a, b)| a.saturating_add(b));
        site.gets = site.gets.saturating_add(line.number("gets").unwrap_or(0));
        if age(&line) > age(&site.line) {
            site.line = line;
        }
    }
    sites
}
