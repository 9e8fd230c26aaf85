// SPDX-License-Identifier: GPL-2.0

//! The printed text of each type of finding and each cause, from real snapshots.

use std::collections::BTreeSet;

use rdma_reftrace::format::line::lines_of;
use rdma_reftrace::format::snapshot::Part;

use crate::support::{ask_of, assert_fits, assert_says, column, real, real_names};

/// Makes a test for each snapshot, with what `findings` has to say of it, in order.
macro_rules! says {
    ($($name:ident: $parts:expr,)+) => {$(
        #[test]
        fn $name() {
            let capture = real(&stringify!($name).replace('_', "-"));
            assert_says(&ask_of(&capture, "findings").exits(1).out, &$parts);
        }
    )+};
}

says! {
    busy: [
        "Finding 1 (busy, open): leaky[#] could not destroy CQ # on mlx5_1, because QP # still uses it.",
        "uid 1000, Slurm job 4411. The destroy was refused at",
        "QP # was made",
        "earlier by leaky[#] at make_qp verbs.h:# forget_qp leaky.c:# main leaky.c:# How sure:",
        "certain. A QP holds its CQ. What to do: destroy the QP before its CQ.",
    ],
    busy_resolved: [
        "Finding 1 (busy, resolved): leaky[#] could not destroy PD # on rxe0, because MR # still used it.",
        "and 2 more times since",
        "MR # (pins 4 KiB) was made",
        "by leaky[#] (since exited) at ib_uverbs_reg_mr+",
        "[ib_uverbs] How sure: certain. An MR holds its PD.",
    ],
    busy_in_kernel: [
        "CQ # on fake0 could not be destroyed, because QP #, made by make_qp() in faulty_ulp, still used it.",
        "The destroy was refused, in task bash[#], at busy_cq+",
        "make_qp+",
        "[faulty_ulp] <- blamed busy_cq+",
    ],
    busy_in_firmware: [
        "mlx5_user[#] could not destroy PD # on mlx5_1; the cause is not known.",
        "PD # (its destroy failed with EINVAL) was made",
        "Warning: the adapter's driver refused the destroy, with the errno above;",
        "How sure: nobody is blamed.",
    ],
    freed_in_use: [
        "(freed-in-use, open): PD # on fake0 was freed while in use: MR #, made by make_mr() in faulty_ulp, still uses it.",
        "It was freed, in task bash[#], at free_pd_in_use+",
        "MR # was made",
        "PD # was made",
        "Either the MR was kept too long, or free_pd_in_use() freed the PD too early.",
    ],
    leak_at_destroy: [
        r"(leak, open): driver object a b=%s\x0afinding 9: \xff was destroyed with references still out:",
        "odd_names() in driver_faults still holds a reference.",
        "It was destroyed, in task bash[#], at odd_names faults/talk.c:# [driver_faults]",
        r"The blamed path had 1 reference out (tag \x1b[2J",
        "How sure: certain. No other get can be the one without a put.",
    ],
    leak_at_removal: [
        "(leak, open): GID entry 1 (1/::ffff:10.0.#.1) on rxe# outlived its device:",
        "request_start() in faulty_ulp still holds a reference.",
        "The device was removed by task",
        "What to do: find the path after request_start() that skips the put",
    ],
    leak_at_unload: [
        "Finding 1 (leak, open): MR # on rxe# was not released when faulty_ulp unloaded;",
        "it was made by make_mr() in faulty_ulp.",
        "The module was unloaded by task rmmod[#].",
        "Warning: do not run `rdma resource show` until this device is removed",
        "What to do: make sure that every path destroys the MR that make_mr() made.",
        "Finding 2 (leak, open): PD # on rxe# was not released when faulty_ulp unloaded: MR #, made by",
        "What to do: destroy the MR first;",
    ],
    leak_through_helpers: [
        "keep_on_error() in faulty_ulp probably still holds a reference.",
        "The blamed path had 1 reference out (of 40 gets, for",
        "take_1+",
        "[faulty_ulp] keep_on_error+",
        "[faulty_ulp] <- blamed",
        "likely.",
        "What to do: find the path after keep_on_error() that skips the put",
    ],
    leak_by_provider: [
        "was freed while in use, because the adapter's driver, mlx5_ib_dereg_mr() in mlx5_ib, failed to destroy MR #.",
        "MR # (its destroy failed with EIO) was made",
        "MR # on mlx5_1 outlived its device, because the adapter's driver, mlx5_ib_dereg_mr() in mlx5_ib, failed to destroy it.",
        "What to do: look for errors of the adapter or its firmware",
    ],
    over_put: [
        "(over-put, resolved): driver object domain was put once too often;",
        "the call came from qp_cleanup_by_tag() in driver_faults.",
        "The last put (tag qp) was made, in task bash[#], at qp_cleanup_by_tag faults/cases.c:# [driver_faults] <- blamed",
        "Its last event at each site, newest first: put (count was 1, tag qp)",
        "put (count was 2, tag qp)",
        "at qp_init_by_tag faults/cases.c:#",
        "What to do: pair each put above with its get",
    ],
    use_after_destroy: [
        "(use-after-destroy, resolved): driver object receiving was used after its destroy;",
        "the call came from post_receives() in driver_faults.",
        "It was used, in task bash[#], at post_receives faults/cases.c:#",
        "destroy",
        "earlier at late_receive faults/cases.c:#",
        "What to do: stop this code before the destroy",
    ],
    miscount: [
        "(miscount, resolved): the count of PD # on fake0 did not match the gets and puts that were recorded;",
        "it was made by make_pd() in faulty_ulp.",
        "The mismatch was found, in task bash[#], at miscount_pd+",
        "was 2, which is 2 more than the recording explains.",
        "How sure: the mismatch is certain, but not its cause.",
    ],
    stuck_on_holders: [
        "(stuck, open): rdma[#] is stuck tearing down device rxe#, because link_configure() in faulty_ulp",
        "The wait began # s before the snapshot.",
        "Task rdma[#] waits in disable_device() at",
        "The blamed path had 1 get with no put seen",
        "Also recorded, but not blamed: 1 get that a put accounts for, at nldev_dellink+",
        "What holds it now: rdma-reftrace why rxe# --from a.snap",
    ],
    stuck_netdev: [
        "ip[#] is stuck tearing down netdev d#; read_port_mtu() in faulty_ulp possibly still holds a reference.",
        "[rdma_rxe], on each of # paths",
        "The count of netdev d# was 1. How sure: a guess.",
    ],
    stuck_in_provider: [
        "bash[#] is stuck on QP # on fake0, because the adapter's driver, fake_destroy_qp() in fake_hca, has not returned.",
        "Task bash[#] waits in ib_destroy_qp_user() for fake_destroy_qp() at",
        "What to do: look for errors of the adapter or its firmware",
    ],
    stuck_behind_provider: [
        "tee[#] is stuck on device mlx5_1, because the adapter's driver, devx_obj_cleanup() in mlx5_ib,",
        "It is held up by task mlx5_user[#], which is in devx_obj_cleanup() of the adapter's driver.",
    ],
    stuck_in_client: [
        "rmmod[#] is stuck detaching a client from device rxe#, because client_remove() in faulty_ulp has not returned.",
        "Also recorded, but not blamed: PD # was made",
        "What to do: see what client_remove() waits for",
    ],
    stuck_on_events: [
        "unacked[#] is stuck tearing down CQ # on rxe0, because the program has acknowledged 1 of 3 completion events.",
        "Task closer[#] waits in ibv_destroy_cq() at",
        "acknowledge_on_wrong_cq unacked.c:#",
        "with ibv_ack_cq_events() before destroying it.",
    ],
    stuck_before_loading: [
        "rdma[#] is stuck tearing down device rxe#; the cause is not known.",
        "The wait began before the recording did.",
        "Also recorded, but not blamed: QP # belongs to faulty_ulp and is older than the recording",
        "Warning: this teardown began before rdma_reftrace was recording",
        "How sure: nobody is blamed.",
        "A holder or its name may have been missed.",
    ],
    growth: [
        "(growth, open): references to GID entry 1 (1/::ffff:10.0.#.1) on rxe# keep piling up (at least #):",
        "keep_on_error() in faulty_ulp",
        "They rose by # an hour.",
        "How sure: likely.",
    ],
    growth_in_program: [
        "(growth, open): MRs on rxe0 keep piling up (at least #); they were made by services[#].",
        "make_mr verbs.h:# drip services.c:#",
    ],
}

/// A new type is in `status` once the snapshots are captured again, and then needs one of its own.
#[test]
fn every_type_of_the_module_has_a_snapshot() {
    let mut seen = BTreeSet::new();
    for name in real_names() {
        let findings = ask_of(&real(&name), "findings --json").json();
        let types = column(&findings["findings"], "type");
        seen.extend(
            types
                .as_array()
                .unwrap()
                .iter()
                .map(|kind| kind.as_str().unwrap().to_owned()),
        );
    }
    let healthy = real("healthy");
    let types = lines_of(healthy.text(Part::Status), "type");
    assert_eq!(
        seen,
        types
            .map(|line| line.get("name").unwrap().to_owned())
            .collect()
    );
}

#[test]
fn prose_fits_and_leaves_out_the_noise_and_raw_has_every_line() {
    for name in real_names() {
        let capture = real(&name);
        let text = ask_of(&capture, "findings").out;
        assert_fits(&text);
        for noise in [
            "do_syscall",
            "_sys_",
            "libc.so",
            "_start+",
            "serial",
            "errno=",
        ] {
            let has_noise = text.replace("request_start+", "").contains(noise);
            assert!(!has_noise, "{noise} in {name}:\n{text}");
        }
        assert_fits(&ask_of(&capture, "findings --verbose").out);
        let raw = ask_of(&capture, "findings --raw").out;
        let count = |text: &str| text.lines().filter(|line| !line.is_empty()).count();
        assert_eq!(count(&raw), count(capture.text(Part::Findings)), "{name}");
    }
}

#[test]
fn verbose_has_what_is_left_out() {
    let text = ask_of(&real("busy"), "findings --verbose").exits(1).out;
    let parts = [
        "QP # (serial #)",
        "do_syscall_64+",
        "/libc.so.6 ",
        "programs/leaky.c:#",
        "CQ # (serial #)",
    ];
    assert_says(&text, &parts);
    let is_build_id = |word: &str| word.strip_suffix(']').is_some_and(|id| id.len() == 40);
    assert!(text.split_whitespace().any(is_build_id), "{text}");
}
