// SPDX-License-Identifier: GPL-2.0

//! Which job a cgroup is in, which words name it, and that its path is kept whole.

use crate::{
    engine::{
        cgroup::{is_named_by, job_of, CgroupPath, NameBuffer},
        text::EscapedCgroup,
    },
    rig::Rig,
};

/// A cgroup's id is its level plus one.
struct Path<'a>(Vec<&'a str>);

fn path(text: &str) -> Path<'_> {
    Path(text.split('/').filter(|name| !name.is_empty()).collect())
}

impl CgroupPath for Path<'_> {
    fn levels(&self) -> usize {
        self.0.len()
    }

    fn name<'a>(&self, level: usize, buffer: &'a mut NameBuffer) -> &'a [u8] {
        let name = &mut buffer[..self.0[level].len()];
        name.copy_from_slice(self.0[level].as_bytes());
        name
    }

    fn id(&self, level: usize) -> u64 {
        level as u64 + 1
    }
}

#[test]
fn a_job_is_the_container_the_pod_or_the_batch_job() {
    for (text, job) in [
        ("/", ""),
        ("/job_1/task_7", "job_1"),
        ("/slurm/uid_1000/job_42/step_0/task_3", "job_42"),
        (
            "/system.slice/slurmstepd.scope/job_42/step_0/user/task_3",
            "job_42",
        ),
        ("/system.slice/docker-ab12.scope/init", "docker-ab12.scope"),
        (
            "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1.slice/cri-a.scope",
            "kubepods-burstable-pod1.slice",
        ),
        ("/kubepods/besteffort/pod1/ab12", "pod1"),
        (
            "/user.slice/user-1000.slice/session-3.scope",
            "user-1000.slice",
        ),
    ] {
        let path = path(text);
        let level = job_of(&path).checked_sub(1);
        assert_eq!(
            level.map_or("", |level| path.0[level as usize]),
            job,
            "{text}"
        );
    }
}

#[test]
fn a_path_names_whole_levels_from_the_root_and_other_words_any_part() {
    let cgroup = path("/ci.slice/docker-AB12cd.scope/init");
    for words in [
        "/",
        "/ci.slice",
        "/CI.slice/",
        "ab12",
        "slice/docker-ab",
        "init",
    ] {
        assert!(is_named_by(&cgroup, words.as_bytes()), "{words}");
    }
    for words in [
        "/ci",
        "/init",
        "ab13",
        "ci/docker",
        "/ci.slice/docker-ab12cd.scope/init/below",
    ] {
        assert!(!is_named_by(&cgroup, words.as_bytes()), "{words}");
    }
}

#[test]
fn long_paths_that_differ_only_at_their_end_stay_apart() {
    let rig = Rig::new();
    let pod = format!("/{0}/{0}/{0}", "n".repeat(200));
    for (key, container) in [(1, "a"), (2, "b")] {
        let text = format!("{pod}/{container}");
        let (name, _) = rig.symbols.add_cgroup(key, 0, &path(&text), false);
        assert_eq!(EscapedCgroup(&rig.symbols, name).to_string(), text);
        assert_eq!(rig.symbols.cached_cgroup(key, 0).unwrap().0, name);
    }
}

#[test]
fn a_run_takes_in_its_own_job_and_none_with_a_longer_id() {
    let (ours, theirs) = (path("/slurm/job_12/task_0"), path("/slurm/job_123/task_12"));
    for words in ["job_12", "12", "slurm/job_12"] {
        assert!(is_named_by(&ours, words.as_bytes()), "{words}");
        assert!(!is_named_by(&theirs, words.as_bytes()), "{words}");
    }
}
