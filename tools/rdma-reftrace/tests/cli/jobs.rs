// SPDX-License-Identifier: GPL-2.0

//! Slurm jobs, pods and containers, by the ids that their own tools print.

use rdma_reftrace::format::snapshot::Part;
use rdma_reftrace::model::job::Job;
use serde_json::{json, Value};

use crate::support::{append, column, present, Ran, Scratch};

const UID: &str = "7e44ee88-4411-4a16-8cdf-9a90c819180e";
const ID: &str = "9ec39b91f3d70e1beff50a308f77067065ea6be0d91a3378375056cd4412cf3d";

/// Fills in `UID`, `U_I_D` as systemd spells it, and `ID`.
fn filled(text: &str) -> String {
    let text = text.replace("<UID>", UID).replace("<ID>", ID);
    text.replace("<U_I_D>", &UID.replace('-', "_"))
}

#[test]
fn each_manager_and_driver_has_its_job_named() {
    let table = "
        /slurm/uid_1000/job_4411/step_0/task_0 = Slurm job 4411
        /slurm_node1/uid_0/job_7/step_batch = Slurm job 7
        /system.slice/slurmstepd.scope/job_4411/step_0/user/task_0 = Slurm job 4411
        /system.slice/node1_slurmstepd.scope/sEKNKTV3WPV500/step_0 = Slurm job sEKNKTV3WPV500
        /system.slice/slurmstepd.scope/job_1/step_0/user/uid_0/job_2 = Slurm job 1
        /kubepods/pod<UID>/<ID>/system.slice/slurmstepd.scope/job_5 = Slurm job 5
        /kubepods/burstable/pod<UID>/<ID> = pod <UID>
        /kubepods.slice/kubepods-pod<U_I_D>.slice/crio-<ID>.scope = pod <UID>
        /kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod<U_I_D>.slice = pod <UID>
        /system.slice/containerd.service/kubepods-pod<U_I_D>.slice:cri-containerd:<ID> = pod <UID>
        /docker/<ID>/kubelet.slice/kubelet-kubepods-pod<U_I_D>.slice = pod <UID>
        /kubepods/pod0123456789abcdef0123456789abcdef/<ID> = pod 0123456789abcdef0123456789abcdef
        /docker/<ID> = container 9ec39b91f3d7
        /system.slice/docker-<ID>.scope/init = container 9ec39b91f3d7
        /libpod_parent/libpod-<ID> = container 9ec39b91f3d7
        /user.slice/user-1000.slice/libpod-<ID>.scope/container = container 9ec39b91f3d7
        /system.slice/cri-containerd-<ID>.scope = container 9ec39b91f3d70
        / = none
        /system.slice/slurmstepd.scope/system = none
        /user.slice/user-1000.slice/job_7 = none
        /job_\\x1b[2J = none
        /kubepods/podium = none";
    for row in filled(table).lines().skip(1) {
        let (path, name) = row.trim().split_once(" = ").unwrap();
        let job = Job::of(path).map_or("none".into(), |job| job.to_string());
        assert_eq!(job, name, "{path}");
    }
}

/// A host on which the process with pid N, and uid 1000 + N, has one PD with serial N.
fn shared_host() -> Scratch {
    let (scratch, mut capture) = (Scratch::new(), present());
    capture.0.remove(&Part::Objects);
    let cgroups = [
        "/slurm/uid_1000/job_4411/step_0/task_0",
        "/slurm/uid_1000/job_4411/step_batch/task_0",
        "/slurm/uid_4411/job_44110/step_0/task_4411",
        "/kubepods.slice/kubepods-pod<U_I_D>.slice/crio-ab.scope",
        "/system.slice/docker-<ID>.scope",
        "/system.slice/sshd.service",
    ];
    for (cgroup, n) in cgroups.map(filled).iter().zip(1..) {
        let line = format!(
            "pd dev=rxe0 id={n} serial={n} owner=app pid={n} uid=100{n} cgroup={cgroup} at ?"
        );
        append(&mut capture, Part::Objects, &line);
    }
    scratch.save("a.snap", &capture);
    scratch
}

fn objects_in(scratch: &Scratch, typed: &str) -> Ran {
    let mut command = scratch.command("objects --from a.snap --json --cgroup");
    Ran::of(command.arg(filled(typed)))
}

#[test]
fn an_id_is_taken_as_it_is_typed_or_pasted_and_is_matched_whole() {
    let scratch = shared_host();
    let table: [(&[&str], Value); 6] = [
        (
            &[
                "4411",
                " 4411\r\n",
                "job_4411",
                "Slurm  job 4411",
                "JobId=4411",
            ],
            json!([1, 2]),
        ),
        (
            &["4411.0", "0::/slurm/uid_1000/job_4411/step_0"],
            json!([1]),
        ),
        (
            &[
                "4411.batch",
                "/sys/fs/cgroup/cpu,cpuacct/slurm/uid_1000/job_4411/step_batch/",
            ],
            json!([2]),
        ),
        (
            &[
                "<UID>",
                "pod <UID>",
                "uid: \"<UID>\"",
                "<U_I_D>",
                "7E44EE88",
            ],
            json!([4]),
        ),
        (
            &["9ec39b91f3d7", "9ec39b9", "container 9ec3", "docker://<ID>"],
            json!([5]),
        ),
        (
            &["441", "job_441", "411", "1000", "4412", "f3d7"],
            json!([]),
        ),
    ];
    for (spellings, serials) in table {
        for typed in spellings {
            let found = objects_in(&scratch, typed).exits(0).json();
            assert_eq!(column(&found["objects"], "serial"), serials, "{typed}");
        }
    }
}

#[test]
fn a_task_of_an_array_is_refused_with_the_way_to_its_id() {
    let ran = objects_in(&shared_host(), "4400_11").exits(2);
    assert!(ran.err.contains("squeue -h -j 4400_11 -o %A"), "{ran:?}");
}

#[test]
fn a_process_is_shown_with_its_user_and_its_job() {
    let scratch = shared_host();
    for (command, text) in [
        ("objects", "app[1]  1001  Slurm job 4411  "),
        ("objects -g pid", "app[1] (uid 1001, Slurm job 4411)\n"),
        ("objects -g pid", "app[6] (uid 1006)\n"),
        ("objects -g cgroup", ".scope (container 9ec39b91f3d7)\n"),
        ("objects -g job", "pd=2  Slurm job 4411\n"),
        ("objects -g user", "pd=1  1003\n"),
        ("top -g pid", "\napp[1] (uid 1001, Slurm job 4411) "),
        ("top -g cgroup", "\npod <UID> …/"),
        ("top -g job", "\ncontainer 9ec39b91f3d7 "),
    ] {
        let out = scratch
            .run(&format!("{command} --from a.snap"))
            .exits(0)
            .out;
        assert!(out.contains(&filled(text)), "{command}: {out}");
    }
    for (command, list) in [("objects", "groups"), ("top", "owners")] {
        let ran = scratch.run(&format!("{command} -g job --json --from a.snap"));
        let job = json!({"kind": "slurm", "id": "4411"});
        assert_eq!(ran.json()[list][0]["job"], job);
    }
}

#[test]
fn a_snapshot_from_before_uids_has_no_column_for_them() {
    let scratch = Scratch::new();
    scratch.write("b.snap", include_str!("../data/release-0.2.0.snap"));
    let out = scratch.run("objects --from b.snap").exits(0).out;
    assert!(out.contains("Slurm job 7") && !out.contains("UID"), "{out}");
}
