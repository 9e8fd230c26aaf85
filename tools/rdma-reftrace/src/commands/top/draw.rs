// SPDX-License-Identifier: GPL-2.0

//! The screen of `top`. It is laid out for 80 columns, and uses more if it has them.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length, Min};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Row, Table, Widget};
use unicode_width::UnicodeWidthStr;

use super::model::{Headline, Key, Model, Order, Owner, Reading};
use crate::commands::ports::rate;
use crate::format::text::printable;
use crate::model::job::tenant_suffix;
use crate::model::ports::{Port, State, TRAFFIC};
use crate::render::units::{age, counted};

/// The categories that have a column of their own.
const COLUMNS: [&str; 5] = ["pd", "cq", "qp", "mr", "cm"];

fn left(text: &str) -> Line<'static> {
    Line::from(printable(text).into_owned())
}

fn right(text: impl ToString) -> Line<'static> {
    Line::from(text.to_string()).right_aligned()
}

/// A number in at most four columns.
fn short(count: u64) -> String {
    match count {
        0 => "-".into(),
        1..10_000 => count.to_string(),
        10_000..1_000_000 => format!("{}k", count / 1000),
        _ => format!("{}M", count / 1_000_000),
    }
}

/// A heading that starts with `>` is aligned right.
fn table<'a>(columns: &[(&str, Constraint)], rows: impl Iterator<Item = Row<'a>>) -> Table<'a> {
    let heading = |(text, _): &(&str, _)| text.strip_prefix('>').map_or_else(|| left(text), right);
    let header = Row::new(columns.iter().map(heading)).style(Style::new().reversed());
    Table::new(rows, columns.iter().map(|column| column.1)).header(header)
}

/// The end of a cgroup's path says the most, so a long one loses its start.
fn name(row: &Owner, room: usize) -> String {
    let who = &row.who;
    let owner = who.owner.as_deref().unwrap_or("-");
    let tenant = tenant_suffix(who.uid, who.job.as_ref());
    match (&who.cgroup, who.pid, &who.job) {
        (Some(path), _, job) if path.width() + tenant.width() > room => {
            let last = path.rsplit('/').next().unwrap_or(path);
            let job = job.as_ref().map(|job| format!("{job} "));
            format!("{}…/{last}", job.unwrap_or_default())
        }
        (Some(path), ..) => format!("{path}{tenant}"),
        (None, Some(pid), _) if row.exited => format!("{owner}[{pid}] (exited){tenant}"),
        (None, Some(pid), _) => format!("{owner}[{pid}]{tenant}"),
        (None, None, Some(job)) => job.to_string(),
        (None, None, None) => owner.into(),
    }
}

fn owners(model: &Model, width: u16) -> Table<'_> {
    // Processes and cgroups have long names, which take the room of the categories.
    let is_narrow = model.key != Key::Owner && width < 120;
    let categories = if is_narrow { 0 } else { COLUMNS.len() + 1 };
    let room = usize::from(width).saturating_sub(32 + 6 * categories);
    let row = |owner: &Owner| {
        let counts = COLUMNS.map(|name| owner.categories.get(name).copied().unwrap_or(0));
        let other = owner.objects.unsigned_abs() - counts.iter().sum::<u64>();
        let growth = match owner.growth {
            0 => right(0),
            1.. => right(format!("{:+}", owner.growth)).red().bold(),
            _ => right(owner.growth).green(),
        };
        let first = [left(&name(owner, room)), right(owner.objects), growth];
        let counts = counts
            .into_iter()
            .chain([other])
            .take(categories)
            .map(|count| right(short(count)));
        let oldest = if owner.objects > 0 {
            age(owner.oldest)
        } else {
            "-".into()
        };
        Row::new(
            first
                .into_iter()
                .chain(counts)
                .chain([right(oldest), right(owner.pinned)]),
        )
    };
    let first = match model.key {
        Key::Owner => "OWNER",
        Key::Pid => "PROCESS",
        Key::Cgroup => "CGROUP",
        Key::Job => "JOB",
    };
    let mut columns = vec![
        (first, Min(15)),
        (">OBJECTS", Length(7)),
        (">GROWTH", Length(7)),
    ];
    let names = [">PD", ">CQ", ">QP", ">MR", ">CM", ">OTHER"];
    let widths = [4, 4, 4, 4, 4, 5].map(Length);
    columns.extend(names.into_iter().zip(widths).take(categories));
    columns.extend([(">OLDEST", Length(6)), (">PINNED", Length(8))]);
    table(
        &columns,
        model.now.owners.iter().skip(model.scroll).map(row),
    )
}

fn ports(now: &Reading) -> Table<'_> {
    let row = |port: &Port| {
        let rate_of = |ways| {
            let text = port
                .traffic(ways)
                .as_ref()
                .map(rate)
                .filter(|text| !text.is_empty());
            right(text.unwrap_or("-".into()))
        };
        let errors: Vec<_> = port
            .counters
            .iter()
            .filter(|counter| counter.is_error())
            .collect();
        let sum = errors
            .iter()
            .filter_map(|counter| counter.raw)
            .reduce(u64::saturating_add);
        let is_more = errors
            .iter()
            .any(|counter| counter.state == State::Saturated);
        let errors = match sum {
            None => right("-"),
            Some(0) => right(0),
            Some(sum) => right(format!("{}{}", short(sum), if is_more { "+" } else { "" })).red(),
        };
        let first = [
            left(&port.label()),
            left(port.state.as_deref().unwrap_or("-")),
        ];
        Row::new(
            first
                .into_iter()
                .chain(TRAFFIC.map(rate_of))
                .chain([errors]),
        )
    };
    let title = if now.ports_hang { "PORTS HANG" } else { "PORT" };
    let mut columns = vec![(title, Min(12)), ("STATE", Length(6))];
    columns.extend([">SENT", ">RECEIVED", ">PKTS OUT", ">PKTS IN"].map(|name| (name, Length(11))));
    columns.push((">ERRORS", Length(7)));
    table(&columns, now.ports.ports.iter().map(row))
}

fn findings(now: &Reading) -> Table<'_> {
    let row = |finding: &Headline| {
        let label = match finding.status.as_deref() {
            None | Some("open") => finding.label.clone(),
            Some(status) => format!("{} ({status})", finding.label),
        };
        Row::new([
            right(finding.number),
            left(&finding.kind).red().bold(),
            left(&label),
            left(finding.blame.as_deref().unwrap_or("-")),
            right(age(finding.age)),
        ])
    };
    let columns = [
        (">FINDING", Length(7)),
        ("TYPE", Length(17)),
        ("OBJECT", Fill(1)),
        ("BLAME", Fill(1)),
        (">AGE", Length(7)),
    ];
    table(&columns, now.findings.iter().map(row))
}

fn summary(now: &Reading) -> Line<'_> {
    let objects = now
        .owners
        .iter()
        .map(|owner| owner.objects.unsigned_abs())
        .sum();
    let growth: i64 = now.owners.iter().map(|owner| owner.growth).sum();
    left(&format!(
        "{}: {}, {growth:+} in {}; {}; {} dropped",
        now.host.as_deref().unwrap_or("-"),
        counted(objects, "object"),
        age(now.seconds),
        counted(now.findings.len() as u64, "finding"),
        counted(now.dropped, "event"),
    ))
    .bold()
}

/// The height of a table with a blank line above it.
fn height(rows: usize) -> u16 {
    rows.min(1000) as u16 + 2
}

pub fn screen(model: &Model, is_interactive: bool, area: Rect, buffer: &mut Buffer) {
    let now = &model.now;
    let limit = if is_interactive {
        (area.height / 4).max(3)
    } else {
        u16::MAX
    };
    let bounded = |rows| Length(height(rows).min(limit));
    let heights = [
        Length(1),
        Fill(1),
        bounded(now.ports.ports.len()),
        bounded(now.findings.len()),
        Length(1),
    ];
    let [title, top, middle, bottom, keys] = Layout::vertical(heights).areas(area);
    summary(now).render(title, buffer);
    for (table, area) in [
        (owners(model, area.width), top),
        (ports(now), middle),
        (findings(now), bottom),
    ] {
        let [_, area] = Layout::vertical([Length(1), Fill(1)]).areas(area);
        table.render(area, buffer);
    }
    if is_interactive {
        let order = match model.order.next() {
            Order::Growth => "growth",
            Order::Count => "objects",
            Order::Bytes => "bytes",
        };
        let text =
            format!("q quit   s sort by {order}   g group   z count growth from now   ↑↓ scroll");
        left(&text).dim().render(keys, buffer);
    }
}

/// The whole screen as plain text.
pub fn text(model: &Model) -> String {
    let now = &model.now;
    let rows = [now.owners.len(), now.ports.ports.len(), now.findings.len()];
    let area = Rect::new(0, 0, 80, rows.map(height).iter().sum::<u16>() + 2);
    let mut buffer = Buffer::empty(area);
    screen(model, false, area, &mut buffer);

    let mut text = String::new();
    for y in 0..area.height - 1 {
        let mut line = String::new();
        // A wide character is followed by a cell that it covers.
        for x in 0..area.width {
            if line.width() <= x.into() {
                line += buffer[(x, y)].symbol();
            }
        }
        text.extend([line.trim_end(), "\n"]);
    }
    text
}
