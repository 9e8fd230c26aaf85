// SPDX-License-Identifier: GPL-2.0

//! Replaces what tells of a host and its tenants with stand-ins.
//!
//! A stand-in is a keyed hash of what it replaces. So equal things stay equal, also from one
//! snapshot of a host to the next, and nobody who lacks the key can test a guess.

use std::hash::Hasher;
use std::net::{IpAddr, Ipv6Addr};

use siphasher::sip::SipHasher24;

use crate::format::line::{known, Line};
use crate::format::site::Site;
use crate::format::snapshot::{Capture, Part};
use crate::format::text::{decode, escape};
use crate::render::FUNCTIONS;

/// So many hexadecimal digits in a row are taken for a MAC address or a GUID, as in `enx…`.
const ADDRESS_DIGITS: usize = 12;

pub struct Redactor(SipHasher24);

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
        let (port, address) = name.split_at(name.find('/').map_or(0, |it| it + 1));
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

    /// A frame of a program keeps only its shape and its numbers.
    fn frame(&self, text: &str) -> Option<String> {
        let site = Some(Site::parse(text)).filter(Site::is_in_program)?;
        let function = site.symbol.map(|name| self.word("func", name));
        let function = function.unwrap_or_default();
        let place = match (&site.source, site.offset, site.address) {
            (Some((file, line)), ..) => format!("{}:{line} {function}", self.word("file", file)),
            (_, Some((offset, size)), _) => format!("{function}+{offset:#x}/{size:#x}"),
            (.., Some(address)) => format!("{address:#x}"),
            _ => function,
        };
        let build_id = site.build_id.map(|id| format!(" {:016x}", self.hash(id)));
        let path = self.word("path", site.module?);
        Some(format!("{place} [/{path}{}]", build_id.unwrap_or_default()))
    }

    /// `block` is the whole finding that `line` is in, or nothing.
    fn value(&self, line: &Line, key: &str, value: &str, block: &str) -> Option<String> {
        Some(match (line.word(0), key) {
            ("host", "name") => self.word("host", value),
            ("host", "boot_id") => self.word("boot", value),
            (_, "cgroup") => self.cgroup(value),
            (_, "task") => self.word("task", value),
            (_, "owner") if line.get("pid").is_some() => self.word("task", value),
            (_, "blame") if block.contains(&format!(" owner={value} pid=")) => {
                self.word("task", value)
            }
            // A driver's message can say anything. A warning is ours.
            (kind, "msg") if kind != "warning" => self.word("text", value),
            (_, "dev" | "name" | "watch") => self.name(value),
            (_, "program_site" | "blame_site") => escape(&self.frame(&decode(value))?),
            (_, "key" | "lkey" | "rkey") => format!("{:#x}", self.hash(value) >> 32),
            (_, "address") => format!("{:#x}", self.hash(value) >> 16),
            _ if key == "put_site" || FUNCTIONS.contains(&key) => return None,
            // Numbers stay. Any other text may have a device's name in it.
            _ if value.starts_with("0x") || value.parse::<f64>().is_ok() => return None,
            _ => self.name(value),
        })
    }

    fn line(&self, text: &str, block: &str, out: &mut String) {
        let (line, mut done) = (Line::parse(text), 0);
        for (key, value) in line.fields() {
            if let Some(stand_in) = known(value).and_then(|it| self.value(&line, key, it, block)) {
                let start = value.as_ptr() as usize - text.as_ptr() as usize;
                out.extend([&text[done..start], &stand_in]);
                done = start + value.len();
            }
        }
        if let Some((site, stand_in)) = line.site.and_then(|it| Some((it, self.frame(it)?))) {
            let start = site.as_ptr() as usize - text.as_ptr() as usize;
            out.extend([&text[done..start], &stand_in]);
            done = start + site.len();
        }
        out.extend([&text[done..], "\n"]);
    }

    pub fn redact(&self, capture: &mut Capture) {
        for (part, text) in &mut capture.0 {
            let mut out = String::with_capacity(text.len());
            let mut rest = text.as_str();
            for line in text.split_inclusive('\n') {
                let block = match *part == Part::Findings && line.starts_with("finding ") {
                    true => rest.split("\nfinding ").next().unwrap_or(rest),
                    false => "",
                };
                self.line(line.trim_end_matches('\n'), block, &mut out);
                rest = &rest[line.len()..];
            }
            *text = out;
        }
    }
}
