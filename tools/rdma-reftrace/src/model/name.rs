// SPDX-License-Identifier: GPL-2.0

//! Objects, named as users know them.

use std::fmt;
use std::str::FromStr;

use crate::format::text::decode;
use crate::model::ledger::Object;
use crate::shared::kinds::Category;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Form {
    /// `31`, in `serial=31`, `#31` or `conn#31`.
    Serial(u64),
    /// An MR's local or remote key, in `key=0x1234`, `lkey=…` or `rkey=…`.
    Key(u64),
    /// A device, a netdev, or a driver's type of object.
    Word,
    /// `rxe0/pd/3`, `pd/3`, `rxe0/pd`, `driver/conn`; `17` is `qp/17`.
    Path {
        dev: Option<String>,
        category: &'static str,
        rest: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    text: String,
    form: Form,
}

/// A category's name, in any letter case, or as `rdma resource` spells it.
pub fn category(word: &str) -> Option<&'static str> {
    match word.trim().to_ascii_lowercase().as_str() {
        "ctx" => Some("context"),
        "cm_id" => Some("cm"),
        word => Category::from_name(word.as_bytes()).map(Category::name),
    }
}

/// Programs print QP numbers in hexadecimal, and `rdma resource` in decimal.
fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Whether a field's value is `text`, in any letter case.
pub fn is_same(value: Option<&str>, text: &str) -> bool {
    value.is_some_and(|value| {
        let value = decode(value);
        value.eq_ignore_ascii_case(text)
            || (!value.is_ascii() && value.to_lowercase() == text.to_lowercase())
    })
}

/// What follows `key`, `lkey` or `rkey`, as programs' logs have it: after `=`, `:` or a space.
fn key_digits(text: &str) -> Option<&str> {
    let rest = text.strip_prefix(['l', 'r']).unwrap_or(text);
    let rest = rest.trim_start_matches('_').strip_prefix("key")?;
    let separators = ['=', ':', ' '];
    (rest.starts_with(separators)).then(|| rest.trim_start_matches(separators))
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let lower = text.to_ascii_lowercase();
        if let Some(digits) = key_digits(&lower) {
            let key = number(digits).ok_or("give a key in decimal, or in hexadecimal after 0x")?;
            let (text, form) = (text.to_owned(), Form::Key(key));
            return Ok(Name { text, form });
        }
        let after_mark = lower.rsplit_once('#').map(|(_, serial)| serial);
        let serial = after_mark
            .or(lower.strip_prefix("serial="))
            .and_then(number);
        let words: Vec<&str> = text
            .split(['/', ' '])
            .filter(|word| !word.is_empty())
            .collect();
        let path = |dev: Option<&str>, category, rest: &[&str]| Form::Path {
            dev: dev.map(str::to_owned),
            category,
            rest: (!rest.is_empty()).then(|| rest.join("/")),
        };
        let category_at = |index| words.get(index).copied().and_then(category);
        let form = match (serial, words.as_slice(), category_at(0), category_at(1)) {
            (_, [], ..) => return Err("name an object, such as rxe0 or rxe0/pd/3".into()),
            (Some(serial), ..) => Form::Serial(serial),
            (_, [word], ..) if number(word).is_some() => path(None, "qp", &words),
            (_, [dev, _, rest @ ..], None, Some(category)) => path(Some(dev), category, rest),
            (_, [_, rest @ ..], Some(category), _) if !rest.is_empty() => {
                path(None, category, rest)
            }
            (_, [dev, qp], ..) if number(qp).is_some() => path(Some(dev), "qp", &[qp]),
            _ => Form::Word,
        };
        Ok(Name {
            text: text.to_owned(),
            form,
        })
    }
}

impl Name {
    pub fn matches(&self, object: &Object) -> bool {
        let is_called = |text| match object.category {
            "device" => is_same(object.dev, text),
            _ => is_same(object.name, text),
        };
        match &self.form {
            // An object's own name may look like any of the forms.
            _ if is_called(&self.text) && object.category != "rxe" => true,
            Form::Word => false,
            Form::Key(key) => object.line.fields().any(|(field, value)| {
                matches!(field, "key" | "lkey" | "rkey") && number(value) == Some(*key)
            }),
            Form::Serial(serial) => object.serial == *serial,
            Form::Path {
                dev,
                category,
                rest,
            } => {
                object.category == *category
                    && dev.as_ref().is_none_or(|dev| is_same(object.dev, dev))
                    && rest.as_ref().is_none_or(|rest| match number(rest) {
                        Some(id) => object.id == Some(id),
                        None => is_called(rest),
                    })
            }
        }
    }

    pub fn is_key(&self) -> bool {
        matches!(self.form, Form::Key(_))
    }

    /// The name, if it is one that outlives any one object: a device's or a type's.
    pub fn word(&self) -> Option<&str> {
        (self.form == Form::Word).then_some(&self.text)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
