// SPDX-License-Identifier: GPL-2.0

//! The JSON form of each kind of line.

use serde_json::{json, Number, Value};

use super::View;
use crate::format::block::{Block, Finding};
use crate::format::line::Line;
use crate::format::site::demangled;
use crate::format::text::decode;
use crate::model::job::Job;
use crate::model::ledger::Object;
use crate::shared::fields::{Field, ValueType};

fn number(text: &str) -> Value {
    let number = text.parse::<Number>().ok();
    number.map_or(Value::Null, Value::Number)
}

impl View {
    pub fn site_json(&self, text: &str) -> Value {
        let site = self.resolve(text);
        let mut value = json!({
            "text": site.to_string(),
            "function": site.function(),
            "offset": site.offset.map(|(offset, _)| offset),
            "module": site.module.map(decode),
            "file": site.file(),
            "line": site.source.as_ref().map(|&(_, line)| line),
            "inlined": site.inlined,
        });
        if site.is_in_program() {
            value["build_id"] = site.build_id.into();
            value["address"] = site.address.into();
        }
        value
    }

    pub fn frames_json(&self, frames: &[impl AsRef<str>]) -> Value {
        let frames = frames.iter();
        frames.map(|frame| self.site_json(frame.as_ref())).collect()
    }

    /// A field's type follows from its key alone, so a process named `123` stays a string. So does
    /// any field of a newer module.
    fn value_json(&self, key: &str, value: &str) -> Value {
        match Field::from_name(key).map_or(ValueType::Text, Field::value_type) {
            ValueType::Quoted => decode(value).into(),
            _ if value == "-" => Value::Null,
            ValueType::Number => number(value),
            ValueType::Numbers => value.split(',').map(number).collect(),
            ValueType::Flag => (value == "1").into(),
            ValueType::Text => decode(value).into(),
            ValueType::Function => demangled(value).into(),
            ValueType::Place => self.site_json(value),
            ValueType::Site => self.site_json(&decode(value)),
        }
    }

    /// The fields and the site of a line, and the job that its cgroup belongs to.
    pub fn line_json(&self, line: &Line) -> Value {
        let mut object = json!({});
        for (key, value) in line.fields() {
            object[key] = self.value_json(key, value);
        }
        if let Some(job) = line.get("cgroup").and_then(Job::of) {
            object["job"] = json!(job);
        }
        if let Some(site) = line.site {
            object["site"] = self.site_json(site);
        }
        object
    }

    pub fn object_json(&self, object: &Object) -> Value {
        let mut value = self.line_json(&object.line);
        value["category"] = object.category.into();
        value["label"] = object.label().into();
        value["dev"] = object.dev.map(decode).into();
        value
    }

    pub fn event_json(&self, line: &Line) -> Value {
        let mut value = self.line_json(line);
        value["time"] = number(line.word(0));
        value["category"] = line.word(1).into();
        value["event"] = line.word(2).into();
        value
    }

    /// The indented lines of a finding or of a dead object.
    pub fn under_json(&self, block: &Block) -> Value {
        let detail = |block: &Block| {
            let line = &block.line;
            let mut value = self.line_json(line);
            value["kind"] = line.word(0).into();
            if line.word(0) == "event" {
                value["time"] = number(line.word(1));
                value["event"] = line.word(2).into();
            } else if !line.word(1).is_empty() {
                value["category"] = line.word(1).into();
            }
            value["frames"] = block.frames().map(|frame| self.site_json(frame)).collect();
            value["lines"] = self.under_json(block);
            value
        };
        block
            .under
            .iter()
            .filter(|block| !block.is_frame())
            .map(detail)
            .collect()
    }

    pub fn finding_json(&self, finding: &Finding) -> Value {
        let mut value = self.object_json(&Object::named_by(finding.category, finding.block.line));
        value["number"] = finding.number.into();
        value["type"] = finding.kind.into();
        value["blame_site"] = self.site_json(&finding.blame_site);
        value["lines"] = self.under_json(&finding.block);
        value
    }
}
