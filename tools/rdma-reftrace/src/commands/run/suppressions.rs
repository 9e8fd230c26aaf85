// SPDX-License-Identifier: GPL-2.0

//! The functions and libraries that leave objects to the kernel on purpose.
//!
//! Documentation/programs.rst has the format of the file.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure, Context, Result};
use encoding_rs_io::DecodeReaderBytes;
use wildmatch::WildMatch;

use crate::format::site::Site;
use crate::format::text::decode;

const MAX_BYTES: u64 = 1 << 20;

enum Rule {
    Function(WildMatch),
    Library(WildMatch),
}

#[derive(Default)]
pub struct Suppressions(Vec<Rule>);

fn rule(line: &str) -> Result<Rule> {
    let (kind, name) = line.split_once([':', '=', ' ', '\t']).unwrap_or((line, ""));
    let name = name.trim_start_matches([':', '=', ' ', '\t']);
    let pattern = WildMatch::new_case_insensitive(name);
    match kind.to_ascii_lowercase().as_str() {
        "function" | "fun" if !name.is_empty() => Ok(Rule::Function(pattern)),
        "library" | "lib" if !name.is_empty() => Ok(Rule::Library(pattern)),
        _ => bail!("write `function: NAME` or `library: NAME`"),
    }
}

fn rules(path: &Path) -> Result<Vec<Rule>> {
    let mut text = String::new();
    DecodeReaderBytes::new(File::open(path)?.take(MAX_BYTES + 1)).read_to_string(&mut text)?;
    ensure!(text.len() as u64 <= MAX_BYTES, "it is larger than 1 MiB");
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
    // Demangled names have a `#` too, as in `{lambda()#1}`, but not after a space.
    let lines = lines.map(|(line, number)| (line.split(" #").next().unwrap_or("").trim(), number));
    lines
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        .map(|(line, number)| rule(line).with_context(|| format!("line {number}")))
        .collect()
}

impl Rule {
    fn covers(&self, site: &Site) -> bool {
        match self {
            Rule::Function(pattern) => site.function().is_some_and(|it| pattern.matches(&it)),
            Rule::Library(pattern) => {
                let path = decode(site.module.unwrap_or(""));
                let file = path.rsplit('/').next().unwrap_or("");
                // `libfoo`, `libfoo.so` and `libfoo.so.1` all name `libfoo.so.1.2`.
                let mut stems = file.match_indices('.').map(|(end, _)| &file[..end]);
                pattern.matches(&path)
                    || pattern.matches(file)
                    || stems.any(|it| pattern.matches(it))
            }
        }
    }
}

impl Suppressions {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut all = Vec::new();
        for path in paths {
            all.extend(rules(path).with_context(|| path.display().to_string())?);
        }
        Ok(Suppressions(all))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a rule names any frame that a program has in this stack.
    pub fn cover(&self, frames: &[impl AsRef<str>]) -> bool {
        let sites = frames.iter().map(|frame| Site::parse(frame.as_ref()));
        let mut sites = sites.filter(Site::is_in_program);
        !self.0.is_empty() && sites.any(|site| self.0.iter().any(|rule| rule.covers(&site)))
    }
}
