// SPDX-License-Identifier: GPL-2.0

//! Which cgroups the words of `--cgroup` name. The module uses this for `run`, and the tool for
//! its filter.
//!
//! Words that start with a slash are a path from the root. Other words can be any part of a path,
//! but an id is matched whole: `job_12` does not name `job_123`. Either way they also name every
//! cgroup below, and letter case does not count.

/// The hexadecimal digits of a container's id. Its tools print only the first few.
const CONTAINER_ID_DIGITS: usize = 64;

/// Slurm's job ids have 32 bits. A longer number is the start of a container's id.
const JOB_ID_DIGITS: usize = 10;

/// What the words have between two slashes, which has to fit the name of one cgroup.
#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    text: &'a [u8],
    may_start_late: bool,
    may_end_early: bool,
}

/// Whether `words` name a path of so many `levels`. `fits` tries a step on the name at a level.
///
/// The path itself is not passed, because it can be larger than a kernel stack has room for.
pub(crate) fn names_path(
    words: &[u8],
    levels: usize,
    mut fits: impl FnMut(Step<'_>, usize) -> bool,
) -> bool {
    let is_from_root = words.starts_with(b"/");
    let texts = || {
        words
            .split(|byte| *byte == b'/')
            .filter(|text| !text.is_empty())
    };
    let count = texts().count();
    let Some(last_start) = levels.checked_sub(count) else {
        return false;
    };
    (0..=if is_from_root { 0 } else { last_start }).any(|start| {
        texts().enumerate().all(|(index, text)| {
            let step = Step {
                text,
                may_start_late: !is_from_root && index == 0,
                may_end_early: !is_from_root && index.saturating_add(1) == count,
            };
            fits(step, start.saturating_add(index))
        })
    })
}

impl Step<'_> {
    pub(crate) fn fits(self, name: &[u8]) -> bool {
        if !self.may_start_late && !self.may_end_early {
            return name.eq_ignore_ascii_case(self.text);
        }
        let is_number = self.text.iter().all(u8::is_ascii_digit);
        let is_alone = self.may_start_late && self.may_end_early;
        if is_alone && is_number && self.text.len() <= JOB_ID_DIGITS {
            return is_batch_job(name, self.text);
        }
        let Some(slack) = name.len().checked_sub(self.text.len()) else {
            return false;
        };
        (0..=slack).any(|start| {
            let end = start.saturating_add(self.text.len());
            let mut pairs = name.iter().skip(start).zip(self.text);
            pairs.all(|(ours, theirs)| folded(*ours) == folded(*theirs))
                && (start == 0 || (self.may_start_late && can_start_at(name, start)))
                && (start == slack || (self.may_end_early && can_end_at(name, end)))
        })
    }
}

/// Under systemd, the dashes of a pod's UID become underscores.
fn folded(byte: u8) -> u8 {
    match byte {
        b'_' => b'-',
        _ => byte.to_ascii_lowercase(),
    }
}

/// A number alone is a job's id, as in `job_4411`, `job.4411.1` or `4411.server`. It does not name
/// `uid_4411` or `task_4411`, nor a pod or a container whose id happens to have those digits.
fn is_batch_job(name: &[u8], number: &[u8]) -> bool {
    let id = match name {
        [b'j', b'o', b'b', b'_' | b'-' | b'.', id @ ..] | [b'j', b'o', b'b', id @ ..] | id => id,
    };
    id.strip_prefix(number)
        .is_some_and(|rest| !rest.first().is_some_and(u8::is_ascii_alphanumeric))
}

/// The lengths of the runs of `digit`s that end and that start at the place `at` in `name`.
fn digits_around(name: &[u8], at: usize, digit: fn(&u8) -> bool) -> (usize, usize) {
    let (before, after) = name.split_at_checked(at).unwrap_or_default();
    (
        before.iter().rev().take_while(|byte| digit(byte)).count(),
        after.iter().take_while(|byte| digit(byte)).count(),
    )
}

fn is_inside_number(name: &[u8], at: usize) -> bool {
    matches!(digits_around(name, at, u8::is_ascii_digit), (1.., 1..))
}

fn is_inside_container_id(name: &[u8], at: usize) -> bool {
    let (before, after) = digits_around(name, at, u8::is_ascii_hexdigit);
    before > 0 && after > 0 && before.saturating_add(after) == CONTAINER_ID_DIGITS
}

fn can_start_at(name: &[u8], at: usize) -> bool {
    !is_inside_number(name, at) && !is_inside_container_id(name, at)
}

fn can_end_at(name: &[u8], at: usize) -> bool {
    !is_inside_number(name, at) || is_inside_container_id(name, at)
}
