// SPDX-License-Identifier: GPL-2.0

//! The folder of saved snapshots.

use serde_json::json;

use crate::support::{column, made_up, Scratch};

#[test]
fn a_storm_of_findings_keeps_the_folder_small_and_thins_out_only_its_own_middle() {
    let scratch = Scratch::new();
    scratch.mount(&made_up());
    scratch.write("saved/20200101T000000Z-0badcafe-finding.snap", "");
    scratch.write("saved/notes.snap", "");
    let list = || scratch.run("saved --save-dir saved --json").exits(0).json()["saved"].clone();
    let save = || scratch.run("save-evidence saved --debugfs debug").exits(0);
    save();
    let first = list()[1].clone();
    (0..20).for_each(|_| drop(save()));

    let all = list();
    assert_eq!(column(&all, "occasion"), json!(vec!["finding"; 16]));
    assert_eq!(
        (&all[0]["taken"], &all[1]),
        (&json!("2020-01-01T00:00:00Z"), &first)
    );
    assert!(scratch.path().join("saved/notes.snap").exists());
    let newest = all[15]["path"].as_str().unwrap();
    scratch.run(&format!("findings --from {newest}")).exits(1);
    assert!(scratch.run("saved --save-dir saved").out.contains(newest));
}

#[test]
fn a_folder_that_is_not_there_has_nothing() {
    let ran = Scratch::new().run("saved --save-dir saved").exits(0);
    assert_eq!(ran.out, "nothing has been saved in saved\n");
}
