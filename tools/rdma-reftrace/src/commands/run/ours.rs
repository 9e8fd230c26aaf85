// SPDX-License-Identifier: GPL-2.0

//! Tells what is the command's from what else goes on in the host.

use std::cell::RefCell;
use std::collections::HashMap;
use std::{fs, process};

use super::suppressions::Suppressions;
use crate::commands::diff::Filtered;
use crate::format::block::Finding;
use crate::format::text::decode;
use crate::growth::Selection;
use crate::ledger::{Object, Stacks};

/// The module's process ids are those of this namespace, whose number is fixed.
const FIRST_PID_NAMESPACE: &str = "pid:[4026531836]";

/// Leaves out what belongs to processes that the command did not start.
pub struct Ours<'f> {
    pub filter: Filtered<'f>,
    pub suppressions: &'f Suppressions,
    pub stacks: Stacks<'f>,
    pub strangers: RefCell<HashMap<u32, bool>>,
}

fn parent(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat)
        .rsplit_once(") ")?
        .1
        .split(' ')
        .nth(1)?
        .parse()
        .ok()
}

/// Whether the module's process ids mean the same as ours.
pub fn shares_pids() -> bool {
    fs::read_link("/proc/self/ns/pid").is_ok_and(|it| it.as_os_str() == FIRST_PID_NAMESPACE)
}

/// Whether a process is known to be running, and not to descend from this one.
fn is_stranger(pid: u32) -> bool {
    let line = std::iter::successors(Some(pid), |&pid| parent(pid));
    let end = line
        .take(4096)
        .find(|&pid| pid == process::id() || pid == 0);
    shares_pids() && end == Some(0)
}

impl Ours<'_> {
    fn has(&self, pid: Option<u32>) -> bool {
        let mut known = self.strangers.borrow_mut();
        !pid.is_some_and(|pid| *known.entry(pid).or_insert_with(|| is_stranger(pid)))
    }

    /// Whether the command or one of its descendants may have provoked it. The kernel's own
    /// findings have no ancestors, and always count.
    fn has_provoked(&self, finding: &Finding) -> bool {
        let mut lines = finding.block.under.iter().map(|block| block.line);
        let Some(noticed) = lines.find(|line| line.word(0) == "noticed") else {
            return true;
        };
        let Some(ancestors) = noticed.get("ancestors") else {
            // From release 0.1.0, whose repeats keep the process id of the first time.
            let is_first_refusal = finding.kind == "busy" && finding.occurrences() == 1;
            let is_old = finding.block.line.get("status").is_none();
            return self.has(noticed.number("pid").filter(|_| is_old && is_first_refusal));
        };
        // The list can stop short of init, and its first processes have often ended by now.
        let pids: Vec<u32> = ancestors.split(',').flat_map(str::parse).collect();
        pids.contains(&process::id()) || self.has(pids.last().copied())
    }
}

impl Selection for Ours<'_> {
    fn object(&self, object: &Object) -> bool {
        let is_suppressed = || self.suppressions.cover(&self.stacks.of(&object.line));
        self.filter.object(object) && self.has(object.pid) && !is_suppressed()
    }

    fn finding(&self, finding: &Finding) -> bool {
        self.filter.finding(finding) && self.has_provoked(finding)
    }

    fn category(&self, name: &str) -> bool {
        self.filter.category(name)
    }

    fn has_all_processes(&self) -> bool {
        false
    }

    fn is_neighbour(&self, finding: &Finding) -> bool {
        let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let ours = cgroups.lines().find_map(|line| line.strip_prefix("0::"));
        let its = decode(finding.block.line.get("cgroup").unwrap_or(""));
        its == ours.unwrap_or("/") || self.has_provoked(finding)
    }
}
