// SPDX-License-Identifier: GPL-2.0

//! Gathers samples, and keeps the number of series within bounds whatever tenants name their programs.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};
use serde_json::{json, Value};

use crate::format::text::{decode, printable};

/// A label takes at most this many values, and then `other`.
const MAX_VALUES: usize = 64;
/// A metric has at most this many series, and then one in which every label is `other`.
const MAX_SERIES: usize = 1000;
/// Neither limit takes its label from a device that is there now.
pub const DEVICE: &str = "device";
/// Nor do they take this label, by which an alert pages. It has three values.
pub const SEVERITY: &str = "severity";
/// Nor the type of a finding, which only the module chooses.
pub const TYPE: &str = "type";
pub const OTHER: &str = "other";

/// A metric whose name ends in `_total` is a counter, and any other is a gauge.
#[derive(Default)]
struct Metric {
    help: &'static str,
    labels: Vec<&'static str>,
    seen: Vec<BTreeSet<String>>,
    series: BTreeMap<Vec<String>, f64>,
}

pub struct Metrics {
    all: BTreeMap<String, Metric>,
    /// The module lists only the devices that are there, so the host bounds their number.
    devices_are_live: bool,
}

/// The encoder escapes a line feed, and leaves the other control characters as they are.
fn label_value(value: Option<&str>) -> String {
    let text = decode(value.unwrap_or(""));
    text.split('\n')
        .map(printable)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Each label's name, and its value as the module escapes it.
type Labels<'a> = [(&'static str, Option<&'a str>)];

impl Metrics {
    pub fn new(devices_are_live: bool) -> Self {
        Metrics {
            all: BTreeMap::new(),
            devices_are_live,
        }
    }

    /// Samples that have the same labels are added up.
    pub fn add(&mut self, name: &str, help: &'static str, labels: &Labels, value: f64) {
        let is_bounded = |label: &str| match label {
            DEVICE => !self.devices_are_live,
            SEVERITY | TYPE => false,
            _ => true,
        };
        let metric = self
            .all
            .entry(format!("rdma_reftrace_{name}"))
            .or_insert_with(|| Metric {
                help,
                labels: labels.iter().map(|label| label.0).collect(),
                seen: vec![BTreeSet::new(); labels.len()],
                ..Metric::default()
            });
        let bounded = labels
            .iter()
            .zip(&mut metric.seen)
            .map(|((label, value), seen)| {
                let value = label_value(*value);
                if seen.len() < MAX_VALUES {
                    seen.insert(value.clone());
                }
                Some(value)
                    .filter(|value| seen.contains(value) || !is_bounded(label))
                    .unwrap_or(OTHER.into())
            });
        let mut values: Vec<String> = bounded.collect();
        if metric.series.len() >= MAX_SERIES && !metric.series.contains_key(&values) {
            let values = values.iter_mut().zip(labels);
            for (value, _) in values.filter(|(_, label)| is_bounded(label.0)) {
                *value = OTHER.into();
            }
        }
        *metric.series.entry(values).or_default() += value;
    }

    pub fn samples(&self) -> impl Iterator<Item = Value> + '_ {
        self.all.iter().flat_map(|(name, metric)| {
            metric.series.iter().map(move |(values, value)| {
                let labels: BTreeMap<_, _> = metric.labels.iter().zip(values).collect();
                json!({"name": name, "labels": labels, "value": value})
            })
        })
    }

    pub fn text(&self) -> Result<String> {
        let registry = Registry::new();
        for (name, metric) in &self.all {
            let options = Opts::new(name, metric.help);
            if name.ends_with("_total") {
                let counter = CounterVec::new(options, &metric.labels)?;
                for (values, &value) in &metric.series {
                    counter.get_metric_with_label_values(values)?.inc_by(value);
                }
                registry.register(Box::new(counter))?;
            } else {
                let gauge = GaugeVec::new(options, &metric.labels)?;
                for (values, &value) in &metric.series {
                    gauge.get_metric_with_label_values(values)?.set(value);
                }
                registry.register(Box::new(gauge))?;
            }
        }
        Ok(TextEncoder::new().encode_to_string(&registry.gather())?)
    }
}
