// SPDX-License-Identifier: GPL-2.0

//! Puts any bytes through every parser. The fuzzer and the property tests both run this.

use rdma_reftrace::analysis::follow::Cursor;
use rdma_reftrace::analysis::growth::{Growth, Selection};
use rdma_reftrace::analysis::tree::Answer;
use rdma_reftrace::format::block::Finding;
use rdma_reftrace::format::line::lines;
use rdma_reftrace::format::site::Site;
use rdma_reftrace::format::snapshot::{Capture, Part};
use rdma_reftrace::format::text::{decode, escape, shown, shown_line};
use rdma_reftrace::model::ledger::Object;
use rdma_reftrace::model::name::Name;
use rdma_reftrace::model::ports::Sample;

struct Everything;

impl Selection for Everything {
    fn object(&self, _: &Object) -> bool {
        true
    }

    fn finding(&self, _: &Finding) -> bool {
        true
    }
}

pub fn exercise(bytes: &[u8]) {
    if let Ok(capture) = Capture::read(bytes, &Part::ALL) {
        let mut again = Vec::new();
        capture.write(&mut again).unwrap();
        assert_eq!(Capture::read(&again[..], &Part::ALL).unwrap(), capture);
    }

    // The same text as every file at once, so that a mutation need not keep the framing right.
    let text = String::from_utf8_lossy(bytes);
    let capture = Capture(Part::ALL.map(|part| (part, text.to_string())).into());
    for line in lines(&text) {
        assert_eq!(decode(&escape(line.head)), line.head);
        assert!(!(shown(line.head) + shown_line(line.head)).contains(char::is_control));
        Site::parse(line.site.unwrap_or(line.head)).to_string();
    }
    let names = ["rxe0", text.lines().last().unwrap_or("")].map(|name| name.parse::<Name>().ok());
    for name in names.iter().chain([&None]) {
        Answer::new(&capture, name.as_ref(), bytes.len() % 2 == 0);
    }
    assert!(!Growth::net(&capture, &capture, &Everything).has_grown());
    Growth::survivors(&Capture::default(), &capture, &Everything);

    let mut cursor = Cursor::default();
    cursor.advance(&text);
    cursor.advance(&text);

    let half = String::from_utf8_lossy(&bytes[bytes.len() / 2..]);
    let mut sample = Sample::parse(&text);
    sample.compare(&Sample::parse(&half));
    let mut counters = sample.ports.iter().flat_map(|port| &port.counters);
    assert!(counters.all(|counter| counter.per_second.is_none_or(|rate| rate >= 0.0)));
}
