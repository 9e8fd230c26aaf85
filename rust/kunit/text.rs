// SPDX-License-Identifier: GPL-2.0

//! Symbols, masks, escapes and history.

use super::rig::Rig;
use crate::{
    engine::{
        text::Escaped,
        Category,
        Level,
        Mask,
        MaskError, //
    },
    os::{
        kernel::parse_symbol,
        platform::{
            Buffer,
            Os,
            Platform, //
        }, //
    }, //
};
use core::fmt::Display;
use kernel::prelude::*;

fn reads(value: impl Display, text: &str) -> bool {
    Buffer::format(&mut [0; 64], format_args!("{value}")).bytes() == text.as_bytes()
}

#[kunit_tests(rdma_reftrace_text)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_has_its_name_although_an_old_kernel_gives_it_a_negative_size() {
        let symbol = parse_symbol("uar_type+0x0/0xfffffffffffe37c0 [mlx5_ib]");
        assert!(symbol.is_some_and(|symbol| symbol.function == b"uar_type"));
    }

    #[test]
    fn a_mask_reads_back_in_one_spelling() {
        let old = Mask::of(&[Category::Pd, Category::Cq]);
        for (typed, shown) in [
            (" MR, pd\r\n", "pd,mr"),
            ("-pd +qp", "cq,qp"),
            ("0x5", "device,pd"),
            ("0", "none"),
        ] {
            assert!(old.parse(typed.as_bytes()).is_ok_and(|it| reads(it, shown)));
        }
        assert_eq!(old.parse(b"pd,qps"), Err(MaskError::UnknownName(b"qps")));
    }

    #[test]
    fn a_value_cannot_break_its_line() {
        assert!(reads(Escaped(b"kworker/0:1"), "kworker/0:1"));
        assert!(reads(Escaped(b"a b=\"\\\n"), r"a\x20b\x3d\x22\x5c\x0a"));
        assert!(reads(Escaped(b"\x1b\xff"), r"\x1b\xff"));
        assert!(reads(Escaped(b""), "-") && reads(Escaped(b"-"), r"\x2d"));
    }

    #[test]
    fn history_folds_runs_and_quotes_messages() -> Result {
        let rig = Rig::new()?;
        let (get, put) = (rig.at("get"), rig.at("put"));
        // Each CPU has its own ring.
        Os::alone(|| {
            rig.add(1, Category::Gid, &[])?;
            for _ in 0..50 {
                rig.get(1, get, 1, None);
                rig.put(1, put, 2, None);
            }
            rig.message(Category::Gid, Level::Warn, put, 1, b"a=\"b\" c\n");
            for before in 1..4 {
                rig.get(1, get, before, None);
            }
            Ok::<_, Error>(())
        })?;
        let lines = [
            "* gid create dev=dev0 id=1 serial=1 cpu=* task=kunit* pid=* seq=0 \
             at make+0x1/0x2 [ulp]",
            "* gid get+put dev=dev0 id=1 serial=1 before=1 put_site=put+0x1/0x2 repeat=50 until=* \
             cpu=* task=* pid=* seq=1 at get+0x1/0x2 [ulp]",
            "* gid message level=warn dev=dev0 id=1 serial=1 msg=\"a=\\x22b\\x22 c\\x0a\" \
             cpu=* task=* pid=* seq=101 at put+0x1/0x2 [ulp]",
            "* gid get dev=dev0 id=1 serial=1 before=1 repeat=3 until=* \
             cpu=* task=* pid=* seq=102 at get+0x1/0x2 [ulp]",
        ];
        assert!(rig.shows("history/gid", lines) && rig.shows("history/all", lines));
        assert!(rig.shows("history/pd", []));
        Ok(())
    }

    #[test]
    fn history_counts_what_it_overwrote() -> Result {
        let rig = Rig::new()?;
        let site = rig.at("say");
        Os::alone(|| {
            for _ in 0..100 {
                rig.message(Category::Qp, Level::Info, site, 0, b"");
            }
        });
        let kept = "* qp message level=info msg=\"\" cpu=* task=* pid=* seq=* at say+0x1/0x2 [ulp]";
        let mut lines = [kept; 64];
        lines[0] = "* qp lost events=37 cpu=*";
        assert!(rig.shows("history/qp", lines));
        Ok(())
    }
}
