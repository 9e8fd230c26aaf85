// SPDX-License-Identifier: GPL-2.0

//! The Slurm job, Kubernetes pod or container that a cgroup belongs to.
//!
//! Each of them puts its id in the name of a cgroup. Where there are two forms, the first is that of
//! the `cgroupfs` driver or of cgroup v1, and the second that of systemd:
//!
//! ```text
//! Slurm       /slurm/uid_1000/job_4411/step_0
//!             /system.slice/slurmstepd.scope/job_4411/step_0
//! Kubernetes  /kubepods/burstable/pod<UID>/<ID>
//!             /kubepods.slice/kubepods-pod<UID with underscores>.slice/crio-<ID>.scope
//! Docker      /docker/<ID>
//!             /system.slice/docker-<ID>.scope
//! Podman      /libpod_parent/libpod-<ID>
//!             /machine.slice/libpod-<ID>.scope/container
//! ```

use std::fmt;

use serde::Serialize;

use crate::shared::cgroup::names_path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Slurm,
    Pod,
    Container,
}

/// It prints as `Slurm job 4411`, and is `{"kind": "slurm", "id": "4411"}` in JSON.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Job {
    pub kind: Kind,
    /// As `squeue`, `kubectl` or `docker ps` prints it. It has only letters, digits and dashes.
    pub id: String,
}

impl Job {
    /// The job of a cgroup's path, which may still be escaped.
    ///
    /// A Slurm job or a pod is preferred to a container, whichever of them is inside the other.
    /// Within one kind the outermost counts, since a job can give any name to the cgroups below it.
    pub fn of(cgroup: &str) -> Option<Job> {
        let job = |kind| move |id| Job { kind, id };
        (slurm_id(cgroup).map(job(Kind::Slurm)))
            .or_else(|| pod_uid(cgroup).map(job(Kind::Pod)))
            .or_else(|| container_id(cgroup).map(job(Kind::Container)))
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            Kind::Slurm => "Slurm job",
            Kind::Pod => "pod",
            Kind::Container => "container",
        };
        write!(f, "{kind} {}", self.id)
    }
}

/// Such as ` (uid 1000, Slurm job 4411)`, to follow a process or a cgroup. Empty if neither is known.
pub fn tenant_suffix(uid: Option<u32>, job: Option<&Job>) -> String {
    match (uid, job) {
        (Some(uid), Some(job)) => format!(" (uid {uid}, {job})"),
        (Some(uid), None) => format!(" (uid {uid})"),
        (None, Some(job)) => format!(" ({job})"),
        (None, None) => String::new(),
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Since 26.05, Slurm names a job's cgroup by its SLUID, such as `sEKNKTV3WPV500`.
fn is_sluid(name: &str) -> bool {
    let is_base32 = |byte: u8| byte.is_ascii_digit() || byte.is_ascii_uppercase();
    (name.strip_prefix('s')).is_some_and(|rest| rest.len() == 13 && rest.bytes().all(is_base32))
}

fn slurm_id(cgroup: &str) -> Option<String> {
    let mut parent = "";
    for name in cgroup.split('/') {
        let is_in_scope = parent.ends_with("slurmstepd.scope");
        // Anybody can make a `job_7` in a cgroup of their own, so the parent has to be Slurm's.
        let is_slurms = is_in_scope || parent.is_empty() || parent.starts_with("uid_");
        match name.strip_prefix("job_") {
            Some(id) if is_slurms && is_number(id) => return Some(id.into()),
            _ if is_in_scope && is_sluid(name) => return Some(name.into()),
            _ => parent = name,
        }
    }
    None
}

fn pod_uid(cgroup: &str) -> Option<String> {
    let (_, below) = cgroup.split_once("kubepods")?;
    below.split(['/', ':']).find_map(|name| {
        let (_, uid) = name.trim_end_matches(".slice").rsplit_once("pod")?;
        let is_uuid = uid.split(['-', '_']).map(str::len).eq([8, 4, 4, 4, 12]);
        let digits = uid.replace(['-', '_'], "");
        // A static pod has a hash of its manifest, with no dashes.
        (is_hex(&digits, 32) && (is_uuid || digits == uid)).then(|| uid.replace('_', "-"))
    })
}

fn container_id(cgroup: &str) -> Option<String> {
    cgroup.split('/').find_map(|name| {
        let name = name.trim_end_matches(".scope");
        let id = name.rsplit(['-', ':']).next().filter(|id| is_hex(id, 64))?;
        // `crictl ps` prints 13 digits, and Docker, Podman and nerdctl print 12.
        let is_cri = name.starts_with("crio-") || name.contains("cri-containerd");
        Some(id[..if is_cri { 13 } else { 12 }].into())
    })
}

/// What may come before an id that is pasted from our output, `sbatch`, `scontrol` or `kubectl`.
const LABELS: [&str; 10] = [
    "submitted batch job ",
    "slurm job ",
    "job ",
    "jobid=",
    "pod ",
    "uid:",
    "container ",
    "containerd://",
    "cri-o://",
    "docker://",
];

/// Turns what a user gave to `--cgroup` into words for [`is_named_by`] and for the module.
pub fn cgroup_words(typed: &str) -> Result<String, String> {
    let unquoted = |text: &str| text.trim().trim_matches(['"', '\'', ',']).to_owned();
    let spaced = Vec::from_iter(typed.split_whitespace())
        .join(" ")
        .to_ascii_lowercase();
    let labelled = LABELS.iter().find_map(|label| spaced.strip_prefix(label));
    let text = unquoted(labelled.unwrap_or(typed));
    // A line of /proc/PID/cgroup, such as `0::/ci.slice`.
    if let [hierarchy, _, path] = Vec::from_iter(text.splitn(3, ':'))[..] {
        if is_number(hierarchy) && path.starts_with('/') {
            return Ok(path.into());
        }
    }
    let is_step = |step| is_number(step) || ["batch", "extern", "interactive"].contains(&step);
    match text.split_once(['.', '_', '+']) {
        Some((job, step)) if is_number(job) && text.contains('.') && is_step(step) => {
            Ok(format!("job_{job}/step_{step}"))
        }
        Some((job, part)) if is_number(job) && is_number(part) => Err(format!(
            "this is one part of an array or of a heterogeneous job, and its cgroup has another \
             id; give the one that `squeue -h -j {text} -o %A` prints"
        )),
        _ if text.is_empty() => Err("it is empty".into()),
        _ => Ok(text),
    }
}

/// The controllers and named hierarchies that systemd mounts under `/sys/fs/cgroup` for cgroup v1.
const HIERARCHIES: &str = "blkio cpu cpuacct cpuset devices freezer hugetlb memory misc net_cls \
    net_prio perf_event pids rdma systemd unified";

/// The path of the cgroup whose directory is `words`. Other words are returned as they are.
///
/// This goes by the usual mount points, since a snapshot does not have those of its host.
pub fn below_mount(words: &str) -> &str {
    let Some(path) = words.strip_prefix("/sys/fs/cgroup") else {
        return words;
    };
    let first = path.split('/').nth(1).unwrap_or("");
    let is_hierarchy = |name| HIERARCHIES.split(' ').any(|known| known == name);
    match first.split(',').all(is_hierarchy) {
        true => &path[1 + first.len()..],
        false => path,
    }
}

/// Whether the words of `--cgroup` name the cgroup with this path, or one above it.
pub fn is_named_by(path: &str, words: &str) -> bool {
    let names = Vec::from_iter(path.split('/').filter(|name| !name.is_empty()));
    names_path(words.as_bytes(), names.len(), |step, level| {
        step.fits(names[level].as_bytes())
    })
}
