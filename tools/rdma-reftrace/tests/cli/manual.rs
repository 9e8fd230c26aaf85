// SPDX-License-Identifier: GPL-2.0

//! Help, man pages and completions.

use std::process::Command;

use crate::support::{Ran, Scratch};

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
