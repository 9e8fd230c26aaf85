// SPDX-License-Identifier: GPL-2.0

//! The lines of the kernel's log that a snapshot takes.

use crate::support::{present, Scratch};

/// The `log` lines of a snapshot that is taken with `records` as `/dev/kmsg`.
fn logged(records: &str, options: &str) -> Vec<String> {
    let scratch = Scratch::new();
    scratch.mount(&present());
    scratch.write("kmsg", records);
    for module in [
        "ib_core/holders/my_ulp",
        "my_ulp/refcnt",
        "mlx5_core/refcnt",
    ] {
        scratch.write(&format!("sys/module/{module}"), "");
    }
    let command = format!("snapshot b.snap --debugfs debug --sysfs sys --kmsg kmsg {options}");
    scratch.run(&command).exits(0);
    scratch.run("status --from b.snap").exits(0);
    let snapshot = scratch.read("b.snap");
    let lines = snapshot.lines().filter(|line| line.starts_with("log "));
    lines.map(str::to_owned).collect()
}

#[test]
fn only_the_kernels_own_lines_about_rdma_are_kept_and_stay_text() {
    let records = r#"6,1,1000000,-;usb 1-1: new device, processor 0
3,2,2000017,-,caller=T1;mlx5_core 0000:08:00.0: "health"; bad\x0aend files=0 \x1b[2J
 SUBSYSTEM=pci
30,3,3000000,-;systemd[1]: Started rdma-ndd
4,4,4000000,-;my_ulp: queue 3 timed out
0,5,5000000,-;unregister_netdevice: waiting for eth0 to become free
"#;
    let expected = [
        r#"log time=2.000017 level=err module=mlx5_core msg="mlx5_core 0000:08:00.0: \x22health\x22; bad\x0aend files=0 \x1b[2J""#,
        r#"log time=4.000000 level=warn module=my_ulp msg="my_ulp: queue 3 timed out""#,
        r#"log time=5.000000 level=emerg module=- msg="unregister_netdevice: waiting for eth0 to become free""#,
    ];
    assert_eq!(logged(records, ""), expected);
}

#[test]
fn a_report_is_kept_whole_if_its_stack_is_in_rdma_code() {
    let records = "3,1,1000000,-;INFO: task rmmod:7 blocked for more than 120 seconds.
6,2,1000001,-; schedule+0x27/0xf0
6,3,1000002,-; disable_device+0xa9/0x160 [ib_core]
6,4,1000003,-; </TASK>
6,5,1000004,-;usb 1-1: new device
4,6,2000000,-;------------[ cut here ]------------
4,7,2000001,-;Modules linked in: ib_core ext4
4,8,2000002,-; ext4_sync_fs+0x1/0x2 [ext4]
6,9,9000000,-;infiniband rxe0: set down
";
    let lines = logged(records, "");
    let times = lines.iter().map(|line| &line["log time=".len()..][..8]);
    let expected = ["1.000000", "1.000001", "1.000002", "1.000003", "9.000000"];
    assert_eq!(Vec::from_iter(times), expected);
}

#[test]
fn a_flood_keeps_its_start_and_its_end_and_says_what_it_lost() {
    let record = |n| format!("4,{n},{n},-;mlx5_core: error {n}\n");
    let lines = logged(&String::from_iter((0..5000).map(record)), "");
    assert_eq!(lines.len(), 2001);
    assert!(lines[0].ends_with("error 0\"") && lines[2000].ends_with("error 4999\""));
    assert!(
        lines[500].contains("leaves out 3000 lines"),
        "{}",
        lines[500]
    );
}

#[test]
fn redaction_leaves_no_name_that_a_message_starts_with() {
    let lines = logged("6,1,1,-;rdma_payroll[7]: segfault at 0\n", "--redact");
    assert!(
        lines.len() == 1 && !lines[0].contains("payroll"),
        "{lines:?}"
    );
}

#[test]
fn a_log_that_cannot_be_read_does_not_cost_the_snapshot() {
    let scratch = Scratch::new();
    scratch.mount(&present());
    let ran = scratch.run("snapshot b.snap --debugfs debug --kmsg none");
    assert!(ran.exits(0).err.contains("no kernel log: none:"));
    scratch.run("status --from b.snap").exits(0);
}
