// SPDX-License-Identifier: GPL-2.0

//! Where a capture comes from: the running kernel, or a snapshot.

pub mod evidence;
pub mod file;
pub mod kernel_log;
pub mod sysfs;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{anyhow, Context, Result};
use clap::{Args, ValueHint};

use crate::format::snapshot::{Capture, Part};
use crate::format::text::escape;

const MODULE: &str = "rdma_reftrace";
const DEBUGFS: &str = "/sys/kernel/debug";

/// After an upgrade of the packages, the old module stays loaded.
pub const TOO_OLD: &str = "the loaded rdma_reftrace is older than this tool; reload it with \
    `rmmod rdma_reftrace && modprobe rdma_reftrace`, which forgets its findings, or use the tool \
    of its own version";

/// The running kernel.
#[derive(Args, Clone, Debug)]
pub struct Live {
    /// Where debugfs is mounted
    #[arg(long, value_name = "DIR", default_value = DEBUGFS, value_hint = ValueHint::DirPath)]
    pub debugfs: PathBuf,
}

#[derive(Args, Clone, Debug)]
pub struct Source {
    /// Read a snapshot in place of the live kernel; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "debugfs", value_hint = ValueHint::FilePath)]
    pub from: Option<PathBuf>,
    #[command(flatten)]
    pub live: Live,
}

/// Every capture has these.
fn with_basics(parts: &[Part]) -> Vec<Part> {
    let wanted = |part: &Part| matches!(part, Part::Host | Part::Status) || parts.contains(part);
    Part::ALL.into_iter().filter(wanted).collect()
}

impl Source {
    pub fn capture(&self, parts: &[Part]) -> Result<Capture> {
        match &self.from {
            Some(path) => load(path, parts),
            None => self.live.capture(parts),
        }
    }
}

pub fn load(path: &Path, parts: &[Part]) -> Result<Capture> {
    let read = || {
        let capture = if path == Path::new("-") {
            Capture::read(io::stdin().lock(), &with_basics(parts))?
        } else if path.is_dir() {
            return Err(anyhow!(
                "this is a directory; name a file from `rdma-reftrace snapshot`"
            ));
        } else {
            let file = File::open(path).map_err(open_failure)?;
            Capture::check_size(file.metadata()?.len())?;
            Capture::read(file, &with_basics(parts))?
        };
        capture.check_format().map(|()| capture)
    };
    read().with_context(|| path.display().to_string())
}

fn open_failure(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::NotFound => anyhow!("there is no such file; check the name"),
        ErrorKind::PermissionDenied => {
            anyhow!("no permission to read it; ask its owner to share it with chmod or chown")
        }
        _ => error.into(),
    }
}

fn host_facts() -> String {
    let fact = |name| match fs::read_to_string(Path::new("/proc/sys/kernel").join(name)) {
        Ok(text) => escape(text.trim()),
        Err(_) => "-".into(),
    };
    format!(
        "host name={} kernel={} boot_id={} taken={} source=live\n",
        fact("hostname"),
        fact("osrelease"),
        fact("random/boot_id"),
        humantime::format_rfc3339_seconds(SystemTime::now()),
    )
}

impl Live {
    /// Reads the module's files. Port counters are not among them: see [`crate::model::ports`].
    pub fn capture(&self, parts: &[Part]) -> Result<Capture> {
        let mut capture = Capture::default();
        for part in with_basics(parts) {
            let text = match part {
                Part::Host => host_facts(),
                Part::Ports | Part::Log => continue,
                _ => self.read(part.name())?,
            };
            capture.0.insert(part, text);
        }
        if parts.contains(&Part::Objects) {
            // A gap that began while the objects were read has to show. The clock stays that of
            // the start, so that a gap after that is also after this capture.
            let is_clock = |line: &&str| line.starts_with("clock ");
            let clock = capture.text(Part::Status).lines().find(is_clock);
            let status = self.read(Part::Status.name())?;
            let lines = status
                .lines()
                .map(|line| clock.filter(|_| is_clock(&line)).unwrap_or(line));
            let status = lines.flat_map(|line| [line, "\n"]).collect();
            capture.0.insert(Part::Status, status);
        }
        capture
            .check_format()
            .with_context(|| self.debugfs.display().to_string())?;
        Ok(capture)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.debugfs.join(MODULE).join(name)
    }

    pub fn read(&self, name: &str) -> Result<String> {
        let path = self.path(name);
        fs::read_to_string(&path).map_err(|error| self.explain(&path, error))
    }

    fn explain(&self, path: &Path, error: io::Error) -> anyhow::Error {
        let debugfs = self.debugfs.display();
        let mounted = fs::read_dir(&self.debugfs).is_ok_and(|mut all| all.next().is_some());
        match error.kind() {
            ErrorKind::PermissionDenied => anyhow!(
                "no permission to read {}; run as root, or read a snapshot with --from FILE",
                path.display()
            ),
            ErrorKind::NotFound if !mounted => anyhow!(
                "debugfs is not mounted on {debugfs}; run `mount -t debugfs none {debugfs}`, \
                 or read a snapshot with --from FILE"
            ),
            _ if !self.debugfs.join(MODULE).exists() => anyhow!(
                "the {MODULE} module is not loaded; run `modprobe {MODULE}`, \
                 or read a snapshot with --from FILE"
            ),
            ErrorKind::NotFound => anyhow!("{} is missing, so {TOO_OLD}", path.display()),
            _ => anyhow!("cannot read {}: {error}", path.display()),
        }
    }
}
