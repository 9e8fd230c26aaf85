// SPDX-License-Identifier: GPL-2.0

//! Port counters, with the inputs that have tripped other tools.

use serde_json::{json, Value};

use crate::support::{made_up, Scratch};

const PORT: &str = "sys/class/infiniband/hca0/ports/1";

fn tree(files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new();
    fill(&scratch, files);
    scratch
}

fn fill(scratch: &Scratch, files: &[(&str, &str)]) {
    for (name, text) in files {
        scratch.write(&format!("{PORT}/{name}"), format!("{text}\n"));
    }
}

fn counter(report: &Value, name: &str) -> Value {
    let counters = report["ports"][0]["counters"].as_array().unwrap();
    let counter = counters
        .iter()
        .find(|counter| counter["name"] == name)
        .unwrap();
    json!([counter["value"], counter["state"], counter["per_second"]])
}

/// The report for a counter that went from `then` to `now`, as JSON and as a row of text.
fn between(name: &str, then: &str, now: &str) -> (Value, String) {
    let file = format!("counters/{name}");
    let scratch = tree(&[(&file, then)]);
    scratch.mount(&made_up());
    scratch
        .run("snapshot then.snap --debugfs debug --sysfs sys")
        .exits(0);
    fill(&scratch, &[(&file, now)]);
    let report = scratch
        .run("ports --sysfs sys --since then.snap --json")
        .exits(0)
        .json();
    let text = scratch
        .run("ports --sysfs sys --since then.snap")
        .exits(0)
        .out;
    (
        report,
        text.lines()
            .find(|line| line.contains(name))
            .unwrap()
            .into(),
    )
}

#[test]
fn data_counts_four_bytes_on_a_link_of_any_width() {
    for rate in [
        "2.5 Gb/sec (1X SDR)",
        "100 Gb/sec (4X EDR)",
        "120 Gb/sec (12X QDR)",
    ] {
        let scratch = tree(&[("counters/port_xmit_data", "1119165"), ("rate", rate)]);
        let report = scratch.run("ports --sysfs sys --json").json();
        assert_eq!(
            counter(&report, "port_xmit_data"),
            json!([4476660, "ok", null])
        );
        assert_eq!(report["ports"][0]["rate"], rate);
        assert!(scratch
            .run("ports --sysfs sys")
            .out
            .contains(" 4476660  bytes"));
    }
}

#[test]
fn a_rate_is_the_change_over_the_time_between() {
    let (report, _) = between("port_rcv_data", "4294967000", "4294968000");
    let rate = counter(&report, "port_rcv_data")[2].as_f64().unwrap();
    assert!((rate * report["seconds"].as_f64().unwrap() - 4000.0).abs() < 0.01);
}

#[test]
fn a_counter_at_its_maximum_is_saturated_and_has_no_rate() {
    for (name, limit) in [
        ("port_xmit_data", "4294967295"),
        ("link_downed", "255"),
        ("symbol_error", "65535"),
        ("local_link_integrity_errors", "15"),
    ] {
        for then in [limit, "1"] {
            let (report, row) = between(name, then, limit);
            let counter = counter(&report, name);
            assert_eq!(
                (&counter[1], &counter[2]),
                (&json!("saturated"), &Value::Null)
            );
            assert!(row.ends_with("saturated"), "{row}");
        }
    }
    assert_eq!(
        counter(&between("symbol_error", "255", "255").0, "symbol_error"),
        json!([255, "ok", 0.0])
    );
}

#[test]
fn a_counter_that_falls_was_reset() {
    for then in ["5000", "4294967295"] {
        let (report, row) = between("port_xmit_packets", then, "10");
        assert_eq!(
            counter(&report, "port_xmit_packets"),
            json!([10, "reset", null])
        );
        assert!(row.ends_with("reset"), "{row}");
    }
}

#[test]
fn one_bad_file_spoils_nothing_else() {
    let scratch = tree(&[
        ("counters/port_xmit_data", "N/A (no PMA)"),
        ("counters/port_rcv_data/reading-a-directory-fails", ""),
        ("counters/port_rcv_packets", " 7\r"),
    ]);
    let report = scratch
        .run("ports --sysfs sys --interval 10ms --json")
        .exits(0)
        .json();
    for name in ["port_xmit_data", "port_rcv_data", "port_xmit_packets"] {
        assert_eq!(counter(&report, name), json!([null, "unavailable", null]));
    }
    assert_eq!(counter(&report, "port_rcv_packets"), json!([7, "ok", 0.0]));
}

#[test]
fn a_port_shows_what_it_has() {
    let scratch = tree(&[
        ("hw_counters/sent_bytes", "255"),
        ("hw_counters/lifespan", "10"),
    ]);
    scratch.write("sys/class/infiniband/hca1/ports/1/state", "1: DOWN\n");
    scratch.write("sys/class/infiniband/hca1/hw_counters/ip4InDiscards", "3\n");
    for root in [".", "sys", "sys/class", "sys/class/infiniband/"] {
        let out = scratch.run(&format!("ports --sysfs {root}")).exits(0).out;
        let expected = "hca0/1 COUNTER VALUE RATE hw_counters/sent_bytes 255 bytes \
            hca1/1 DOWN no counters hca1 COUNTER VALUE RATE hw_counters/ip4InDiscards 3";
        assert_eq!(
            out.split_whitespace().collect::<Vec<_>>().join(" "),
            expected
        );
    }
    assert!(!scratch
        .run("ports --sysfs sys -d HCA1/1")
        .exits(0)
        .out
        .contains("hca0"));
    scratch
        .run("ports --sysfs sys -d hca2")
        .fails_with(&["no port hca2"]);
    scratch
        .run("ports --sysfs absent")
        .fails_with(&["no RDMA device under absent"]);
}

#[test]
fn wide_counters_are_preferred_and_never_overflow() {
    let scratch = tree(&[
        ("counters/port_xmit_data", "4294967295"),
        ("counters_ext/port_xmit_data_64", "18446744073709551614"),
    ]);
    assert!(scratch
        .run("ports --sysfs sys")
        .out
        .contains(" 73786976294838206456  bytes\n"));
}

#[test]
fn a_read_that_hangs_does_not_cost_the_snapshot() {
    let scratch = tree(&[("counters/link_downed", "0")]);
    let state = scratch.path().join(PORT).join("state");
    rustix::fs::mknodat(
        rustix::fs::CWD,
        &state,
        rustix::fs::FileType::Fifo,
        0o600.into(),
        0,
    )
    .unwrap();
    scratch.write(&format!("{PORT}/../../fw_ver"), "22.39.1002\n");
    scratch.mount(&made_up());
    let ran = scratch
        .run("snapshot b.snap --debugfs debug --sysfs sys")
        .exits(0);
    assert!(ran.err.contains("gave no answer"));
    assert!(scratch.read("b.snap").contains(" firmware=22.39.1002\n"));
    scratch.run("why rxe0 --from b.snap").exits(0);
    scratch
        .run("ports --from b.snap")
        .fails_with(&["no port counters"]);
}

#[test]
fn a_port_has_its_devices_firmware_version() {
    let scratch = tree(&[("../../fw_ver", "22.39.1002 beta\r\n")]);
    scratch.mount(&made_up());
    scratch
        .run("snapshot b.snap --debugfs debug --sysfs sys")
        .exits(0);
    let out = scratch.run("ports --from b.snap").exits(0).out;
    assert!(out.contains("  firmware 22.39.1002 beta\n"), "{out}");
}
