// SPDX-License-Identifier: GPL-2.0

//! `check`.

use std::io;

use anstyle::Style;
use anyhow::Result;
use serde_json::json;

use super::Outcome;
use crate::analysis::health::{Answer, Health, Level, Topic, PARTS};
use crate::format::snapshot::Capture;
use crate::format::text::{printable, shown};
use crate::render::moment::Moment;
use crate::render::page::{capital, Page};
use crate::render::{print, print_json, Format, View, ALARM, STRONG};
use crate::source::Source;

/// The width of the columns that come before an answer's text.
const MARGIN: usize = 23;

#[derive(clap::Args, Debug)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    format: Format,
}

/// The one answer that there is when the module's files cannot be read.
fn unreadable(error: &anyhow::Error) -> Answer {
    let message = printable(&format!("{error:#}")).into_owned();
    let (cause, advice) = message.split_once("; ").unwrap_or((&message, ""));
    // The advice quotes the command that mends the cause, unless that is to be root.
    let next = match advice.split('`').nth(1) {
        Some(command) => command,
        None if advice.contains("root") => "sudo rdma-reftrace check",
        None => "dmesg | grep rdma_reftrace",
    };
    let text = if advice.contains("newer") {
        &message
    } else {
        cause
    };
    let text = if text.starts_with("debugfs") {
        text.into()
    } else {
        capital(text)
    };
    Answer::new(Topic::Module, Level::Unknown, text + ".", Some(next.into()))
}

fn title(topic: Topic) -> &'static str {
    match topic {
        Topic::Module => "module",
        Topic::Recording => "recording",
        Topic::OnTime => "on time",
        Topic::Stuck => "stuck",
        Topic::Leaks => "leaks",
        Topic::Growth => "growth",
        Topic::OtherFaults => "other faults",
        Topic::Limits => "limits",
    }
}

fn write_answers(page: &mut Page, answers: &[Answer]) -> io::Result<()> {
    for (index, answer) in answers.iter().enumerate() {
        let (level, style) = match answer.level {
            Level::Ok => ("ok", Style::new()),
            Level::Note => ("note", Style::new()),
            Level::Unknown => ("UNKNOWN", STRONG),
            Level::Fault => ("FAULT", ALARM),
        };
        let lead = format!("{:MARGIN$}", format!("{level:9}{}", title(answer.topic)));
        page.hanging(style, &lead, MARGIN, &answer.text)?;
        // Answers in a row that have the same next command share it.
        let following = answers
            .get(index + 1)
            .and_then(|following| following.next.as_ref());
        if let Some(next) = answer.next.as_ref().filter(|next| Some(*next) != following) {
            page.command(&format!("{:MARGIN$}Next: ", ""), next)?;
        }
    }
    Ok(())
}

/// The first line: the verdict, and of which host.
fn verdict(outcome: Outcome, answers: &[Answer], capture: Option<&Capture>) -> String {
    let host = capture.and_then(|capture| capture.host().get("name"));
    // That is the kernel's name for a host that has not been given one.
    let host = host.filter(|name| *name != "(none)");
    let host = host.map_or("this host".into(), shown);
    let has_notes = answers.iter().any(|answer| answer.level == Level::Note);
    match outcome {
        Outcome::Found => format!("Not all right: {host} has an open finding."),
        Outcome::Blind => format!("Cannot tell whether {host} is all right."),
        Outcome::Clean if has_notes => {
            format!("All right: {host} has no open finding. See the notes.")
        }
        Outcome::Clean => format!("All right: {host} has no open finding."),
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let snapshot = args.source.from.as_deref();
    let (capture, answers) = match args.source.capture(&PARTS) {
        Ok(capture) => {
            let answers = Health::answers(&capture, &Moment::of(&capture, snapshot));
            (Some(capture), answers)
        }
        // A bad snapshot says nothing of any host.
        Err(error) if snapshot.is_some() => return Err(error),
        Err(error) => (None, vec![unreadable(&error)]),
    };
    let (outcome, word) = match answers.iter().map(|answer| answer.level).max() {
        Some(Level::Fault) => (Outcome::Found, "fault"),
        Some(Level::Unknown) | None => (Outcome::Blind, "unknown"),
        Some(Level::Note | Level::Ok) => (Outcome::Clean, "ok"),
    };
    let view = &View::without_sites();
    if args.format.json {
        let host = capture
            .as_ref()
            .map(|capture| view.line_json(&capture.host()));
        print_json(&json!({ "verdict": word, "host": host, "answers": answers }))?;
        return Ok(outcome);
    }
    print(|out| {
        let page = &mut Page { view, out };
        page.hanging(STRONG, "", 0, &verdict(outcome, &answers, capture.as_ref()))?;
        page.blank()?;
        write_answers(page, &answers)
    })?;
    Ok(outcome)
}
