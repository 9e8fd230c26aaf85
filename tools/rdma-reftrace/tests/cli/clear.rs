// SPDX-License-Identifier: GPL-2.0

//! `clear`.

use crate::support::{made_up, Ran, Scratch};

const PARAMETER: &str = "sys/module/rdma_reftrace/parameters/clear_findings";

fn clear(words: &str) -> (Ran, String) {
    let scratch = Scratch::new();
    scratch.mount(&made_up());
    scratch.write(PARAMETER, "");
    let ran = scratch.run(&format!("clear --debugfs debug --sysfs sys {words}"));
    (ran, scratch.read(PARAMETER))
}

#[test]
fn numbers_are_taken_as_people_type_them() {
    for (words, written) in [
        ("2", "2"),
        ("2 1", "1 2"),
        ("1,2,", "1 2"),
        ("2: #2", "2"),
        ("--all", "all"),
    ] {
        let (ran, parameter) = clear(words);
        assert_eq!(
            (ran.exits(0).out.as_str(), parameter.as_str()),
            ("", written)
        );
    }
}

#[test]
fn one_bad_number_removes_nothing() {
    for (words, cause) in [
        ("1 7", "no finding 7"),
        ("1 x", "number, or --all"),
        ("", "NUMBER"),
        ("1 --all", "--all"),
    ] {
        let (ran, parameter) = clear(words);
        assert!(
            ran.exits(2).err.contains(cause) && parameter.is_empty(),
            "{words}"
        );
    }
}
