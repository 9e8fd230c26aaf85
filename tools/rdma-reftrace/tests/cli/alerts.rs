// SPDX-License-Identifier: GPL-2.0

//! The alert rules and the dashboard, run by promtool on the metrics that the program prints.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::process::Command;

use rdma_reftrace::format::snapshot::{Capture, Part};
use serde_json::{json, Value};

use crate::support::{append, edit, present, Ran, Scratch};

const RULES: &str = include_str!("../../fleet/alerts.yml");
const DASHBOARD: &str = include_str!("../../fleet/dashboard.json");

fn host_with(findings: &[&str]) -> Capture {
    let mut capture = present();
    capture.0.remove(&Part::Findings);
    for (finding, number) in findings.iter().zip(1..) {
        let line = format!("finding {number}: {finding}");
        append(&mut capture, Part::Findings, &line);
    }
    capture
}

/// A host that has something for every alert and every panel.
fn troubled_host() -> Capture {
    let mut capture = host_with(&[
        "stuck device dev=rxe0 blame=ulp time=90.0 status=open",
        "leak pd dev=rxe0 blame=ulp time=90.0 status=open",
        "growth gid dev=rxe0 blame=ulp blame_function=probe time=9.0 per_hour=2.500 status=open",
    ]);
    edit(&mut capture, Part::Status, "pd state=on", "pd state=off");
    append(&mut capture, Part::Status, "type name=leak total=1 open=1");
    for task in 0..2 {
        let process = format!("process owner=app pid=7{task} cgroup=/job_7/task_{task} value=4096");
        append(&mut capture, Part::Counters, &process);
    }
    capture
}

fn metrics(capture: &Capture, options: &str) -> Ran {
    let scratch = Scratch::new();
    scratch.save("a.snap", capture);
    scratch
        .run(&format!("metrics --from a.snap {options}"))
        .exits(0)
}

/// Has promtool scrape `capture` for 20 minutes, and then checks that each query gives its number.
#[track_caller]
fn expect(capture: &Capture, queries: &[(String, u32)]) {
    let text = metrics(capture, "").out;
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    let series = samples.map(|sample| {
        let (series, value) = sample.rsplit_once(' ').unwrap();
        let (name, labels) = series.split_once('{').unwrap_or((series, "}"));
        let step = u8::from(name.ends_with("_total"));
        json!({"series": format!("{name}{{instance=\"a\",{labels}"), "values": format!("{value}+{step}x20")})
    });
    let check = |(query, value): &(String, u32)| json!({"expr": query, "eval_time": "20m", "exp_samples": [{"labels": "{}", "value": value}]});
    let test = json!({
        "interval": "1m",
        "input_series": Value::from_iter(series),
        "promql_expr_test": Value::from_iter(queries.iter().map(check)),
    });
    // JSON is YAML too.
    let scratch = Scratch::new();
    scratch.write("alerts.yml", RULES);
    let file = json!({"rule_files": ["alerts.yml"], "tests": [test]});
    scratch.write("test.yml", file.to_string());
    let mut promtool = Command::new("promtool");
    Ran::of(
        promtool
            .args(["test", "rules", "test.yml"])
            .current_dir(scratch.path()),
    )
    .exits(0);
}

fn firing(labels: &str, count: u32) -> (String, u32) {
    let query = format!("count(ALERTS{{alertstate=\"firing\", {labels}}}) or vector(0)");
    (query, count)
}

#[test]
fn the_alert_rules_pass_their_own_tests() {
    let mut promtool = Command::new("promtool");
    Ran::of(promtool.args(["test", "rules", "fleet/alerts-test.yml"])).exits(0);
}

#[test]
fn only_a_hang_or_damage_in_the_kernel_pages() {
    let table = [
        ("critical", "stuck device status=open"),
        ("critical", "stuck device status=open pid=7 basis=child"),
        ("critical", "leak pd status=open"),
        ("critical", "freed-in-use pd status=open"),
        ("critical", "over-put driver status=resolved"),
        ("critical", "use-after-destroy driver status=resolved"),
        ("warning", "stuck device status=resolved"),
        ("warning", "stuck device status=unknown"),
        ("warning", "leak pd status=resolved"),
        ("warning", "busy pd status=open"),
        ("warning", "miscount pd status=open"),
        ("warning", "growth gid status=open per_hour=2.5"),
        ("warning", "of-a-later-release pd status=open"),
        ("info", "busy pd status=open pid=7"),
        ("info", "stuck cq status=open pid=7 basis=events"),
    ];
    let (mut findings, mut queries) = (Vec::new(), Vec::new());
    for (n, (severity, finding)) in table.into_iter().enumerate() {
        findings.push(format!("{finding} dev=dev{n} blame=who{n} time=90.0"));
        let labels = format!("device=\"dev{n}\", culprit=\"who{n}\"");
        let (any, _) = firing(&labels, 0);
        queries.push((format!("({any}) > bool 0"), 1));
        queries.push(firing(&format!("{labels}, severity!=\"{severity}\""), 0));
    }
    findings.push("over-put driver status=resolved blame=long_ago time=10.0".into());
    queries.push(firing("culprit=\"long_ago\"", 0));
    let mut capture = host_with(&Vec::from_iter(findings.iter().map(String::as_str)));
    edit(&mut capture, Part::Status, "now=100.", "now=1850.");
    expect(&capture, &queries);
}

#[test]
fn real_findings_alert_with_their_device_and_culprit() {
    let table = [
        ("busy", 0, r#"severity="info", workload="Slurm job 4411""#),
        (
            "stuck-on-events",
            0,
            r#"severity="info", culprit="unacked""#,
        ),
        ("stuck-on-holders", 1, r#"culprit="faulty_ulp""#),
        ("leak-at-removal", 1, r#"function="request_start""#),
    ];
    for (name, pages, labels) in table {
        let file = File::open(format!("tests/data/findings/{name}.snap")).unwrap();
        let (named, _) = firing(&format!("{labels}, device!=\"\""), 0);
        let queries = [
            firing(r#"severity="critical""#, pages),
            firing(r#"alertname="RdmaReftraceRecordingOff""#, 0),
            (format!("({named}) > bool 0"), 1),
        ];
        expect(&Capture::read(file, &Part::ALL).unwrap(), &queries);
    }
}

#[test]
fn a_default_category_that_is_off_alerts_and_a_jobs_tasks_add_up() {
    let queries = [
        firing(r#"alertname="RdmaReftraceRecordingOff""#, 1),
        ("count(rdma_reftrace_blind)".into(), 1),
        (r#"sum(rdma_reftrace_workload_pinned_bytes{workload="Slurm job 7"})"#.into(), 8192),
        (r#"2 * sum(rdma_reftrace_growth_per_hour{category="gid",function="probe",owner="ulp"})"#.into(), 5),
    ];
    expect(&troubled_host(), &queries);
}

#[test]
fn a_flood_of_names_neither_hides_a_page_nor_adds_series_without_end() {
    let refusal = |n: u32| {
        format!(
            "busy pd dev=rxe0 blame=p{} pid=7 cgroup=/job_{} status=open",
            n % 100,
            n / 100
        )
    };
    let refusals = Vec::from_iter((0..5000).map(refusal));
    let mut findings = Vec::from_iter(refusals.iter().map(String::as_str));
    findings.push("leak pd dev=rxe0 blame=ulp status=open");
    let out = metrics(&host_with(&findings), "").out;
    let is_open = |line: &&str| line.starts_with("rdma_reftrace_culprit_findings_open{");
    let series = Vec::from_iter(out.lines().filter(is_open));
    assert_eq!(series.len(), 1001);
    let pages = Vec::from_iter(series.iter().filter(|line| line.contains("critical")));
    assert!(
        pages.len() == 1 && pages[0].contains("culprit=\"ulp\""),
        "{pages:?}"
    );
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty())
}

/// The labels of each metric that the program prints.
fn exported() -> BTreeMap<String, BTreeSet<String>> {
    let all = metrics(&troubled_host(), "--json").json();
    let metric = |sample: &Value| {
        let labels = sample["labels"].as_object().unwrap().keys().cloned();
        let name = sample["name"].as_str().unwrap().into();
        (name, labels.chain(["instance".into()]).collect())
    };
    all["metrics"]
        .as_array()
        .unwrap()
        .iter()
        .map(metric)
        .collect()
}

#[test]
fn the_alert_rules_use_metrics_that_exist() {
    let exported = exported();
    let rules = RULES.replace("instance:rdma_reftrace_", "recorded_");
    for name in words(&rules).filter(|word| word.starts_with("rdma_reftrace_")) {
        assert!(exported.contains_key(name), "{name}");
    }
}

/// What the dashboard's queries have besides metrics, labels, strings and numbers.
const PROMQL: &str = "by count increase label_values or rate sum topk";

#[test]
fn every_query_of_the_dashboard_has_our_names_and_finds_data() {
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let exported = exported();
    let check_names = |query: &str, legend: &str| {
        let code = String::from_iter(
            query
                .split('"')
                .step_by(2)
                .map(|part| part.to_owned() + " "),
        );
        let labels = words(&code)
            .find_map(|word| exported.get(word))
            .expect(query);
        for word in words(&code).chain(words(legend)) {
            let is_known = exported.contains_key(word) || labels.contains(word);
            let is_syntax = word.starts_with(|c: char| c.is_ascii_digit())
                || words(PROMQL).any(|keyword| keyword == word);
            assert!(is_known || is_syntax, "{word} in {query}");
        }
    };
    for variable in &dashboard["templating"]["list"].as_array().unwrap()[1..] {
        check_names(variable["query"].as_str().unwrap(), "");
    }
    let mut queries = Vec::new();
    for panel in dashboard["panels"].as_array().unwrap() {
        for target in panel["targets"].as_array().unwrap() {
            let query = target["expr"].as_str().unwrap();
            check_names(query, target["legendFormat"].as_str().unwrap_or(""));
            let query = query.replace("$instance", "a").replace("$device", "rxe0");
            queries.push((format!("max({query}) > bool 0"), 1));
        }
    }
    assert!(queries.len() > 10);
    expect(&troubled_host(), &queries);
}
