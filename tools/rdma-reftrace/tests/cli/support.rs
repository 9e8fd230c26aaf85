// SPDX-License-Identifier: GPL-2.0

//! Runs the program, on snapshots or on a directory that stands in for debugfs.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rdma_reftrace::format::snapshot::{Capture, Part};
use serde_json::Value;
use tempfile::TempDir;
use unicode_width::UnicodeWidthStr;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_rdma-reftrace");

/// A snapshot that was written for these tests, with one of each awkward thing.
pub const MADE_UP: &str = include_str!("../data/made-up.snap");

#[derive(Debug, PartialEq, Eq)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Ran {
            code: output.status.code().unwrap(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:?}"))
    }

    /// It could not do the job, and said so in one sentence that has all of `words`.
    #[track_caller]
    pub fn fails_with(&self, words: &[&str]) {
        assert_eq!(
            (self.code, &*self.out, self.err.lines().count()),
            (2, "", 1),
            "{self:?}"
        );
        assert!(words.iter().all(|word| self.err.contains(word)), "{self:?}");
    }
}

/// A scratch directory in which the program runs. It starts with `MADE_UP` as `a.snap`.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        let scratch = Scratch(TempDir::new().unwrap());
        scratch.write("a.snap", MADE_UP);
        scratch
    }

    /// One whose `a.snap` has `lines` at the end of `part`.
    pub fn with(part: Part, lines: &str) -> Self {
        let (scratch, mut capture) = (Scratch::new(), made_up());
        append(&mut capture, part, lines);
        scratch.save("a.snap", &capture);
        scratch
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Replaces a file atomically, since the program may be reading it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let (new, path) = (self.path().join("new"), self.path().join(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&new, contents).unwrap();
        fs::rename(new, path).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap_or_default()
    }

    pub fn save(&self, name: &str, capture: &Capture) {
        let mut bytes = Vec::new();
        capture.write(&mut bytes).unwrap();
        self.write(name, bytes);
    }

    /// Lays `capture` out for `--debugfs debug`.
    pub fn mount(&self, capture: &Capture) {
        self.write("debug/rdma_reftrace/openers", "");
        for (part, text) in &capture.0 {
            self.write(&format!("debug/rdma_reftrace/{}", part.name()), text);
        }
        self.write(
            "debug/rdma_reftrace/run",
            "run number=3 core=ib_core,rdma_cm\n",
        );
    }

    /// `words` are split at spaces.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command
            .args(words.split_whitespace())
            .current_dir(self.path());
        command
    }

    pub fn run(&self, words: &str) -> Ran {
        Ran::of(&mut self.command(words))
    }
}

/// Runs a reader on `MADE_UP`.
pub fn ask(words: &str) -> Ran {
    Scratch::new().run(&format!("{words} --from a.snap"))
}

pub fn made_up() -> Capture {
    Capture::read(MADE_UP.as_bytes(), &Part::ALL).unwrap()
}

/// `made_up`, with what the module has printed since release 0.1.0.
pub fn present() -> Capture {
    let mut capture = made_up();
    append(&mut capture, Part::Status, "waits overdue=0");
    append(
        &mut capture,
        Part::Status,
        "category name=mr state=on events=0",
    );
    append(
        &mut capture,
        Part::Status,
        "drop reason=user_findings count=0",
    );
    capture
}

pub fn append(capture: &mut Capture, part: Part, line: &str) {
    capture.0.entry(part).or_default().extend([line, "\n"]);
}

#[track_caller]
pub fn edit(capture: &mut Capture, part: Part, old: &str, new: &str) {
    assert!(capture.text(part).contains(old));
    capture.0.insert(part, capture.text(part).replace(old, new));
}

/// One field of each item of a JSON list.
pub fn column(list: &Value, key: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[key].clone())
        .collect()
}

#[track_caller]
pub fn wait_for(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120));
        std::thread::sleep(Duration::from_millis(20));
    }
}

const REAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/findings");

/// The names of the snapshots that tools/testing/guest/test_each_finding.py has made in a guest.
pub fn real_names() -> Vec<String> {
    let paths = fs::read_dir(REAL)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut names =
        Vec::from_iter(paths.map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned()));
    names.sort();
    names
}

/// One of those snapshots.
pub fn real(name: &str) -> Capture {
    let file = fs::File::open(format!("{REAL}/{name}.snap")).unwrap();
    Capture::read(file, &Part::ALL).unwrap()
}

/// Runs a reader on `capture`, as the snapshot `a.snap`.
pub fn ask_of(capture: &Capture, words: &str) -> Ran {
    let scratch = Scratch::new();
    scratch.save("a.snap", capture);
    scratch.run(&format!("{words} --from a.snap"))
}

/// `text` has `parts` in this order, however it is wrapped. In a part, `#` stands for a number.
#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    let flat = Vec::from_iter(text.split_whitespace()).join(" ");
    let length = |start: &str, part: &str| {
        let mut pieces = part.split('#');
        let mut rest = start.strip_prefix(pieces.next()?)?;
        for piece in pieces {
            let after = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
            rest = after
                .strip_prefix(piece)
                .filter(|_| after.len() < rest.len())?;
        }
        Some(start.len() - rest.len())
    };
    let mut rest = flat.as_str();
    for part in parts {
        let end = (rest.char_indices()).find_map(|(at, _)| Some(at + length(&rest[at..], part)?));
        rest = &rest[end.unwrap_or_else(|| panic!("{part:?} is missing from\n{text}"))..];
    }
}

/// No line is wider than 120 columns, and nothing can steer a terminal.
#[track_caller]
pub fn assert_fits(text: &str) {
    for line in text.lines() {
        assert!(line.width() <= 120, "{line}");
        assert!(!line.contains(char::is_control), "{line:?}");
    }
}
