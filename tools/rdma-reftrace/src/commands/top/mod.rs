// SPDX-License-Identifier: GPL-2.0

//! `top`.

mod draw;
mod model;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{mpsc, Arc};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::ValueHint;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};
use ratatui::DefaultTerminal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::model::{Key, Model, Order, Reading};
use crate::analysis::filter::{self, Filter};
use crate::format::snapshot::Part;
use crate::model::ports::Sample;
use crate::render::{print, Format};
use crate::source::sysfs;
use crate::source::Source;

/// How soon a new reading or a signal is noticed.
const TICK: Duration = Duration::from_millis(100);

#[derive(clap::Args, Clone, Debug)]
pub struct Args {
    /// The time between updates
    #[arg(short, long, value_name = "TIME", default_value = "2s", value_parser = filter::period)]
    interval: Duration,
    /// Print one screen after one interval, and exit; so do --json, --from and a pipe
    #[arg(long)]
    once: bool,
    /// What a row is
    #[arg(
        short,
        long,
        value_name = "KEY",
        ignore_case = true,
        default_value = "owner"
    )]
    group_by: Key,
    /// What to put first
    #[arg(
        long,
        value_name = "ORDER",
        ignore_case = true,
        default_value = "growth"
    )]
    sort: Order,
    #[command(flatten)]
    source: Source,
    /// Take the port counters from this copy of /sys
    #[arg(long, value_name = "DIR", default_value = sysfs::DEFAULT, conflicts_with = "from")]
    #[arg(value_hint = ValueHint::DirPath)]
    sysfs: PathBuf,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    filter: Filter,
}

struct Reader {
    args: Args,
    /// Each read of ports that hang would leave one more process asleep in the kernel.
    ports_hang: bool,
}

impl Reader {
    fn read(&mut self) -> Result<Reading> {
        let mut capture =
            self.args
                .source
                .capture(&[Part::Objects, Part::Findings, Part::Ports])?;
        if self.args.source.from.is_none() && !self.ports_hang {
            match sysfs::read_patiently(&self.args.sysfs) {
                Ok(ports) => drop(capture.0.insert(Part::Ports, ports)),
                Err(_) => self.ports_hang = true,
            }
        }
        let mut ports = Sample::parse(capture.text(Part::Ports));
        let filter = &self.args.filter;
        ports
            .ports
            .retain(|port| port.port.is_some() && filter.scope.accepts_device(Some(&port.dev)));
        Ok(Reading::new(&capture, filter, ports, self.ports_hang))
    }
}

fn watch(terminal: &mut DefaultTerminal, mut model: Model, mut reader: Reader) -> Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    // SIGHUP must be fatal, even under nohup: crossterm reads a terminal that has hung up for ever.
    signal_hook::flag::register_conditional_default(SIGHUP, Arc::new(AtomicBool::new(true)))?;
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    // A large ledger takes a while to read, and keys must still work meanwhile.
    let (sender, readings) = mpsc::sync_channel(0);
    thread::spawn(move || loop {
        thread::sleep(reader.args.interval);
        if sender.send(reader.read()).is_err() {
            break;
        }
    });

    let mut is_stale = true;
    while !stop.load(Ordering::Relaxed) {
        if is_stale {
            terminal.draw(|frame| draw::screen(&model, true, frame.area(), frame.buffer_mut()))?;
        }
        is_stale = event::poll(TICK)?;
        match is_stale.then(event::read).transpose()? {
            Some(Event::Key(key)) if key.kind == KeyEventKind::Press => match key.code {
                KeyCode::Char('q' | 'Q') | KeyCode::Esc => break,
                KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => break,
                KeyCode::Char('s' | 'S') => model.next_order(),
                KeyCode::Char('g' | 'G') => model.next_key(),
                KeyCode::Char('z' | 'Z') => model.zero(),
                KeyCode::Down | KeyCode::Char('j') => model.scroll_by(1),
                KeyCode::Up | KeyCode::Char('k') => model.scroll_by(-1),
                _ => {}
            },
            _ => {}
        }
        if let Ok(reading) = readings.try_recv() {
            model.update(reading?);
            is_stale = true;
        }
    }
    Ok(())
}

pub fn run(args: &Args) -> Result<()> {
    let mut reader = Reader {
        args: args.clone(),
        ports_hang: false,
    };
    let mut model = Model::new(reader.read()?, args.group_by, args.sort);
    let is_live = args.source.from.is_none();
    if is_live && !args.once && !args.format.json && io::stdout().is_terminal() {
        let result = ratatui::try_init().map(|mut terminal| watch(&mut terminal, model, reader));
        ratatui::restore();
        return result?;
    }
    if is_live {
        thread::sleep(args.interval);
        model.update(reader.read()?);
    }
    print(|out| match args.format.json {
        true => {
            serde_json::to_writer_pretty(&mut *out, &model.now)?;
            writeln!(out)
        }
        false => out.write_all(draw::text(&model).as_bytes()),
    })
}
