// SPDX-License-Identifier: GPL-2.0

//! Reads firmware versions and port counters from `/sys/class/infiniband`, or a copy of it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{anyhow, Context, Result};
use encoding_rs_io::DecodeReaderBytes;
use rustix::time::{clock_gettime, ClockId};

use crate::format::text::escape;

pub const DEFAULT: &str = "/sys";

/// The hidden command that runs [`write`].
pub const HELPER: &str = "read-ports";

/// How the line with a device's firmware version starts.
const ADAPTER: &str = "adapter ";

const PATIENCE: Duration = Duration::from_secs(10);

/// A port shows these as unavailable if it has standard counters but not them.
const ESSENTIAL: [&str; 4] = [
    "port_xmit_data",
    "port_rcv_data",
    "port_xmit_packets",
    "port_rcv_packets",
];

pub(super) fn names(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .map(|e| e.file_name().to_string_lossy().into_owned())
        .collect();
    // By length first, so that port 10 follows port 9.
    names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    names
}

fn attribute(path: &Path) -> Option<String> {
    let mut text = String::new();
    DecodeReaderBytes::new(File::open(path).ok()?.take(4096))
        .read_to_string(&mut text)
        .ok()?;
    Some(text.trim_start_matches('\u{feff}').trim().to_owned()).filter(|text| !text.is_empty())
}

fn number(path: &Path) -> Option<u64> {
    attribute(path)?.parse().ok()
}

fn counter_lines(dir: &Path) -> String {
    let mut values = BTreeMap::new();
    if dir.join("counters").is_dir() {
        values.extend(ESSENTIAL.map(|name| (("counters", name.to_owned()), None)));
    }
    for group in ["counters", "hw_counters"] {
        // `lifespan` is a setting: how long the kernel caches the others.
        for name in names(&dir.join(group))
            .into_iter()
            .filter(|name| name != "lifespan")
        {
            let value = number(&dir.join(group).join(&name));
            values.insert((group, name), value);
        }
    }
    // Some vendors' stacks leave `counters` narrow, and put the 64-bit ones here.
    for file in names(&dir.join("counters_ext")) {
        let name = file.strip_suffix("_64").unwrap_or(&file).to_owned();
        if let Some(value) = number(&dir.join("counters_ext").join(&file)) {
            values.insert(("counters", name), Some(value));
        }
    }
    let line = |((group, name), value): ((&str, String), Option<u64>)| {
        let value = value.map_or("-".into(), |value| value.to_string());
        format!(
            "counter group={group} name={} value={value}\n",
            escape(&name)
        )
    };
    values.into_iter().map(line).collect()
}

fn port_line(dev: &str, port: &str, dir: &Path) -> String {
    let mut line = format!("port dev={} port={}", escape(dev), escape(port));
    for name in ["state", "rate", "link_layer"] {
        if let Some(text) = attribute(&dir.join(name)) {
            // A state reads `4: ACTIVE`.
            let text = text.split_once(": ").map_or(&*text, |(_, name)| name);
            line += &format!(" {name}={}", escape(text));
        }
    }
    line + "\n"
}

/// The directory of devices under `root`, which stands for `/sys` or any level below it.
pub fn class_dir(root: &Path) -> Option<PathBuf> {
    let has_devices = |dir: &Path| {
        names(dir)
            .iter()
            .any(|dev| dir.join(dev).join("ports").is_dir())
    };
    let levels = ["sys/class/infiniband", "class/infiniband", "infiniband", ""];
    levels
        .into_iter()
        .map(|level| root.join(level))
        .find(|dir| has_devices(dir))
}

/// Writes a snapshot's `ports` file. What cannot be read is marked so, never an error.
///
/// The firmware versions are sent first, since they can nearly always be read on a hung host: the
/// core takes no lock for `fw_ver`, and of the kernel's drivers only usnic does.
pub fn write(root: &Path, out: &mut impl Write) -> io::Result<()> {
    let now = clock_gettime(ClockId::Monotonic);
    writeln!(out, "clock now={}.{:09}", now.tv_sec, now.tv_nsec)?;
    let Some(class) = class_dir(root) else {
        return Ok(());
    };
    let devices = names(&class);
    for dev in &devices {
        let firmware = attribute(&class.join(dev).join("fw_ver"));
        let firmware = firmware.as_deref().map_or("-".into(), escape);
        writeln!(out, "{ADAPTER}dev={} firmware={firmware}", escape(dev))?;
        out.flush()?;
    }
    for dev in &devices {
        let ports = class.join(dev).join("ports");
        for port in names(&ports)
            .into_iter()
            .filter(|port| port.parse::<u32>().is_ok())
        {
            let dir = ports.join(&port);
            write!(
                out,
                "{}{}",
                port_line(dev, &port, &dir),
                counter_lines(&dir)
            )?;
        }
        let own = counter_lines(&class.join(dev));
        if !own.is_empty() {
            write!(out, "port dev={} port=-\n{own}", escape(dev))?;
        }
    }
    Ok(())
}

/// What [`write`] writes, or an error if the kernel does not answer.
pub fn read_patiently(root: &Path) -> Result<String> {
    let mut text = String::new();
    read_into(root, &mut text)?;
    Ok(text)
}

/// Like [`read_patiently`], but after an error `text` still has the firmware versions that came.
pub fn read_into(root: &Path, text: &mut String) -> Result<()> {
    run_helper(root, text).inspect_err(|_| {
        // Some of the ports would be taken for all of them.
        let lines = text.split_inclusive('\n');
        *text = lines.filter(|line| line.starts_with(ADAPTER)).collect();
    })
}

/// Reading a RoCE port's state takes the RTNL, and a counter may need the firmware. A thread that
/// sleeps there cannot be killed and would keep this process from ending, so a child does it.
fn run_helper(root: &Path, text: &mut String) -> Result<()> {
    let mut child = Command::new("/proc/self/exe")
        .args([HELPER, "--"])
        .arg(root)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .context("cannot start the reader of port counters")?;
    let pipe = child
        .stdout
        .take()
        .context("the reader of port counters has no output")?;
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut lines = BufReader::new(pipe).lines();
        lines.try_for_each(|line| sender.send(line))
    });
    let deadline = Instant::now() + PATIENCE;
    loop {
        match receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(line) => text.extend([&line?, "\n"]),
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {
                child.kill()?;
                return Err(anyhow!(
                    "the port counters gave no answer in {} s; look for a hung task in the kernel log",
                    PATIENCE.as_secs()
                ));
            }
        }
    }
    anyhow::ensure!(
        child.wait()?.success(),
        "the reader of port counters failed"
    );
    Ok(())
}
