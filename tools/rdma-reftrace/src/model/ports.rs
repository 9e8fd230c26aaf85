// SPDX-License-Identifier: GPL-2.0

//! The adapters' own counters.
//!
//! `source::sysfs` writes what it reads as the lines of a snapshot's `ports` file, and this module makes
//! sense of those, so a live reading and a snapshot go the same way.

use std::collections::HashMap;

use serde::Serialize;

use crate::format::line::{lines, Line};
use crate::format::text::decode;

/// One reading of all ports.
#[derive(Debug, Default)]
pub struct Sample {
    /// Seconds on a clock that starts with the boot.
    time: f64,
    pub ports: Vec<Port>,
}

#[derive(Debug, Serialize)]
pub struct Port {
    pub dev: String,
    /// None for the counters of a device as a whole.
    pub port: Option<u32>,
    pub state: Option<String>,
    pub rate: Option<String>,
    pub link_layer: Option<String>,
    /// The version of its device's firmware.
    pub firmware: Option<String>,
    pub counters: Vec<Counter>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Ok,
    /// It has stopped at its maximum, so the true value is higher.
    Saturated,
    /// It fell since the earlier reading.
    Reset,
    Unavailable,
}

#[derive(Clone, Debug, Serialize)]
pub struct Counter {
    /// `counters` or `hw_counters`.
    pub group: String,
    pub name: String,
    /// As in the file.
    pub raw: Option<u64>,
    /// In `unit`.
    pub value: Option<u128>,
    pub unit: Option<&'static str>,
    pub state: State,
    pub per_second: Option<f64>,
}

/// Bytes sent and received, then packets. Each has the ways in which adapters count it: the standard
/// one, efa's and bnxt_re's, mana's, and irdma's, which is a sum.
pub const TRAFFIC: [&[&[&str]]; 4] = [
    &[
        &["port_xmit_data"],
        &["tx_bytes"],
        &["ip4OutOctets", "ip6OutOctets"],
    ],
    &[
        &["port_rcv_data"],
        &["rx_bytes"],
        &["ip4InOctets", "ip6InOctets"],
    ],
    &[
        &["port_xmit_packets"],
        &["tx_pkts"],
        &["tx_packets"],
        &["ip4OutPkts", "ip6OutPkts"],
    ],
    &[
        &["port_rcv_packets"],
        &["rx_pkts"],
        &["rx_packets"],
        &["ip4InPkts", "ip6InPkts"],
    ],
];

/// The widths that the InfiniBand PortCounters attribute gives. These stop; they do not wrap.
fn narrow_bits(name: &str) -> Option<u32> {
    Some(match name {
        "local_link_integrity_errors" | "excessive_buffer_overrun_errors" => 4,
        "link_error_recovery"
        | "link_downed"
        | "port_xmit_constraint_errors"
        | "port_rcv_constraint_errors" => 8,
        "symbol_error"
        | "port_rcv_errors"
        | "port_rcv_remote_physical_errors"
        | "port_rcv_switch_relay_errors"
        | "port_xmit_discards"
        | "VL15_dropped" => 16,
        // All but the last may have 64 bits, and sysfs does not always tell. One that has is
        // most unlikely to be read at just this value.
        "port_xmit_data" | "port_rcv_data" | "port_xmit_packets" | "port_rcv_packets"
        | "port_xmit_wait" => 32,
        _ => return None,
    })
}

impl Counter {
    fn parse(line: &Line) -> Option<Self> {
        let (group, name) = (decode(line.get("group")?), decode(line.get("name")?));
        let standard = group == "counters";
        let raw: Option<u64> = line.number("value");
        let narrow_limit = narrow_bits(&name)
            .filter(|_| standard)
            .map(|bits| (1 << bits) - 1);
        let state = match raw {
            None => State::Unavailable,
            Some(u64::MAX) => State::Saturated,
            Some(_) if raw == narrow_limit => State::Saturated,
            Some(_) => State::Ok,
        };
        // Data counters count 4-byte words, however many lanes the link has.
        let is_data = standard && matches!(&*name, "port_xmit_data" | "port_rcv_data");
        Some(Counter {
            value: raw.map(|raw| u128::from(raw) * if is_data { 4 } else { 1 }),
            unit: (is_data || name.ends_with("_bytes") || name.ends_with("Octets"))
                .then_some("bytes"),
            group: group.into(),
            name: name.into(),
            raw,
            state,
            per_second: None,
        })
    }

    fn compare(&mut self, earlier: &Counter, seconds: f64) {
        let (State::Ok, Some(now), Some(then)) = (self.state, self.value, earlier.value) else {
            return;
        };
        match now.checked_sub(then) {
            None => self.state = State::Reset,
            Some(change) => self.per_second = (seconds > 0.0).then(|| change as f64 / seconds),
        }
    }

    /// Whether it is one of the standard counters of errors and discards.
    pub fn is_error(&self) -> bool {
        self.group == "counters" && narrow_bits(&self.name).is_some_and(|bits| bits < 32)
    }
}

impl Port {
    pub fn label(&self) -> String {
        match self.port {
            Some(port) => format!("{}/{port}", self.dev),
            None => self.dev.clone(),
        }
    }

    pub fn counter(&self, name: &str) -> Option<&Counter> {
        self.counters.iter().find(|counter| counter.name == name)
    }

    /// One of [`TRAFFIC`], by the first way in which this port has a value for it.
    pub fn traffic(&self, ways: &[&[&str]]) -> Option<Counter> {
        let add = |mut sum: Counter, part: Counter| {
            sum.per_second = sum.per_second.zip(part.per_second).map(|(a, b)| a + b);
            if sum.state == State::Ok {
                sum.state = part.state;
            }
            sum
        };
        let sum = |names: &&[&str]| {
            let parts = names.iter().filter_map(|name| self.counter(name));
            parts.cloned().reduce(add)
        };
        let sums = ways.iter().filter_map(sum);
        sums.min_by_key(|sum| sum.state == State::Unavailable)
    }
}

impl Sample {
    pub fn parse(text: &str) -> Self {
        let (mut sample, mut firmware) = (Sample::default(), HashMap::new());
        for line in lines(text) {
            let text = |key| line.get(key).map(|value| decode(value).into_owned());
            match (line.word(0), sample.ports.last_mut()) {
                ("clock", _) => sample.time = line.number("now").unwrap_or(0.0),
                ("adapter", _) => drop(firmware.insert(line.get("dev"), text("firmware"))),
                ("port", _) => sample.ports.push(Port {
                    dev: text("dev").unwrap_or_default(),
                    port: line.number("port"),
                    state: text("state"),
                    rate: text("rate"),
                    link_layer: text("link_layer"),
                    firmware: firmware.get(&line.get("dev")).cloned().flatten(),
                    counters: Vec::new(),
                }),
                ("counter", Some(port)) => port.counters.extend(Counter::parse(&line)),
                _ => {}
            }
        }
        sample
    }

    /// Works out rates and resets. Returns the seconds between the two readings.
    pub fn compare(&mut self, earlier: &Sample) -> f64 {
        let seconds = self.time - earlier.time;
        let mut old = HashMap::new();
        for port in &earlier.ports {
            let counters = port.counters.iter();
            old.extend(counters.map(|c| ((&*port.dev, port.port, &*c.group, &*c.name), c)));
        }
        for port in &mut self.ports {
            for counter in &mut port.counters {
                let key = (&*port.dev, port.port, &*counter.group, &*counter.name);
                if let Some(earlier) = old.get(&key).copied() {
                    counter.compare(earlier, seconds);
                }
            }
        }
        seconds
    }
}
