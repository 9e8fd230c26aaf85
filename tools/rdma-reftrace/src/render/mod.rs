// SPDX-License-Identifier: GPL-2.0

//! Standard output: text for people, with colour on a terminal, and JSON for programs.

pub mod finding;
mod json;
mod lines;
pub mod man;
pub mod moment;
pub mod page;
pub mod units;

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use anyhow::Result;
use clap::{Args, ValueHint};
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use self::lines::Lines;
use crate::format::block::Block;
use crate::format::line::Line;
use crate::format::site::{demangled, Site};
use crate::format::snapshot::Capture;
use crate::format::text::{decode, escape, printable, shown_line};
use crate::shared::fields::{Field, ValueType};

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const ALARM: Style = AnsiColor::Red.on_default().bold();
pub const PLACE: Style = AnsiColor::Cyan.on_default();

#[derive(Args, Clone, Debug, Default)]
pub struct Format {
    /// Print JSON
    #[arg(short, long)]
    pub json: bool,
}

/// The options of a command that prints sites.
#[derive(Args, Clone, Debug, Default)]
pub struct SiteFormat {
    #[command(flatten)]
    pub format: Format,
    /// Add file and line to frames, from the installed debug information
    #[arg(short, long)]
    lines: bool,
    /// Look here first for debug information: vmlinux, .ko files, programs and libraries; implies
    /// --lines
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    debug_info: Vec<PathBuf>,
}

/// Turns what the module printed into what we print.
#[derive(Default)]
pub struct View {
    colour: bool,
    debug_info: Option<RefCell<Lines>>,
}

/// The head of a line, with the symbols in its fields demangled.
fn demangled_head<'a>(line: &Line<'a>) -> Cow<'a, str> {
    let mut head = Cow::from(line.head);
    for (key, value) in line.fields() {
        let readable = match Field::from_name(key).map(Field::value_type) {
            // `View::place` shows it.
            _ if key == Field::ProgramSite.name() => {
                head = head.replace(&format!(" {key}={value}"), "").into();
                None
            }
            Some(ValueType::Place | ValueType::Site) => {
                let text = decode(value);
                let site = Site::parse(&text);
                site.offset.map(|_| site.to_string())
            }
            Some(ValueType::Function) => Some(demangled(value)),
            _ => None,
        };
        if let Some(text) = readable {
            let field = |value| format!(" {key}={value}");
            head = head.replace(&field(value), &field(&escape(&text))).into();
        }
    }
    head
}

impl View {
    pub fn plain(options: &SiteFormat, capture: &Capture) -> Result<Self> {
        let wanted = options.lines || !options.debug_info.is_empty();
        let load = || Lines::new(&options.debug_info, capture.host().get("kernel"));
        Ok(View {
            colour: false,
            debug_info: wanted.then(load).transpose()?.map(RefCell::new),
        })
    }

    pub fn new(options: &SiteFormat, capture: &Capture) -> Result<Self> {
        Ok(View {
            colour: Self::without_sites().colour,
            ..Self::plain(options, capture)?
        })
    }

    pub fn without_sites() -> Self {
        View {
            colour: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            debug_info: None,
        }
    }

    pub fn paint(&self, style: Style, text: impl Display) -> String {
        match self.colour {
            true => format!("{style}{text}{style:#}"),
            false => text.to_string(),
        }
    }

    pub fn resolve<'a>(&self, text: &'a str) -> Site<'a> {
        let mut site = Site::parse(text);
        let place = self
            .debug_info
            .as_ref()
            .and_then(|info| info.borrow_mut().locate(&mut site));
        site.inlined = place.unwrap_or_default();
        if let Some(outermost) = site.inlined.pop() {
            site.source = Some((outermost.file.into(), outermost.line));
        }
        site
    }

    pub fn site(&self, text: &str) -> String {
        self.paint(PLACE, printable(&self.resolve(text).to_string()))
    }

    /// Like [`View::site`], but a program's files are named without their directories.
    pub fn brief(&self, text: &str) -> String {
        self.paint(PLACE, printable(&self.resolve(text).briefly().to_string()))
    }

    /// A line as the module printed it, but with its site made readable.
    pub fn line(&self, line: &Line) -> String {
        let head = demangled_head(line);
        let head = shown_line(&head);
        match self.place(line) {
            Some(place) if head.is_empty() => place,
            Some(place) => format!("{head} {place}"),
            None => head.into(),
        }
    }

    /// `at` and the site of a line. The program's comes first, where there is one.
    pub fn place(&self, line: &Line) -> Option<String> {
        let kernel = line.site.map(|site| self.site(site));
        let program = line.get("program_site").map(|it| self.brief(&decode(it)));
        match (program, kernel) {
            (Some(program), Some(kernel)) => Some(format!("at {program}, through {kernel}")),
            (program, kernel) => Some(format!("at {}", program.or(kernel)?)),
        }
    }

    /// A table's row that has nothing but a frame, in its last column.
    pub fn frame_row<const N: usize>(&self, frame: &str) -> [String; N] {
        let mut row = [const { String::new() }; N];
        row[N - 1] = format!("  at {}", self.site(frame));
        row
    }

    /// One line for each frame.
    pub fn write_frames(
        &self,
        out: &mut impl Write,
        indent: &str,
        frames: &[impl AsRef<str>],
    ) -> io::Result<()> {
        let mut frames = frames.iter();
        frames.try_for_each(|frame| writeln!(out, "{indent}at {}", self.site(frame.as_ref())))
    }

    pub fn write_block(&self, out: &mut impl Write, block: &Block, style: Style) -> io::Result<()> {
        let head = self.paint(style, shown_line(&demangled_head(&block.line)));
        match self.place(&block.line) {
            Some(place) => writeln!(out, "{head} {place}")?,
            None => writeln!(out, "{head}")?,
        }
        self.write_under(out, block, 1)
    }

    fn write_under(&self, out: &mut impl Write, block: &Block, depth: usize) -> io::Result<()> {
        for block in &block.under {
            writeln!(out, "{}{}", "  ".repeat(depth), self.line(&block.line))?;
            self.write_under(out, block, depth + 1)?;
        }
        Ok(())
    }

    /// Writes rows in columns. A heading that starts with `>` is aligned right, and an empty one
    /// leaves its column out.
    ///
    /// Only a last column may have colour. `rows` is run twice, so that none has to be kept.
    pub fn write_table<const N: usize>(
        &self,
        out: &mut impl Write,
        headings: [&str; N],
        rows: impl Iterator<Item = [String; N]> + Clone,
    ) -> io::Result<()> {
        let is_shown = headings.map(|heading| !heading.is_empty());
        let titles = headings.map(|heading| heading.trim_start_matches('>').to_owned());
        let mut widths = titles.each_ref().map(|title| title.width());
        for row in rows.clone() {
            widths = std::array::from_fn(|column| widths[column].max(row[column].width()));
        }
        let join = |row: [String; N]| {
            let mut text = String::new();
            for (column, cell) in row.iter().enumerate().filter(|it| is_shown[it.0]) {
                let padding = " ".repeat(widths[column].saturating_sub(cell.width()));
                match headings[column].starts_with('>') {
                    true => text.extend([&padding, cell, "  "]),
                    false => text.extend([cell, &padding, "  "]),
                }
            }
            text.trim_end().to_owned()
        };
        writeln!(out, "{}", self.paint(STRONG, join(titles)))?;
        rows.into_iter()
            .try_for_each(|row| writeln!(out, "{}", join(row)))
    }
}

pub type Out = BufWriter<io::StdoutLock<'static>>;

/// Runs `write` on standard output. A reader that has gone away is not an error.
pub fn print(write: impl FnOnce(&mut Out) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::anyhow!("cannot write the output: {error}"))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &Value) -> Result<()> {
    print(|out| writeln!(out, "{value:#}"))
}

/// Prints `{"key": [...]}` with an item on each line, and never holds the whole list.
pub fn print_json_list(key: &str, items: impl Iterator<Item = Value>) -> Result<()> {
    print_json_list_and(key, items, &[])
}

/// The same, followed by more fields.
pub fn print_json_list_and(
    key: &str,
    items: impl Iterator<Item = Value>,
    fields: &[(&str, Value)],
) -> Result<()> {
    print(|out| {
        write!(out, "{{\"{key}\": [")?;
        for (index, item) in items.enumerate() {
            write!(out, "{}\n{item}", if index == 0 { "" } else { "," })?;
        }
        write!(out, "\n]")?;
        for (key, value) in fields {
            write!(out, ", \"{key}\": {value}")?;
        }
        writeln!(out, "}}")
    })
}

/// Tells the user something on standard error, if that is still open.
pub fn note(message: impl Display) {
    let _ = writeln!(
        io::stderr(),
        "rdma-reftrace: {}",
        printable(&message.to_string())
    );
}
