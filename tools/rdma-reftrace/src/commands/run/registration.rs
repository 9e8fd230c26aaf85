// SPDX-License-Identifier: GPL-2.0

//! A run as the module knows it. The module decides which objects are the command's, and counts them.
//!
//! Documentation/files.rst has the format of the file `run`.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek};

use anyhow::{anyhow, Context, Result};
use serde::Serialize;

use super::cgroup::Cgroup;
use crate::format::line::{lines_of, Line};
use crate::format::snapshot::{Capture, Part};
use crate::model::ledger::Object;
use crate::source::{Live, TOO_OLD};

const RUN_CGROUP: &str = "/sys/module/rdma_reftrace/parameters/run_cgroup";

/// The module's counts. The first four are of the objects of the command's processes.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Totals {
    pub born: u64,
    pub destroyed: u64,
    pub reclaimed: u64,
    /// The module lost sight of these.
    pub forgotten: u64,
    /// Calls and births that it could not record.
    pub missed: u64,
    /// Births in the cgroup of `--cgroup`.
    pub in_cgroup: u64,
    /// Births in other processes.
    pub strangers: u64,
    /// How often a finding that counts for the run has happened.
    pub findings: u64,
}

impl Totals {
    fn of(line: &Line) -> Self {
        let count = |key| line.number(key).unwrap_or(0);
        Totals {
            born: count("born"),
            destroyed: count("destroyed"),
            reclaimed: count("reclaimed"),
            forgotten: count("forgotten"),
            missed: count("missed"),
            in_cgroup: count("in_cgroup"),
            strangers: count("strangers"),
            findings: count("findings"),
        }
    }

    fn ended(&self) -> u64 {
        self.destroyed + self.reclaimed + self.forgotten
    }

    /// Whether `alive` objects can have been counted between these totals and the `later` ones.
    pub fn reconcile(&self, alive: u64, later: &Totals) -> bool {
        self.born <= alive + later.ended() && alive + self.ended() <= later.born
    }
}

/// The number of a run, with which the module tags that run's objects and findings.
#[derive(Clone, Copy)]
pub struct Tag(pub u32);

impl Tag {
    pub fn is_on(self, line: &Line) -> bool {
        let mut numbers = line.get("runs").unwrap_or("").split(',');
        numbers.any(|number| number.parse() == Ok(self.0))
    }

    /// Whether the line names a process that is not the run's.
    pub fn is_strangers(self, line: &Line) -> bool {
        line.get("owner").is_some() && line.get("pid").is_some() && !self.is_on(line)
    }
}

/// The live objects that were made while some run was going on, for any run or for a stranger.
pub fn tagged_objects(capture: &Capture) -> impl Iterator<Item = Object<'_>> {
    let lines = capture.text(Part::Objects).lines();
    let tagged = lines.filter(|line| line.contains(" runs="));
    tagged.flat_map(Object::parse_all)
}

/// The run ends when this is dropped.
pub struct Registration {
    file: File,
    pub tag: Tag,
    /// The modules of the RDMA core.
    core: Vec<String>,
    pub totals: Totals,
    /// What the last [`Self::read`] gave.
    pub text: String,
}

impl Registration {
    pub fn begin(live: &Live, cgroup: Option<&Cgroup>) -> Result<Self> {
        let path = live.path("run");
        let mut file = File::open(&path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => anyhow!(TOO_OLD),
            ErrorKind::ResourceBusy => anyhow!("64 runs are going on; wait until one has ended"),
            _ => anyhow!("cannot open {}: {error}", path.display()),
        })?;
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        let header = lines_of(&text, "run").next().unwrap_or_default();
        if let Some(cgroup) = cgroup {
            fs::write(RUN_CGROUP, format!("{} {}", cgroup.id, cgroup.words)).context(RUN_CGROUP)?;
        }
        Ok(Registration {
            file,
            tag: Tag(header
                .number("number")
                .context("the module gave the run no number")?),
            core: header
                .get("core")
                .unwrap_or("")
                .split(',')
                .map(Into::into)
                .collect(),
            totals: Totals::default(),
            text: String::new(),
        })
    }

    /// Reads the totals, the gaps, and the births and reclaims since the last time.
    pub fn read(&mut self) -> Result<()> {
        self.text.clear();
        self.file.rewind()?;
        self.file.read_to_string(&mut self.text)?;
        if let Some(header) = lines_of(&self.text, "run").next() {
            self.totals = Totals::of(&header);
        }
        Ok(())
    }

    /// Whether a module works for its own ends. The RDMA core and Soft-RoCE work for whoever asks.
    pub fn is_driver(&self, module: &str) -> bool {
        module != "rdma_rxe" && !self.core.iter().any(|core| core == module)
    }

    /// Why `category` has been blind since the run began, for everybody or for the kernel's objects.
    pub fn gap(&self, category: &str, scope: &str) -> Option<&str> {
        let fits =
            |gap: &Line| gap.get("name") == Some(category) && gap.get("scope") == Some(scope);
        lines_of(&self.text, "gap").find(fits)?.get("reason")
    }
}
