// SPDX-License-Identifier: GPL-2.0

//! What the path of a cgroup means: which job it is in, and whether a user's words name it.
//!
//! A path is given as a function from a level to the name at that level, outermost first, because
//! a whole path can be larger than a kernel stack has room for.

use crate::shared::cgroup::names_path;

/// Room for the name of one cgroup.
pub(crate) type NameBuffer = [u8; 256];

/// The path of a cgroup.
pub(crate) trait CgroupPath {
    /// How many names it has. The root has none.
    fn levels(&self) -> usize;

    fn name<'a>(&self, level: usize, buffer: &'a mut NameBuffer) -> &'a [u8];

    /// The kernel's id of the cgroup at this level.
    fn id(&self, level: usize) -> u64;
}

/// Whether a cgroup only gathers jobs, as `system.slice` and Slurm's `uid_1000` do.
fn gathers_jobs(name: &[u8]) -> bool {
    const NAMES: [&[u8]; 9] = [
        b"besteffort",
        b"burstable",
        b"docker",
        b"htcondor",
        b"jobid",
        b"k8s.io",
        b"kubepods",
        b"lxc",
        b"pbs_jobs.service",
    ];
    // A pod and a user's login sessions are slices too, and each is one job.
    let is_one_job = name.starts_with(b"user-") || name.windows(4).any(|part| part == b"-pod");
    (name.ends_with(b".slice") && !is_one_job)
        || name.ends_with(b"slurmstepd.scope")
        || name.starts_with(b"slurm")
        || name.starts_with(b"uid_")
        || NAMES.contains(&name)
}

/// The id of the job that a cgroup is in, or zero. A job is the outermost cgroup that is named as
/// a batch job is, or else the outermost that does more than gather jobs.
pub(crate) fn job_of(path: &impl CgroupPath) -> u64 {
    let buffer = &mut [0; 256];
    let mut first =
        |test: fn(&[u8]) -> bool| (0..path.levels()).find(|level| test(path.name(*level, buffer)));
    let level = first(|name| name.starts_with(b"job_"));
    let level = level.or_else(|| first(|name| !gathers_jobs(name)));
    level.map_or(0, |level| path.id(level))
}

/// Whether the words of `--cgroup` name this cgroup or one above it.
pub(crate) fn is_named_by(path: &impl CgroupPath, words: &[u8]) -> bool {
    let buffer = &mut [0; 256];
    names_path(words, path.levels(), |step, level| {
        step.fits(path.name(level, buffer))
    })
}
