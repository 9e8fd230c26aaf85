// SPDX-License-Identifier: GPL-2.0

//! Replaces what tells of a host and its tenants with stand-ins.
//!
//! Each line is written anew from the parts that `shared::fields` lists. Anything else, such as a
//! field from a newer module, is left out, since nobody has decided that it is safe to share.
//!
//! A stand-in is a keyed hash of what it replaces. So equal things stay equal, also from one
//! snapshot of a host to the next, and nobody who lacks the key can test a guess.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::hash::Hasher;
use std::net::{IpAddr, Ipv6Addr};

use siphasher::sip::SipHasher24;

use crate::format::block::Finding;
use crate::format::library::{file_name, is_c_library, is_rdma_library};
use crate::format::line::{is_category, known, Line};
use crate::format::site::Site;
use crate::format::snapshot::{Capture, Part};
use crate::format::text::{decode, escape};
use crate::render::note;
use crate::shared::fields::{Field, LineKind, Sensitivity, ValueType};

/// So many hexadecimal digits in a row are taken for a MAC address or a GUID, as in `enx…`.
const ADDRESS_DIGITS: usize = 12;

pub struct Redactor(SipHasher24);

/// What has to be known of the whole capture to redact one of its lines.
struct Context {
    /// The categories that `status` names. A line about an object begins with one.
    categories: HashSet<String>,
    /// The first lines of the findings that blame a kernel module, not a process.
    blaming_modules: HashSet<String>,
    /// The fields and kinds of line that were left out, in words for the user.
    left_out: BTreeSet<String>,
}

/// `blame=` holds a module's name or a process's, and only the rest of the finding tells which.
/// If that does not show it to be a module, it is taken for a process.
fn blames_module(finding: &Finding) -> bool {
    let Some(name) = finding.block.line.get("blame") else {
        return false;
    };
    let is_owner = |line: &Line, is_process: bool| {
        line.get("owner") == Some(name) && line.get("pid").is_some() == is_process
    };
    let names_module = |line: &Line| line.module() == Some(name) || is_owner(line, false);
    let is_module =
        Site::parse(&finding.blame_site).module == Some(name) || finding.block.any(&names_module);
    is_module && !finding.block.any(&|line| is_owner(line, true))
}

impl Context {
    fn of(capture: &Capture) -> Self {
        let findings = Finding::parse_all(capture.text(Part::Findings));
        let blaming_modules = findings.iter().filter(|finding| blames_module(finding));
        Context {
            categories: capture.categories().map(|(name, _)| name.into()).collect(),
            blaming_modules: blaming_modules
                .map(|finding| finding.block.line.head.into())
                .collect(),
            left_out: BTreeSet::new(),
        }
    }

    /// Whether the words that a line begins with are ours, such as `finding 3: busy pd`.
    fn knows(&self, part: Part, line: &Line) -> bool {
        let first = line.word(0);
        let is_known = match part {
            Part::History => first.parse::<f64>().is_ok(),
            // A frame has only `at` and its site.
            _ if line.head.is_empty() => line.site.is_some(),
            _ => {
                is_category(first)
                    || self.categories.contains(first)
                    || LineKind::ALL.iter().any(|kind| kind.name() == first)
            }
        };
        let is_plain =
            |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'+' | b'-' | b'.' | b':');
        is_known && line.words().flat_map(str::bytes).all(is_plain)
    }
}

/// A value that should be a number and is not could be anything.
fn fits(value_type: ValueType, value: &str) -> bool {
    let is_number = |text: &str| text == "-" || text.parse::<f64>().is_ok();
    match value_type {
        ValueType::Number | ValueType::Flag => is_number(value),
        ValueType::Numbers => value.split(',').all(is_number),
        _ => true,
    }
}

impl Redactor {
    pub fn new(secret: &[u8]) -> Self {
        let mut hasher = SipHasher24::new();
        hasher.write(b"rdma-reftrace redact\0");
        hasher.write(secret);
        Redactor(hasher)
    }

    fn hash(&self, text: &str) -> u64 {
        let mut hasher = self.0;
        hasher.write(text.as_bytes());
        hasher.finish()
    }

    /// With a prefix of four letters it fits in a task's name, so filters can match it.
    fn word(&self, prefix: &str, text: &str) -> String {
        format!("{prefix}-{:010x}", self.hash(text) >> 24)
    }

    fn cgroup(&self, path: &str) -> String {
        let step = |name| match name {
            "" => String::new(),
            name => self.word("cgrp", name),
        };
        path.split('/').map(step).collect::<Vec<_>>().join("/")
    }

    /// The name of a device, a netdev, a GID entry or a group, without any address in it.
    fn name(&self, name: &str) -> String {
        let (port, address) = name.split_at(name.find('/').map_or(0, |slash| slash + 1));
        if address.parse::<IpAddr>().is_ok() {
            // This prefix is set aside for examples.
            let stand_in = (0x2001_0db8 << 96) | u128::from(self.hash(address));
            return format!("{port}{}", Ipv6Addr::from(stand_in));
        }
        let runs = name.split(|c: char| !c.is_ascii_hexdigit());
        let addresses = runs.filter(|run| run.len() >= ADDRESS_DIGITS);
        addresses.fold(name.into(), |name, run| {
            name.replacen(run, &format!("{:012x}", self.hash(run) >> 16), 1)
        })
    }

    /// A site in the kernel stays. A frame of a program keeps only its shape and its numbers.
    ///
    /// A frame of an RDMA library or of the C library keeps its names and its build id, which is
    /// what a vendor needs. It loses only its directories, which may be a user's.
    fn site<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let site = Site::parse(text);
        let Some(path) = site.module.filter(|_| site.is_in_program()) else {
            return text.into();
        };
        let is_public = is_rdma_library(path) || is_c_library(path);
        let name = |prefix, name: &str| match is_public {
            true => file_name(name).to_owned(),
            false => self.word(prefix, name),
        };
        let function = site.symbol.map(|symbol| name("func", symbol));
        let function = function.unwrap_or_default();
        let place = match (&site.source, site.offset, site.address) {
            (Some((file, line)), ..) => format!("{}:{line} {function}", name("file", file)),
            (_, Some((offset, size)), _) => format!("{function}+{offset:#x}/{size:#x}"),
            (.., Some(address)) => format!("{address:#x}"),
            _ => function,
        };
        let build_id = match site.build_id {
            Some(id) if is_public => format!(" {id}"),
            Some(id) => format!(" {:016x}", self.hash(id)),
            None => String::new(),
        };
        format!("{place} [/{}{build_id}]", name("path", path)).into()
    }

    /// What stands in for a field's value. `None` if the value may stay.
    fn stand_in(
        &self,
        context: &Context,
        line: &Line,
        field: Field,
        value: &str,
    ) -> Option<String> {
        let is = |kind: LineKind| line.word(0) == kind.name();
        Some(match field.sensitivity() {
            Sensitivity::Public => return None,
            Sensitivity::Name if is(LineKind::Host) => self.word("host", value),
            Sensitivity::Name => self.name(value),
            Sensitivity::Task => self.word("task", value),
            Sensitivity::ModuleOrTask => {
                let is_module = match field {
                    Field::Blame => context.blaming_modules.contains(line.head),
                    _ => line.get("pid").is_none(),
                };
                (!is_module).then(|| self.word("task", value))?
            }
            Sensitivity::Cgroup => self.cgroup(value),
            // Every host has a root. Other stand-ins are above the numbers that users have.
            Sensitivity::User if value == "0" => return None,
            Sensitivity::User => ((self.hash(value) >> 33) | (1 << 31)).to_string(),
            Sensitivity::Boot => self.word("boot", value),
            // The module's own warnings are fixed sentences.
            Sensitivity::Message if is(LineKind::Warning) => return None,
            Sensitivity::Message => self.word("text", value),
            Sensitivity::Code => match self.site(&decode(value)) {
                Cow::Borrowed(_) => return None,
                Cow::Owned(site) => escape(&site),
            },
            Sensitivity::MemoryKey => format!("{:#x}", self.hash(value) >> 32),
            Sensitivity::Address => format!("{:#x}", self.hash(value) >> 16),
        })
    }

    fn write_line(&self, context: &mut Context, line: &Line, out: &mut String) {
        line.words().for_each(|word| out.extend([word, " "]));
        for (key, value) in line.fields() {
            let field = Field::from_name(key).filter(|field| fits(field.value_type(), value));
            let Some(field) = field else {
                context.left_out.insert(format!("the field {key}"));
                continue;
            };
            let stand_in = known(value).and_then(|_| self.stand_in(context, line, field, value));
            let value = stand_in.as_deref().unwrap_or(value);
            match field.value_type() {
                ValueType::Quoted => out.extend([key, "=\"", value, "\" "]),
                _ => out.extend([key, "=", value, " "]),
            }
        }
        match line.site {
            Some(site) => out.extend(["at ", &self.site(site)]),
            None => out.truncate(out.trim_end_matches(' ').len()),
        }
    }

    fn part(&self, context: &mut Context, part: Part, text: &str) -> String {
        let mut out = String::with_capacity(text.len());
        // What is indented under a line that was left out goes with it.
        let mut left_out_indent = usize::MAX;
        for text in text.lines().filter(|text| !text.trim_ascii().is_empty()) {
            let indent = text.len() - text.trim_ascii_start().len();
            let line = Line::parse(text);
            if indent > left_out_indent {
                continue;
            }
            if context.knows(part, &line) {
                left_out_indent = usize::MAX;
                out += &text[..indent];
                self.write_line(context, &line, &mut out);
                out.push('\n');
            } else {
                left_out_indent = indent;
                let what = format!("lines of {} that begin `{}`", part.name(), line.word(0));
                context.left_out.insert(what);
            }
        }
        out
    }

    /// Says on standard error what it had to leave out.
    pub fn redact(&self, capture: &mut Capture) {
        let mut context = Context::of(capture);
        for (part, text) in &mut capture.0 {
            *text = self.part(&mut context, *part, text);
        }
        if !context.left_out.is_empty() {
            note(format_args!(
                "--redact left out what this version of the tool does not know: {}",
                Vec::from_iter(context.left_out).join("; ")
            ));
        }
    }
}
