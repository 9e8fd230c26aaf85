// SPDX-License-Identifier: GPL-2.0

//! Help, man pages and completions.

use std::process::Command;

use rdma_reftrace::format::line::lines_of;
use rdma_reftrace::format::snapshot::Part;

use crate::support::{assert_says, real, Ran, Scratch};

const COMMANDS: &str =
    "check status objects why graph history findings clear counters ports top snapshot diff run metrics";

#[test]
fn every_command_has_examples_and_a_man_page_without_warnings() {
    let scratch = Scratch::new();
    scratch.run("man pages").exits(0);
    assert!(!scratch
        .read("pages/rdma-reftrace.8")
        .contains("read\\-ports"));
    for command in COMMANDS.split(' ') {
        let example = format!("  rdma-reftrace {command}");
        assert!(scratch
            .run(&format!("{command} --help"))
            .exits(0)
            .out
            .contains(&example));
        let page = scratch
            .path()
            .join(format!("pages/rdma-reftrace-{command}.8"));
        let shown = Ran::of(
            Command::new("groff")
                .args(["-man", "-Tascii", "-ww"])
                .arg(page),
        );
        assert_eq!(shown.err, "");
        assert!(shown.out.contains(&example), "{}", shown.out);
    }
}

#[test]
fn the_page_on_reading_a_finding_has_the_manuals_text_and_every_type() {
    let scratch = Scratch::new();
    scratch.write(
        "findings.rst",
        include_str!("../../../../Documentation/findings.rst"),
    );
    scratch.run("man --reports findings.rst pages").exits(0);
    let page = scratch.path().join("pages/rdma-reftrace-reports.7");
    let options = ["-man", "-Tascii", "-ww", "-P-cbou", "-rHY=0"];
    let shown = Ran::of(Command::new("groff").args(options).arg(page));
    assert_eq!(shown.err, "");
    let parts = [
        "AN EXAMPLE",
        "rdma-reftrace findings --from host.snap Finding 1 (busy, open): leaky[#]",
        "THE TYPES OF FINDING busy A destroy was refused, usually with EBUSY,",
    ];
    assert_says(&shown.out, &parts);
    for markup in ["``", "::", "===", "SPDX", "example: host"] {
        assert!(!shown.out.contains(markup), "{markup} in {}", shown.out);
    }
    let healthy = real("healthy");
    for line in lines_of(healthy.text(Part::Status), "type") {
        let name = line.get("name").unwrap();
        let is_term = |line: &str| {
            line.split_whitespace().next() == Some(name) && !line.starts_with("        ")
        };
        assert!(
            shown.out.lines().any(is_term),
            "the page does not explain {name}"
        );
    }
}

#[test]
fn bash_completes_commands_and_options() {
    let scratch = Scratch::new();
    scratch.write("script", scratch.run("completions bash").exits(0).out);
    let script = r#". ./script; function=$(complete -p rdma-reftrace | grep -o '_rdma[^ ]*')
        COMP_WORDS=(rdma-reftrace objects --old) COMP_CWORD=2
        $function rdma-reftrace --old objects; echo "${COMPREPLY[@]}""#;
    let ran = Ran::of(
        Command::new("bash")
            .args(["-c", script])
            .current_dir(scratch.path()),
    );
    assert_eq!(ran.out, "--older-than\n", "{ran:?}");
}
