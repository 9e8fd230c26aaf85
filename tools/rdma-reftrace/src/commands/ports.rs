// SPDX-License-Identifier: GPL-2.0

//! `ports`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{ensure, Result};
use clap::ValueHint;
use serde::Serialize;

use crate::analysis::filter;
use crate::format::snapshot::{Capture, Part};
use crate::format::text::printable;
use crate::model::ports::{Counter, Port, Sample, State};
use crate::render::{print, units, Format, View, ALARM, STRONG};
use crate::source::load;
use crate::source::sysfs;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Only this RDMA device, or one port as DEVICE/PORT
    #[arg(short, long, visible_alias = "dev", value_name = "NAME")]
    device: Option<String>,
    /// The time between two reads, for rates; 0 reads once [default: 1s, or 0 with --sysfs]
    #[arg(short, long, value_name = "TIME", value_parser = filter::duration)]
    #[arg(conflicts_with_all = ["from", "since"])]
    interval: Option<Duration>,
    /// Read a copy of /sys or of /sys/class/infiniband
    #[arg(long, value_name = "DIR", conflicts_with = "from", value_hint = ValueHint::DirPath)]
    sysfs: Option<PathBuf>,
    /// Read a snapshot in place of the live kernel; - is standard input
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    from: Option<PathBuf>,
    /// Give the rates since this earlier snapshot
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    since: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    /// Between the two reads.
    seconds: Option<f64>,
    ports: Vec<Port>,
}

/// A counter's rate, or why it has none.
pub fn rate(counter: &Counter) -> String {
    match (counter.state, counter.per_second) {
        (State::Saturated, _) => "saturated".into(),
        (State::Reset, _) => "reset".into(),
        (State::Unavailable, _) => "unavailable".into(),
        (State::Ok, Some(rate)) if counter.unit.is_some() => units::scaled(rate, "B/s"),
        (State::Ok, Some(rate)) => units::scaled(rate, "/s"),
        (State::Ok, None) => String::new(),
    }
}

fn write_port(view: &View, out: &mut impl Write, port: &Port) -> io::Result<()> {
    let firmware = port
        .firmware
        .as_ref()
        .map(|version| format!("firmware {version}"));
    let facts = [&port.state, &port.link_layer, &port.rate, &firmware]
        .into_iter()
        .flatten();
    let facts = facts.fold(String::new(), |all, fact| all + "  " + &printable(fact));
    writeln!(
        out,
        "{}{facts}",
        view.paint(STRONG, printable(&port.label()))
    )?;
    if port.counters.is_empty() {
        return writeln!(out, "  no counters");
    }
    let rows = port.counters.iter().map(|counter| {
        let group = if counter.group == "counters" {
            ""
        } else {
            "hw_counters/"
        };
        let is_odd =
            counter.state != State::Ok || (counter.is_error() && counter.per_second > Some(0.0));
        [
            format!("  {group}{}", printable(&counter.name)),
            counter.value.map_or("-".into(), |value| value.to_string()),
            counter.unit.unwrap_or("").into(),
            if is_odd {
                view.paint(ALARM, rate(counter))
            } else {
                rate(counter)
            },
        ]
    });
    view.write_table(out, ["  COUNTER", ">VALUE", " ", "RATE"], rows)
}

fn boot(capture: &Capture) -> Option<String> {
    capture.host().get("boot_id").map(str::to_owned)
}

impl Args {
    /// One reading, and the boot that it is from.
    fn read(&self) -> Result<(Sample, Option<String>)> {
        if let Some(path) = &self.from {
            return saved(path);
        }
        let root = self.sysfs.as_deref().unwrap_or(Path::new(sysfs::DEFAULT));
        ensure!(
            sysfs::class_dir(root).is_some(),
            "there is no RDMA device under {}; {}",
            root.display(),
            match self.sysfs {
                Some(_) => "name a copy of /sys/class/infiniband that holds the links' targets",
                None => "load the adapter's driver, or read a copy with --sysfs DIR",
            }
        );
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
        Ok((
            Sample::parse(&sysfs::read_patiently(root)?),
            boot.map(|id| id.trim().into()),
        ))
    }

    fn report(&self) -> Result<Report> {
        let is_live = self.sysfs.is_none() && self.from.is_none();
        let interval = self.interval.unwrap_or(Duration::from_secs(is_live.into()));
        let earlier = match &self.since {
            Some(path) => Some(saved(path)?),
            None if interval.is_zero() => None,
            None => Some(self.read().inspect(|_| std::thread::sleep(interval))?),
        };
        let (mut sample, boot) = self.read()?;
        let mut seconds = None;
        if let Some((earlier, earlier_boot)) = earlier {
            ensure!(
                boot == earlier_boot,
                "--since is from another boot or host; leave it out"
            );
            seconds = Some(sample.compare(&earlier));
            ensure!(
                seconds > Some(0.0),
                "--since must name the earlier snapshot; swap them"
            );
        }
        Ok(Report {
            seconds,
            ports: sample.ports,
        })
    }
}

fn saved(path: &Path) -> Result<(Sample, Option<String>)> {
    let capture = load(path, &[Part::Ports])?;
    let sample = Sample::parse(capture.text(Part::Ports));
    ensure!(
        !sample.ports.is_empty(),
        "{} has no port counters; take a snapshot on a running host that has a device",
        path.display()
    );
    Ok((sample, boot(&capture)))
}

pub fn run(args: &Args) -> Result<()> {
    let mut report = args.report()?;
    if let Some(name) = args.device.as_deref().map(str::trim) {
        let is_named = |text: &str| text.eq_ignore_ascii_case(name);
        report
            .ports
            .retain(|port| is_named(&port.dev) || is_named(&port.label()));
        ensure!(
            !report.ports.is_empty(),
            "there is no port {name}; leave out --device to list all"
        );
    }
    let view = View::without_sites();
    print(|out| {
        if args.format.json {
            serde_json::to_writer_pretty(&mut *out, &report)?;
            return writeln!(out);
        }
        report
            .ports
            .iter()
            .enumerate()
            .try_for_each(|(index, port)| {
                out.write_all(if index == 0 { b"" } else { b"\n" })?;
                write_port(&view, out, port)
            })
    })
}
