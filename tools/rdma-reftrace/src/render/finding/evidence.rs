// SPDX-License-Identifier: GPL-2.0

//! The middle of a finding: a labelled stack for each of its lines that matters, and then the rest
//! of them in short lists.

use std::io;

use anstyle::Style;

use super::facts::{function_of, is_child, is_holder, object_of, owner_of, task_of, Facts};
use super::frames::{self, Row};
use crate::format::block::Block;
use crate::format::line::Line;
use crate::format::site::Site;
use crate::format::text::{decode, shown};
use crate::render::page::{capital, Page};
use crate::render::units::{self, counted};
use crate::shared::finding::{Basis, Status, Type, When};
use crate::shared::sentence::{noun, Object, Plural};

/// The first words of the lines that have prose. Any other line is of a later release.
const KNOWN_LINES: [&str; 11] = [
    "culprit",
    "held-by",
    "held-at",
    "unexplained",
    "events",
    "behind",
    "omitted",
    "object",
    "noticed",
    "event",
    "warning",
];

pub struct Evidence<'e, 'f, 'a, 'p> {
    pub facts: &'e Facts<'f, 'a>,
    pub page: &'e mut Page<'p>,
    pub verbose: bool,
}

/// `QP 20`, without the device that the finding's sentence has named.
fn short_name(category: &str, line: &Line) -> String {
    let object = object_of(category, line);
    let dev = object.dev.clone().filter(|_| category == "device");
    Object { dev, ..object }.to_string()
}

/// `(a, b)` after a space, or nothing.
fn aside(parts: impl IntoIterator<Item = Option<String>>) -> String {
    match Vec::from_iter(parts.into_iter().flatten()).join(", ") {
        text if text.is_empty() => text,
        text => format!(" ({text})"),
    }
}

fn tag(line: &Line) -> Option<String> {
    line.get("tag").map(|tag| format!("tag {}", shown(tag)))
}

/// What a `held-at` line holds. Where the module cannot see every put, it can only count gets.
fn references(line: &Line, age: Option<String>) -> String {
    let gets = line.number("gets").unwrap_or(0);
    let total = (gets > 1).then(|| format!("of {gets} gets"));
    let (what, total) = match (line.number("count"), line.number("unpaired")) {
        (Some(count), _) => (counted(count, "reference") + " out", total),
        (None, Some(0)) => (counted(gets, "get") + " that a put accounts for", None),
        (None, Some(count)) if count < gets => (counted(count, "get") + " with no put seen", total),
        (None, _) => (counted(gets, "get") + " with no put seen", None),
    };
    what + &aside([total, tag(line), age])
}

impl<'a> Evidence<'_, '_, 'a, '_> {
    fn rows(&self, block: &Block) -> Vec<Row> {
        let frames = frames::chosen(block, self.verbose).into_iter();
        let rows = frames.flat_map(|frame| frames::rows(self.page.view, frame, self.verbose));
        rows.collect()
    }

    /// Writes `label` and the stack of `block`, or `label` as a sentence if there is no stack.
    fn write_stack(&mut self, label: &str, block: &Block, is_blamed: bool) -> io::Result<()> {
        let rows = self.rows(block);
        let end = if rows.is_empty() { "." } else { " at" };
        let label = if rows.is_empty() {
            label.trim_end_matches(',')
        } else {
            label
        };
        self.page.paragraph(&format!("{label}{end}"))?;
        let blamed = function_of(&self.facts.head, "blame_function").filter(|_| is_blamed);
        frames::write(self.page, &rows, blamed.as_deref())
    }

    /// How long before the finding the module's clock read `time`.
    fn earlier(&self, time: Option<f64>) -> String {
        let span = self.facts.head.number::<f64>("time").zip(time);
        span.map_or("earlier".into(), |(found, time)| {
            format!("{} earlier", units::span(found - time))
        })
    }

    /// `was made 4 s earlier by server[200]`, for the object of a line.
    fn birth(&self, line: &Line) -> String {
        let owner = owner_of(line).map(|owner| match line.get("exited") {
            Some("1") => format!("{owner} (since exited)"),
            _ => owner.to_string(),
        });
        match (line.get("found"), owner) {
            (Some(_), Some(owner)) if line.get("tracked").is_some() => format!(
                "is a count of {owner}'s own, and was first seen {}",
                self.earlier(line.number("born"))
            ),
            (Some(_), Some(owner)) => format!("belongs to {owner} and is older than the recording"),
            (Some(_), None) => "is older than the recording".into(),
            (None, owner) => {
                let by = owner.map_or(String::new(), |owner| format!(" by {owner}"));
                format!("was made {}{by}", self.earlier(line.number("born")))
            }
        }
    }

    /// The object of a line, with what else the line says of it.
    fn described(&self, line: &Line) -> String {
        let category = line.word(1);
        let name = short_name(category, line);
        let name = match line.number::<u64>("count").filter(|count| *count > 1) {
            Some(count) => format!(
                "the oldest of {count} {}, {name},",
                Plural(&shown(noun(category)))
            ),
            None => name,
        };
        let failure = (line.number("errno"))
            .map(|errno| format!("its destroy failed with {}", units::errno(errno)));
        let pinned = line.number("pinned").filter(|bytes| *bytes > 0);
        let pinned = pinned.map(|bytes| format!("pins {}", units::bytes(bytes)));
        let serial = line.get("serial").filter(|_| self.verbose);
        let serial = serial.map(|serial| format!("serial {}", shown(serial)));
        name + &aside([failure, pinned, serial])
    }

    fn write_birth(&mut self, block: &Block, is_blamed: bool) -> io::Result<()> {
        let label = format!(
            "{} {}",
            self.described(&block.line),
            self.birth(&block.line)
        );
        self.write_stack(&capital(&label), block, is_blamed)
    }

    /// The label of the `noticed` line's stack, if that says anything of this type of finding.
    fn noticed_label(&self, line: &Line) -> Option<String> {
        let task = match line.get("ctx") {
            Some(context) => Some(format!("a {}", shown(context))),
            None => task_of(line).map(|task| format!("task {task}")),
        };
        let by = task
            .as_ref()
            .map_or(String::new(), |task| format!(" by {task}"));
        let inside = task
            .as_ref()
            .map_or(String::new(), |task| format!(", in {task},"));
        let Some(kind) = self.facts.kind else {
            return Some(format!("It was noticed{inside}"));
        };
        Some(match (kind, self.facts.when()) {
            (Type::Busy, _) if line.get("ancestors").is_some() => "The destroy was refused".into(),
            (Type::Busy, _) => format!("The destroy was refused{inside}"),
            (Type::FreedInUse, _) => format!("It was freed{inside}"),
            (Type::Leak, Some(When::Destroy)) => format!("It was destroyed{inside}"),
            (Type::Leak, Some(When::Removal)) => format!("The device was removed{by}"),
            (Type::Leak, Some(When::Unload)) => format!("The module was unloaded{by}"),
            (Type::Leak, None) => format!("The leak was found{inside}"),
            (Type::OverPut, _) => format!("The last put{} was made{inside}", aside([tag(line)])),
            (Type::UseAfterDestroy, _) => format!("It was used{}{inside}", aside([tag(line)])),
            (Type::Miscount, _) => format!("The mismatch was found{inside}"),
            (Type::Stuck, _) => {
                let task = capital(task.as_deref().unwrap_or("a task"));
                let is_open = self.facts.status() == Some(Status::Open);
                let mut label = task + if is_open { " waits" } else { " waited" };
                label.extend(function_of(line, "in").map(|name| format!(" in {name}()")));
                label.extend(function_of(line, "calls").map(|name| format!(" for {name}()")));
                label
            }
            // The watchdog finds these, and where it does so says nothing.
            (Type::Growth, _) | (Type::Leak, Some(When::Close)) => return None,
        })
    }

    fn write_noticed(&mut self) -> io::Result<()> {
        for block in self.facts.all("noticed") {
            if let Some(label) = self.noticed_label(&block.line) {
                self.write_stack(&label, block, self.facts.basis == Some(Basis::Caller))?;
            }
        }
        for line in self.facts.all("behind").map(|block| block.line) {
            let task = task_of(&line).map_or("another task".into(), |task| format!("task {task}"));
            let call = function_of(&line, "calls").map_or("a call".into(), |name| name + "()");
            let text =
                format!("It is held up by {task}, which is in {call} of the adapter's driver.");
            self.page.paragraph(&text)?;
        }
        Ok(())
    }

    fn write_chain(&mut self) -> io::Result<()> {
        for (index, block) in self.facts.chain.iter().enumerate() {
            let (line, is_last) = (&block.line, index + 1 == self.facts.chain.len());
            if is_child(block) {
                self.write_birth(block, is_last && self.facts.basis == Some(Basis::Child))?;
            } else {
                let age = line.number("age").map(units::span);
                let what = references(line, age.map(|age| format!("for {age}")));
                let on = if index > 0 {
                    "On that object, the"
                } else {
                    "The"
                };
                self.write_stack(&format!("{on} blamed path had {what}, taken"), block, true)?;
            }
        }
        Ok(())
    }

    /// The blamed call path, where no holder shows it, and the destroy of an object that was used afterwards.
    fn write_culprit(&mut self) -> io::Result<()> {
        for block in self.facts.all("culprit") {
            let label = match self.facts.basis {
                Some(Basis::Aftermath) => "The module's own count went wrong",
                _ => "The extra put was probably made",
            };
            self.write_stack(label, block, true)?;
        }
        let deaths = self
            .facts
            .all("event")
            .filter(|block| block.line.word(2) == "destroy");
        for block in deaths.filter(|_| self.facts.head.get("destroyed_by").is_some()) {
            let when = self.earlier(block.line.word(1).parse().ok());
            self.write_stack(&format!("It had been destroyed {when}"), block, false)?;
        }
        Ok(())
    }

    /// The object's own birth, unless that is beside the point.
    fn write_object(&mut self) -> io::Result<()> {
        let (kind, basis) = (self.facts.kind, self.facts.basis);
        let is_beside_the_point = match basis {
            Some(Basis::Maker) => false,
            Some(Basis::Child) if kind == Some(Type::Busy) => true,
            Some(basis) if basis.is_from_pairing() => true,
            _ => matches!(self.facts.finding.category, "device" | "netdev"),
        };
        for block in self.facts.all("object") {
            let has = |key| block.line.get(key).is_some();
            if has("born") && (self.verbose || !is_beside_the_point || has("errno")) {
                self.write_birth(block, basis == Some(Basis::Maker))?;
            }
        }
        Ok(())
    }

    /// ` at ` and the frame that says most of where a line's event happened, if there is one.
    fn place(&self, line: &Line) -> String {
        let site = line.get("program_site").map(decode);
        let site = site.as_deref().or(line.site).filter(|site| *site != "?");
        let row = site.and_then(|site| frames::rows(self.page.view, site, self.verbose).pop());
        row.map_or(String::new(), |row| format!(" at {}", row.on_one_line()))
    }

    fn write_item(&mut self, depth: usize, text: &str) -> io::Result<()> {
        let indent = " ".repeat(4 + 2 * depth);
        self.page
            .hanging(Style::new(), &indent, indent.len() + 4, text)
    }

    /// The holders under `block` that are not in the chain, each with how deep it lies.
    fn others<'b>(&self, block: &'b Block<'a>, depth: usize) -> Vec<(usize, &'b Block<'a>)> {
        let mut others = Vec::new();
        for holder in block.under.iter().filter(|under| is_holder(under)) {
            let is_blamed = (self.facts.chain.iter()).any(|link| std::ptr::eq(*link, holder));
            others.extend((!is_blamed).then_some((depth, holder)));
            others.extend(self.others(holder, depth + usize::from(!is_blamed)));
        }
        others
    }

    /// One line for a holder that is not blamed.
    fn other(&self, block: &Block) -> String {
        let (line, place) = (&block.line, self.place(&block.line));
        if is_child(block) {
            return format!("{} {}{place}", self.described(line), self.birth(line));
        }
        let in_site = line.site.and_then(|site| Site::parse(site).function());
        let keeper = function_of(line, "kept_by").filter(|keeper| Some(keeper) != in_site.as_ref());
        let keeper = keeper.map_or(String::new(), |keeper| format!(", called by {keeper}()"));
        format!("{},{place}{keeper}", references(line, None))
    }

    fn write_others(&mut self) -> io::Result<()> {
        // Call paths that differ only in their outer frames read the same here, and share a line.
        let mut items: Vec<(usize, String, usize)> = Vec::new();
        for (depth, block) in self.others(&self.facts.finding.block, 0) {
            let text = self.other(block);
            let siblings = items.iter_mut().rev().take_while(|(at, ..)| *at >= depth);
            let mut siblings = siblings.filter(|(at, ..)| *at == depth && !is_child(block));
            match siblings.find(|(_, earlier, _)| *earlier == text) {
                Some((.., paths)) => *paths += 1,
                None => items.push((depth, text, 1)),
            }
        }
        if !items.is_empty() {
            self.page.paragraph("Also recorded, but not blamed:")?;
        }
        for (depth, text, paths) in items {
            match paths {
                1 => self.write_item(depth, &text)?,
                _ => self.write_item(depth, &format!("{text}, on each of {paths} paths"))?,
            }
        }
        match self.facts.line("omitted").number("count") {
            Some(count) => {
                let more = counted(count, "more holder");
                self.page
                    .paragraph(&format!("{more} did not fit in the finding."))
            }
            None => Ok(()),
        }
    }

    /// The object's true count, where the holders above do not make it plain.
    fn write_count(&mut self) -> io::Result<()> {
        let refs = self.facts.line("object").number::<i64>("refs");
        let unexplained = self.facts.line("unexplained").number::<i64>("count");
        let is_unclear = matches!(self.facts.basis, Some(Basis::None | Basis::Rarity));
        let name = short_name(self.facts.finding.category, &self.facts.head);
        let mut text = format!("The count of {name} was");
        text.extend(refs.map(|refs| format!(" {refs}")));
        match unexplained {
            Some(rest) => {
                let which = if refs.is_some() { ", which is" } else { "" };
                let (by, way) = (rest.unsigned_abs(), if rest < 0 { "less" } else { "more" });
                text += &format!("{which} {by} {way} than the recording explains.");
            }
            None if refs.is_some() && self.verbose || is_unclear && refs > Some(0) => text += ".",
            None => return Ok(()),
        }
        self.page.paragraph(&text)
    }

    /// The last get or put at each site. Only a wrong count cannot be understood without them.
    fn write_events(&mut self) -> io::Result<()> {
        let is_wrong_count = self.facts.kind.is_some_and(Type::is_of_a_call);
        let mut events = self.facts.all("event").peekable();
        if !(self.verbose || is_wrong_count) || events.peek().is_none() {
            return Ok(());
        }
        self.page
            .paragraph("Its last event at each site, newest first:")?;
        for block in events {
            let line = &block.line;
            let total = line.number::<u64>("total").filter(|total| *total > 1);
            let details = aside([
                line.get("before")
                    .map(|count| format!("count was {}", shown(count))),
                total.map(|total| format!("{total} in all")),
                tag(line),
            ]);
            let (event, when) = (shown(line.word(2)), self.earlier(line.word(1).parse().ok()));
            let is_blamed = is_wrong_count
                && self.facts.all("culprit").next().is_none()
                && line.site == Some(&self.facts.finding.blame_site);
            let mark = if is_blamed && self.facts.basis != Some(Basis::Caller) {
                frames::BLAMED
            } else {
                ""
            };
            self.write_item(
                0,
                &format!("{event}{details} {when}{}{mark}", self.place(line)),
            )?;
        }
        Ok(())
    }

    /// Lines of a later release are shown as the module printed them.
    fn write_unknown(&mut self) -> io::Result<()> {
        let under = self.facts.finding.block.under.iter();
        for block in under.filter(|block| !KNOWN_LINES.contains(&block.line.word(0))) {
            let site = None;
            let head = self.page.view.line(&Line { site, ..block.line });
            self.write_stack(&head, block, false)?;
        }
        Ok(())
    }

    pub fn write(&mut self) -> io::Result<()> {
        self.write_noticed()?;
        self.write_culprit()?;
        self.write_chain()?;
        self.write_events()?;
        self.write_object()?;
        self.write_others()?;
        self.write_count()?;
        self.write_unknown()
    }
}
