// SPDX-License-Identifier: GPL-2.0

//! Files and lines for frames, from small programs that are compiled here.

use std::fs;
use std::process::Command;

use rdma_reftrace::format::snapshot::Part;
use serde_json::{json, Value};

use crate::support::{append, column, made_up, Ran, Scratch};

/// Three functions, of which two start at address 0 of their sections in a relocatable file.
const SOURCE: &str = r#"void called(void);
static inline __attribute__((always_inline)) void inlined(void) { called(); }
void first(void) { called(); }
void second(void) { inlined(); }
__attribute__((section(".init.text"))) void start(void) { called(); }
"#;

/// A second source file, so that offsets into the DWARF sections are not all 0.
const OTHER_SOURCE: &str = "void called(void) {}\nvoid other(void) { called(); }\n";

const FUNCTIONS: [&str; 4] = ["first", "second", "start", "other"];

fn shell(scratch: &Scratch, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(scratch.path());
    Ran::of(&mut command).exits(0).out
}

/// Compiles the sources with `flags` into `my.o` and `other.o`, and then runs `link`.
fn build(flags: &str, link: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("my.c", SOURCE);
    scratch.write("other.c", OTHER_SOURCE);
    shell(&scratch, &format!("cc {flags} -c my.c other.c; {link}"));
    scratch
}

fn build_module(flags: &str) -> Scratch {
    build(flags, "ld -r other.o my.o -o my-ulp.ko")
}

/// The frame that the call in `function` would leave on a stack, given `padding` after it.
fn frame(scratch: &Scratch, function: &str, padding: u64) -> String {
    let script = format!(
        "nm -S my.o other.o | awk '$4 == \"{function}\" {{ print $1, $2 }}'
         objdump -d --disassemble={function} my.o other.o | grep -A1 '\tcall' | tail -n1"
    );
    let text = shell(scratch, &script).replace(':', " ");
    let mut numbers = text
        .split_whitespace()
        .map(|word| u64::from_str_radix(word, 16).unwrap());
    let [start, size, after_call] = [(); 3].map(|()| numbers.next().unwrap());
    format!("{function}+{:#x}/{:#x}", after_call - start, size + padding)
}

/// Writes `b.snap`, with an object born in each of `FUNCTIONS`.
fn record(scratch: &Scratch, module: &str, padding: u64) {
    let mut capture = made_up();
    for (serial, function) in (70..).zip(FUNCTIONS) {
        let frame = frame(scratch, function, padding);
        let line = format!("wq serial={serial} at {frame} {module}");
        append(&mut capture, Part::Objects, &line);
    }
    scratch.save("b.snap", &capture);
}

fn sites(scratch: &Scratch, path: &str) -> Value {
    let words = format!("objects -c wq --debug-info {path} --json --from b.snap");
    // With no PATH, it cannot be running binutils.
    let ran = Ran::of(scratch.command(&words).env("PATH", "/nonexistent"));
    column(&ran.exits(0).json()["objects"], "site")
}

#[track_caller]
fn assert_right_lines(scratch: &Scratch, path: &str) {
    let sites = sites(scratch, path);
    assert_eq!(column(&sites, "line"), json!([3, 4, 5, 2]));
    let folder = scratch.path().canonicalize().unwrap();
    let files = ["my.c", "my.c", "my.c", "other.c"].map(|name| folder.join(name));
    assert_eq!(column(&sites, "file"), json!(files));
    assert!(sites[0]["text"].as_str().unwrap().ends_with("/my.c:3)"));
}

#[track_caller]
fn assert_no_lines(scratch: &Scratch, path: &str) {
    let lines = column(&sites(scratch, path), "line");
    assert_eq!(lines, json!([null, null, null, null]));
}

#[test]
fn a_modules_frames_get_the_lines_of_their_own_section() {
    for flags in ["-gdwarf-4", "-gdwarf-5", "-g -ffunction-sections"] {
        let scratch = build_module(flags);
        record(&scratch, "[my_ulp]", 0);
        assert_right_lines(&scratch, ".");
    }
}

#[test]
fn an_inlined_call_has_its_chain_innermost_first() {
    let scratch = build_module("-g");
    record(&scratch, "[my_ulp]", 0);
    let sites = sites(&scratch, ".");
    let file = scratch.path().canonicalize().unwrap().join("my.c");
    let inlined = json!([{"function": "inlined", "file": file, "line": 2}]);
    assert_eq!(column(&sites, "inlined"), json!([[], inlined, [], []]));
    let chain = format!("({0}:2 inlined, inlined at {0}:4)", file.display());
    assert!(sites[1]["text"].as_str().unwrap().ends_with(&chain));
}

#[test]
fn a_32_bit_module_has_its_addends_in_its_sections() {
    let link = "ld -m elf_i386 -r other.o my.o -o my-ulp.ko";
    let scratch = build("-g -m32 -fno-pic", link);
    record(&scratch, "[my_ulp]", 0);
    assert_right_lines(&scratch, ".");
}

#[test]
fn the_kernels_frames_get_lines_from_vmlinux() {
    let link = "ld --emit-relocs -e start -Ttext=0xffffffff81000000 other.o my.o -o vmlinux-7.3.0";
    let scratch = build("-g -fno-pic -mcmodel=kernel", link);
    record(&scratch, "", 0);
    assert_right_lines(&scratch, "vmlinux-7.3.0");
}

#[test]
fn compressed_debug_sections_are_read() {
    for method in ["zlib", "zlib-gnu", "zstd"] {
        let scratch = build_module("-g");
        let script = format!("objcopy --compress-debug-sections={method} my-ulp.ko");
        shell(&scratch, &script);
        record(&scratch, "[my_ulp]", 0);
        assert_right_lines(&scratch, "my-ulp.ko");
    }
}

#[test]
fn debug_information_may_be_in_a_file_of_its_own() {
    let scratch = build_module("-g");
    record(&scratch, "[my_ulp]", 0);
    shell(
        &scratch,
        "objcopy --only-keep-debug my-ulp.ko my-ulp.ko.debug; strip -g my-ulp.ko",
    );
    assert_no_lines(&scratch, "my-ulp.ko");
    assert_right_lines(&scratch, ".");
    shell(
        &scratch,
        "objcopy --add-gnu-debuglink=my-ulp.ko.debug my-ulp.ko",
    );
    assert_right_lines(&scratch, "my-ulp.ko");
}

#[test]
fn a_function_of_another_size_gets_no_line() {
    let scratch = build_module("-g");
    record(&scratch, "[my_ulp]", 63);
    assert_right_lines(&scratch, ".");
    record(&scratch, "[my_ulp]", 64);
    assert_no_lines(&scratch, ".");
}

#[test]
fn a_damaged_file_is_passed_over() {
    let scratch = build_module("-g");
    record(&scratch, "[my_ulp]", 0);
    let whole = fs::read(scratch.path().join("my-ulp.ko")).unwrap();
    for bytes in [&whole[..whole.len() / 2], b"not ELF", b""] {
        scratch.write("bad/my-ulp.ko", bytes);
        assert_no_lines(&scratch, "bad");
        assert_right_lines(&scratch, "bad --debug-info my-ulp.ko");
    }
    // Damage elsewhere may spare some lines, but the command must still list every object.
    for start in (0..whole.len() - 8).step_by(40) {
        let mut bytes = whole.clone();
        bytes[start..start + 8].fill(0xff);
        scratch.write("bad/my-ulp.ko", bytes);
        assert_eq!(
            column(&sites(&scratch, "bad"), "function"),
            json!(FUNCTIONS)
        );
    }
}

#[test]
fn a_compressed_module_is_declined_with_a_note() {
    let scratch = Scratch::new();
    scratch.write("my-ulp.ko.xz", "");
    let ran = scratch.run("objects --debug-info my-ulp.ko.xz --from a.snap");
    assert!(ran.exits(0).err.contains("my-ulp.ko.xz is not used"));
}

#[test]
fn a_module_without_lines_gets_the_step_that_fits_its_cause() {
    let advice = |flags, padding| {
        let scratch = build_module(flags);
        record(&scratch, "[my_ulp]", padding);
        let ran = scratch.run("objects -c wq --debug-info . --from b.snap");
        ran.exits(0).err
    };
    assert_eq!(advice("-g", 0), "");
    assert!(advice("-g", 64).contains("for my_ulp is of another build"));
    assert_eq!(
        advice("-g0", 0),
        "rdma-reftrace: no debug information for my_ulp; install linux-image-7.3.0-dbg (Debian), \
         linux-image-7.3.0-dbgsym (Ubuntu) or kernel-debuginfo-7.3.0 (RPM); for a module that does \
         not come with the kernel, give its unstripped .ko file with --debug-info\n"
    );
}

#[test]
fn each_kind_of_file_without_lines_says_what_to_install() {
    for (site, step) in [
        ("f+0x1/0x9", "for vmlinux; install linux-image-7.3.0-dbg"),
        (
            "f+0x1/0x9 [/usr/lib/libibverbs.so.1 abcd]",
            "install libibverbs1-dbgsym (Debian) or libibverbs-debuginfo (RPM)",
        ),
        (
            "0x40 [/usr/lib/libibverbs/librxe-rdmav34.so abcd]",
            "install ibverbs-providers-dbgsym",
        ),
        ("0x40 [/usr/bin/ib_send_bw abcd]", "install PACKAGE-dbgsym"),
        (
            "0x40 [/home/my\\x20app]",
            "/home/my app; give its unstripped",
        ),
    ] {
        let scratch = Scratch::with(Part::Objects, &format!("wq serial=70 at {site}"));
        let err = |options| {
            scratch
                .run(&format!("objects -c wq --from a.snap {options}"))
                .err
        };
        assert!(err("--lines").contains(step), "{}", err("--lines"));
        assert_eq!(err(""), "");
    }
    let scratch = Scratch::with(Part::Objects, "wq serial=70 at app.c:7 main [/home/app]");
    assert_eq!(scratch.run("objects -c wq -l --from a.snap").err, "");
}
