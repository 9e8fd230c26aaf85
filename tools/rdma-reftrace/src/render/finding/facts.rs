// SPDX-License-Identifier: GPL-2.0

//! Reads the lines of a finding into the facts that its sentence and the rest of its prose need.

use std::borrow::Cow;
use std::iter::successors;

use crate::format::block::{Block, Finding};
use crate::format::line::Line;
use crate::format::migration::basis_in_release_0_1;
use crate::format::site::demangled;
use crate::format::text::{printable, shown};
use crate::shared::finding::{Basis, EventKind, Status, Type, When};
use crate::shared::sentence::{Child, Events, Object, Party, Sentence};

/// A name that is safe to print.
pub type Word<'a> = Cow<'a, str>;

pub struct Facts<'f, 'a> {
    pub finding: &'f Finding<'a>,
    /// The finding's first line.
    pub head: Line<'a>,
    /// `None` for a type of a later release.
    pub kind: Option<Type>,
    /// `None` for a basis of a later release.
    pub basis: Option<Basis>,
    /// The holders that the blame rests on: the first `held-by` or `held-at` line, then the first
    /// under that, and so on. Empty if the blame is not on a holder.
    pub chain: Vec<&'f Block<'a>>,
}

pub fn is_child(block: &Block) -> bool {
    block.line.word(0) == "held-by"
}

pub fn is_holder(block: &Block) -> bool {
    is_child(block) || block.line.word(0) == "held-at"
}

/// The object of a `held-by` or an `object` line, or with its category, of a finding's first line.
pub fn object_of<'a>(category: &'a str, line: &Line<'a>) -> Object<'a, Word<'a>> {
    let is_plain = category.bytes().all(|byte| byte.is_ascii_graphic());
    Object {
        category: if is_plain { category } else { "object" },
        id: line.number("id"),
        name: line.get("name").map(shown),
        dev: line.get("dev").map(shown),
    }
}

/// The module or process that made the object of a line.
pub fn owner_of<'a>(line: &Line<'a>) -> Option<Party<Word<'a>>> {
    let (name, pid) = (shown(line.get("owner")?), line.number("pid"));
    Some(Party { name, pid })
}

/// The thread of a `noticed` or a `behind` line.
pub fn task_of<'a>(line: &Line<'a>) -> Option<Party<Word<'a>>> {
    let (name, pid) = (shown(line.get("task")?), line.number("pid"));
    Some(Party { name, pid })
}

/// The function in a field, demangled.
pub fn function_of(line: &Line, key: &str) -> Option<String> {
    Some(printable(&demangled(line.get(key)?)).into_owned())
}

fn blamed_chain<'f, 'a>(finding: &'f Block<'a>, basis: Option<Basis>) -> Vec<&'f Block<'a>> {
    let first_holder = |block: &'f Block<'a>| block.under.iter().find(|under| is_holder(under));
    let chain = successors(first_holder(finding), |block| first_holder(block));
    let children = chain.clone().take_while(|block| is_child(block));
    let has_failed = |block: &Block| block.line.get("errno").is_some();
    // `run` leaves out other tenants' objects, so the first child need not be the blamed one.
    let is_culprits = |child: &Block| {
        let (head, line) = (&finding.line, &child.line);
        let is_kept_by_caller = line.get("pid").is_none() && head.get("blame_function").is_some();
        line.get("owner") == head.get("blame") || is_kept_by_caller
    };
    match basis {
        Some(Basis::Exact | Basis::Totals | Basis::Order | Basis::Rarity) => chain.collect(),
        Some(Basis::Child) if children.clone().last().is_some_and(is_culprits) => {
            children.collect()
        }
        Some(Basis::Provider) if children.clone().last().is_some_and(has_failed) => {
            children.collect()
        }
        Some(Basis::Child | Basis::Provider | Basis::Client | Basis::Events) => Vec::new(),
        Some(Basis::Undeleted) => children.take(1).collect(),
        Some(Basis::None | Basis::Maker | Basis::Caller | Basis::Aftermath) | None => Vec::new(),
    }
}

impl<'f, 'a> Facts<'f, 'a> {
    pub fn of(finding: &'f Finding<'a>) -> Self {
        let head = finding.block.line;
        let basis = head.get("basis");
        let basis = basis.unwrap_or_else(|| basis_in_release_0_1(finding));
        let basis = Basis::from_name(basis.as_bytes());
        let kind = Type::from_name(finding.kind.as_bytes());
        let chain = match kind.is_some_and(Type::is_of_a_call) {
            true => Vec::new(),
            false => blamed_chain(&finding.block, basis),
        };
        Facts {
            finding,
            head,
            kind,
            basis,
            chain,
        }
    }

    /// The lines directly under the first that begin with `word`.
    pub fn all(&self, word: &'f str) -> impl Iterator<Item = &'f Block<'a>> + 'f {
        (self.finding.block.under.iter()).filter(move |block| block.line.word(0) == word)
    }

    /// The first such line, or an empty one.
    pub fn line(&self, word: &'f str) -> Line<'a> {
        (self.all(word).next()).map_or(Line::default(), |block| block.line)
    }

    pub fn status(&self) -> Option<Status> {
        match self.head.get("status") {
            _ if self.finding.is_resolved() => Some(Status::Resolved),
            Some(name) => Status::from_name(name.as_bytes()),
            None => (self.head.get("state") == Some("waiting")).then_some(Status::Open),
        }
    }

    pub fn when(&self) -> Option<When> {
        When::from_name(self.head.get("when")?.as_bytes())
    }

    pub fn object(&self) -> Object<'a, Word<'a>> {
        object_of(self.finding.category, &self.head)
    }

    /// The last child in the chain.
    pub fn child(&self) -> Option<&'f Block<'a>> {
        self.chain.iter().copied().rfind(|block| is_child(block))
    }

    pub fn culprit(&self) -> Option<Party<Word<'a>>> {
        let name = self.head.get("blame")?;
        // The first line's `pid` can be of the process that was refused, which need not be blamed.
        let mut made = self.child().into_iter().chain(self.all("object"));
        let made = made.find(|block| block.line.get("owner") == Some(name));
        let pid = made.and_then(|block| block.line.number("pid"));
        Some(Party {
            name: shown(name),
            pid,
        })
    }

    fn events(&self) -> Option<Events> {
        let line = self.line("events");
        Some(Events {
            kind: EventKind::from_name(line.get("type")?.as_bytes())?,
            delivered: line.number("delivered")?,
            acknowledged: line.number("acknowledged")?,
        })
    }

    /// `None` if the type or the basis is of a later release.
    pub fn sentence(&self) -> Option<Sentence<'a, Word<'a>>> {
        let noticed = self.line("noticed");
        let noticer = task_of(&noticed).map(|task| Party {
            pid: noticed.number("tgid").or(task.pid),
            ..task
        });
        let child = self.child().map(|block| Child {
            object: object_of(block.line.word(1), &block.line),
            count: block.line.number("count").unwrap_or(1),
            is_direct: std::ptr::eq(block, self.chain[0]),
            has_failed: block.line.get("errno").is_some(),
        });
        let site = self.chain.last().filter(|block| !is_child(block));
        Some(Sentence {
            kind: self.kind?,
            when: self.when(),
            basis: self.basis?,
            status: self.status().unwrap_or(Status::Unknown),
            object: self.object(),
            process: owner_of(&self.line("object")).filter(|owner| owner.pid.is_some()),
            noticer,
            culprit: self.culprit(),
            function: function_of(&self.head, "blame_function").map(Word::from),
            child,
            references: site.and_then(|block| block.line.number("count")),
            events: self.events(),
            grown_to: self.head.number("count"),
            destroyer: function_of(&self.head, "destroyed_by").map(Word::from),
        })
    }

    /// `Finding 2 (busy, open): ` and the sentence.
    pub fn headline(&self) -> String {
        let status = self.status().map(Status::name).or(self.head.get("status"));
        let words = [Some(self.finding.kind), status].into_iter().flatten();
        let words = Vec::from_iter(words.map(shown)).join(", ");
        let sentence = match (self.sentence(), self.culprit()) {
            (Some(sentence), _) => sentence.to_string(),
            (None, Some(culprit)) => {
                format!("{culprit} is blamed for a fault of {}.", self.object())
            }
            (None, None) => format!("{} has a fault, and nobody is blamed.", self.object()),
        };
        format!("Finding {} ({words}): {sentence}", self.finding.number)
    }
}
