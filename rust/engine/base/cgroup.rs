// SPDX-License-Identifier: GPL-2.0

//! What the path of a cgroup means: which job it is in, and whether a user's words name it.
//!
//! A path is given as a function from a level to the name at that level, outermost first, because
//! a whole path can be larger than a kernel stack has room for.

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

/// Whether `words` name this cgroup or one above it, as the tool's `--cgroup` does. Words that start
/// with a slash are a path from the root. Other words can be any part of the path.
pub(crate) fn is_named_by(path: &impl CgroupPath, words: &[u8]) -> bool {
    let is_whole = words.starts_with(b"/");
    let parts = || {
        words
            .split(|byte| *byte == b'/')
            .filter(|part| !part.is_empty())
    };
    let (count, buffer) = (parts().count(), &mut [0; 256]);
    let mut fits = |level: usize, index: usize, part: &[u8]| {
        let name = path.name(level, buffer);
        let Some(slack) = name.len().checked_sub(part.len()) else {
            return false;
        };
        let may_start_late = !is_whole && index == 0;
        let may_end_early = !is_whole && index.saturating_add(1) == count;
        name.windows(part.len()).enumerate().any(|(start, text)| {
            (start == 0 || may_start_late)
                && (start == slack || may_end_early)
                && text.eq_ignore_ascii_case(part)
        })
    };
    let Some(last_start) = path.levels().checked_sub(count) else {
        return false;
    };
    (0..=if is_whole { 0 } else { last_start }).any(|start| {
        let mut parts = parts().enumerate();
        parts.all(|(index, part)| fits(start.saturating_add(index), index, part))
    })
}
