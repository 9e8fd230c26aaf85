// SPDX-License-Identifier: GPL-2.0

//! The agent's first look at a program, and `--lines`, on real ELF files.

use std::fs;
use std::os::unix::fs::{symlink, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{self, Command};

use object::{Object, ObjectSegment, ObjectSymbol, SymbolKind};
use rdma_reftrace::format::site::demangled_name;
use rdma_reftrace::format::snapshot::Part;
use rdma_reftrace::format::text::escape;
use serde_json::{json, Value};

use crate::hosts;
use crate::measure::Bench;

/// About as many places as the agent asks about at once.
const CALLS: usize = 64;

/// For `--lines`: so many objects, which were made at so many places.
const OBJECTS: usize = 20_000;
const PLACES: usize = 1000;

struct Function {
    symbol: String,
    address: u64,
    size: u64,
}

/// A C program of a few lines, and the tool's own debug build, which is Rust with much DWARF.
pub fn defaults(dir: &Path) -> Vec<PathBuf> {
    let (source, small) = (dir.join("small.c"), dir.join("small"));
    fs::write(&source, "int main(void)\n{\n\treturn 0;\n}\n").unwrap();
    let mut compile = Command::new("cc");
    compile
        .args(["-g", "-Wl,--build-id", "-o"])
        .args([&small, &source]);
    let target = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let mut build = Command::new(env!("CARGO"));
    build
        .args(["build", "--quiet", "--locked", "--target-dir"])
        .arg(target);
    assert!(compile.status().unwrap().success() && build.status().unwrap().success());
    vec![small, target.join("debug/rdma-reftrace")]
}

/// At most `count` functions, from all over the file.
fn functions(elf: &object::File, count: usize) -> Vec<Function> {
    let is_function =
        |symbol: &object::Symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 4;
    let all = Vec::from_iter(elf.symbols().filter(is_function));
    let chosen = all.iter().step_by(all.len().div_ceil(count).max(1));
    let function = |symbol: &object::Symbol| Function {
        symbol: symbol.name().unwrap().to_owned(),
        address: symbol.address(),
        size: symbol.size(),
    };
    chosen.map(function).collect()
}

/// The job that the agent gives its helper when a program makes its first object.
fn first_look(bench: &Bench, path: &Path, elf: &object::File) -> String {
    let tasks = [process::id(); 2];
    let inode = fs::metadata(path).unwrap().ino();
    let region = json!({
        "start": 0, "end": 0, "offset": 0, "inode": inode, "path": path.as_os_str(), "seen": u64::MAX,
    });
    let identify = json!({"Identify": {"tasks": tasks, "regions": [region]}}).to_string();
    let replies = bench.command("read-program", &identify).output().unwrap();
    let mut replies = serde_json::Deserializer::from_slice(&replies.stdout).into_iter::<Value>();
    let stamp = replies.next().unwrap().unwrap()["Stamps"][0].take();
    let in_file = |function: &Function| {
        elf.segments().find_map(|segment| {
            let within = function.address.checked_sub(segment.address())?;
            (within < segment.size()).then(|| segment.file_range().0 + within + 4)
        })
    };
    let offsets = Vec::from_iter(functions(elf, CALLS).iter().filter_map(in_file));
    let job = json!({
        "tasks": tasks, "region": region, "stamp": stamp, "offsets": offsets, "wants_lines": true,
    });
    json!({ "Describe": job }).to_string()
}

/// Writes the snapshot `frames`, whose objects were made at `sites`.
fn write_frames(bench: &Bench, sites: impl Iterator<Item = String> + Clone) {
    let mut capture = hosts::real();
    for (serial, site) in (100..).zip(sites.cycle().take(OBJECTS)) {
        let line = format!("wq dev=rxe0 serial={serial} owner=app at {site}");
        hosts::add(&mut capture, Part::Objects, line);
    }
    hosts::save(&capture, &bench.dir().join("frames"));
}

pub fn measure(bench: &Bench, path: &Path) {
    let path = path.canonicalize().unwrap();
    let bytes = fs::read(&path).unwrap();
    let elf = object::File::parse(&*bytes).unwrap();
    let name = path.file_name().unwrap().to_string_lossy();
    let subject = format!("{name:.20}, {} MiB", bytes.len() >> 20);
    let job = first_look(bench, &path, &elf);
    bench.row(&subject, "the agent's first look", "read-program", &job);

    // Under this name, the file is also taken for the kernel's.
    let link = bench.dir().join("vmlinux");
    symlink(&path, &link).unwrap();
    let words = "objects --from frames --category wq --debug-info vmlinux";
    let functions = functions(&elf, PLACES);
    let frame = |name: &str, function: &Function| format!("{name}+0x4/{:#x}", function.size);

    write_frames(
        bench,
        functions
            .iter()
            .map(|function| frame(&function.symbol, function)),
    );
    bench.row(&subject, "--lines, as the kernel", words, "");

    if let Ok(Some(id)) = elf.build_id() {
        let id = Vec::from_iter(id.iter().map(|byte| format!("{byte:02x}"))).concat();
        let site = |function: &Function| {
            let name = escape(&demangled_name(&function.symbol));
            format!("{} [/app {id}]", frame(&name, function))
        };
        write_frames(bench, functions.iter().map(site));
        bench.row(&subject, "--lines, as a program", words, "");
    }
    fs::remove_file(link).unwrap();
}
