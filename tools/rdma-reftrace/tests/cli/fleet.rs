// SPDX-License-Identifier: GPL-2.0

//! The metrics, against Prometheus's own programs.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};

use rdma_reftrace::format::snapshot::Part;

use crate::support::{append, ask, edit, made_up, present, wait_for, Ran, Scratch, MADE_UP};

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Starts node_exporter on a free loopback port, and returns its page.
fn scrape(scratch: &Scratch) -> String {
    let mut command = Command::new("prometheus-node-exporter");
    command.args([
        "--web.listen-address=127.0.0.1:0",
        "--collector.disable-defaults",
    ]);
    command.args(["--collector.textfile", "--collector.textfile.directory=."]);
    let log = File::create(scratch.path().join("log")).unwrap();
    let _server = Server(
        command
            .current_dir(scratch.path())
            .stderr(log)
            .spawn()
            .unwrap(),
    );
    let address = || {
        let log = scratch.read("log");
        Some(
            log.split_once("\"Listening on\" address=")?
                .1
                .split_once('\n')?
                .0
                .to_owned(),
        )
    };
    wait_for(|| address().is_some());
    let mut stream = TcpStream::connect(address().unwrap()).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let mut page = String::new();
    stream.read_to_string(&mut page).unwrap();
    page
}

#[test]
fn an_unconfirmed_hook_is_in_the_metrics_and_in_status() {
    let scratch = Scratch::new();
    let unconfirmed = MADE_UP.replace("state=missing", "state=unconfirmed");
    scratch.write("b.snap", unconfirmed);
    for (file, count) in [("a.snap", 0), ("b.snap", 1)] {
        let out = scratch.run(&format!("metrics --from {file}")).exits(0).out;
        let line = format!("\nrdma_reftrace_hooks{{state=\"unconfirmed\"}} {count}\n");
        assert!(out.contains(&line), "{out}");
    }
    let out = scratch.run("status --from b.snap").out;
    assert!(out.contains("cma_id_put"), "{out}");
}

#[test]
fn node_exporter_serves_the_metrics_and_promtool_accepts_them() {
    let scratch = Scratch::new();
    scratch
        .run("metrics --from a.snap --output rdma_reftrace.prom")
        .exits(0);
    let file = File::open(scratch.path().join("rdma_reftrace.prom")).unwrap();
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777,
        0o644
    );
    Ran::of(
        Command::new("promtool")
            .args(["check", "metrics"])
            .stdin(file),
    )
    .exits(0);

    let page = scrape(&scratch);
    for sample in [
        "node_textfile_scrape_error 0",
        r#"rdma_reftrace_objects{category="qp",device="rxe0",owner="my_ulp"} 4"#,
        r#"rdma_reftrace_findings_total{type="over-put"} 3"#,
        r#"rdma_reftrace_objects{category="other",device="",owner=""} 9"#,
        r#"rdma_reftrace_findings_total{type="leak"} 0"#,
        r#"rdma_reftrace_drops_total{reason="object_pool"} 0"#,
        r#"rdma_reftrace_driver_total{group="my_ulp",name="retries"} 12"#,
        r#"rdma_reftrace_send_bytes_total{device="r\"x\\\n",opcode="send",owner="my_ulp"} 1.048576e+06"#,
    ] {
        assert!(
            page.lines().any(|line| line == sample),
            "{sample} in {page}"
        );
    }
}

#[test]
fn a_dash_is_standard_output() {
    assert_eq!(ask("metrics --output -"), ask("metrics").exits(0));
}

#[test]
fn a_finding_that_was_forgotten_still_counts() {
    let scratch = Scratch::new();
    scratch.write("b.snap", MADE_UP.replace("total=2", "total=5"));
    let out = scratch.run("metrics --from b.snap").out;
    assert!(out.contains("findings_total{type=\"busy\"} 4\n"), "{out}");
}

#[test]
fn labels_are_bounded_and_totals_kept() {
    let (scratch, mut capture) = (Scratch::new(), made_up());
    capture.0.remove(&Part::Counters);
    for n in 0..10_000 {
        let line = format!(
            "stack dev=d{} owner=m{} name=qp_live value=1",
            n / 100,
            n % 100
        );
        append(&mut capture, Part::Counters, &line);
    }
    scratch.save("b.snap", &capture);
    let out = scratch.run("metrics --from b.snap").exits(0).out;
    let series = out
        .lines()
        .filter(|line| line.starts_with("rdma_reftrace_objects{"));
    let values: Vec<u64> = series
        .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
        .collect();
    assert_eq!((values.len(), values.iter().sum()), (1001, 10_000u64));
    assert!(!out.contains("m64"));
}

#[test]
fn devices_that_are_there_keep_their_labels() {
    for (mut capture, dead, live) in [(made_up(), 70, 3), (present(), 0, 300)] {
        for n in 0..dead + live {
            for owner in 0..5 {
                let value = u8::from(n >= dead);
                let line = format!("stack dev=d{n} owner=m{owner} name=qp_live value={value}");
                append(&mut capture, Part::Counters, &line);
            }
        }
        let scratch = Scratch::new();
        scratch.save("b.snap", &capture);
        let out = scratch.run("metrics --from b.snap").exits(0).out;
        assert!((dead..dead + live).all(|n| out.contains(&format!("device=\"d{n}\""))));
    }
}

#[test]
fn findings_are_counted_by_the_module_whatever_it_has_kept() {
    let (scratch, mut capture) = (Scratch::new(), present());
    edit(&mut capture, Part::Status, "overdue=0", "overdue=130");
    append(
        &mut capture,
        Part::Status,
        "type name=leak total=9 open=2 unknown=1",
    );
    scratch.save("b.snap", &capture);
    let out = scratch.run("metrics --from b.snap").exits(0).out;
    for sample in [
        "stuck_teardowns 130\n",
        "findings_total{type=\"leak\"} 9\n",
        "findings_open{type=\"leak\"} 2\n",
        "findings_unknown{type=\"leak\"} 1\n",
    ] {
        assert!(out.contains(sample), "{sample} in {out}");
    }
}

#[test]
fn a_name_cannot_steer_a_terminal() {
    let scratch = Scratch::with(
        Part::Counters,
        r"stack dev=a\x1b[2J\x0d owner=m name=qp_live value=1",
    );
    let out = scratch.run("metrics --from a.snap").exits(0).out;
    assert!(
        out.contains(r#"device="a\\x1b[2J\\x0d""#) && !out.contains(['\x1b', '\r']),
        "{out}"
    );
}
