// SPDX-License-Identifier: GPL-2.0

//! The stack under a line of a finding: which frames are worth reading, and how they are laid out.

use std::io;

use unicode_width::UnicodeWidthStr;

use crate::format::block::Block;
use crate::format::library::{file_name, is_c_library};
use crate::format::site::Site;
use crate::format::text::{decode, printable};
use crate::render::page::Page;
use crate::render::{View, PLACE};

/// How the names of the kernel's functions begin that only carry a system call to a module, or
/// start a thread.
const KERNEL_ENTRIES: &str =
    "entry_SYSCALL_ do_syscall_ x64_sys_call el0 do_el0_svc invoke_syscall \
    __x64_sys_ __ia32_sys_ __arm64_sys_ __se_sys_ __do_sys_ __sys_ ___sys_ ____sys_ ksys_ vfs_ \
    full_proxy_ debugfs_attr_ simple_attr_ kernfs_fop_ sysfs_kf_ __sock_sendmsg sock_sendmsg \
    netlink_sendmsg netlink_unicast ret_from_fork";

/// The C library's functions below `main` or a thread. A static program has them in its own file.
const PROGRAM_ENTRIES: [&str; 6] = [
    "_start",
    "__libc_start_main",
    "__libc_start_call_main",
    "start_thread",
    "clone",
    "clone3",
];

/// A longer function does not push the other rows' second column to the right.
const FUNCTION_COLUMN: usize = 56;

pub const BLAMED: &str = "  <- blamed";

const INDENT: &str = "    ";

fn is_entry(frame: &Site) -> bool {
    let symbol = frame.symbol.unwrap_or("");
    match frame.module {
        None => KERNEL_ENTRIES
            .split_whitespace()
            .any(|start| symbol.starts_with(start)),
        Some(path) if frame.is_in_program() => {
            is_c_library(path) || PROGRAM_ENTRIES.contains(&symbol)
        }
        Some(_) => false,
    }
}

/// The frames of a line's stack, with the line's own site among them.
fn whole<'a>(block: &Block<'a>) -> Vec<&'a str> {
    let mut frames: Vec<&str> = block.frames().collect();
    if let Some(site) = (block.line.site).filter(|site| *site != "?" && !frames.contains(site)) {
        // A wrapper's site is the first frame again, with its file and line.
        let symbol = |text| Site::parse(text).symbol;
        let is_same = frames
            .first()
            .is_some_and(|first| symbol(first) == symbol(site));
        frames.splice(..usize::from(is_same), [site]);
    }
    frames
}

/// The frames that say most, innermost first. With `verbose`, all of them.
///
/// The way from a program's call, through the RDMA libraries and a system call, to the kernel's
/// verb is the same for every object of a kind. So a process's object has only the program's own
/// frames, or without those, only its site in the kernel.
pub fn chosen<'a>(block: &Block<'a>, verbose: bool) -> Vec<&'a str> {
    let mut frames = whole(block);
    if verbose {
        return frames;
    }
    let line = &block.line;
    let program_site = line.get("program_site").map(decode);
    let own = frames
        .iter()
        .position(|frame| program_site.as_deref() == Some(frame));
    let is_of_process = line.get("owner").and(line.get("pid")).is_some();
    match own {
        _ if !is_of_process => {}
        Some(first) => drop(frames.drain(..first)),
        None => {
            frames.retain(|frame| line.site == Some(frame) || Site::parse(frame).is_in_program());
        }
    }
    let innermost = frames.first().copied();
    frames.retain(|frame| !is_entry(&Site::parse(frame)));
    if frames.is_empty() {
        frames.extend(innermost);
    }
    frames
}

/// One line of a stack.
pub struct Row {
    pub function: String,
    /// The file and line, the module, or both.
    pub place: String,
}

impl Row {
    /// Whether this is `function`, or a copy that the compiler has made, such as `function.isra.0`.
    fn is_in(&self, function: &str) -> bool {
        self.function.split(['+', '.']).next() == Some(function)
    }

    pub fn on_one_line(&self) -> String {
        format!("{} {}", self.function, self.place)
            .trim_end()
            .into()
    }
}

/// A row for each function that is inlined at a frame, and then one for the frame's own function.
pub fn rows(view: &View, frame: &str, verbose: bool) -> Vec<Row> {
    let site = view.resolve(frame);
    let is_brief = site.is_in_program() && !verbose;
    let path = |path: &str| if is_brief { file_name(path) } else { path }.to_owned();
    let row = |function: &str, place: &str| Row {
        function: printable(function).into(),
        place: printable(place).into(),
    };
    let inlined = site.inlined.iter().map(|inlined| {
        let place = format!("{}:{} (inlined)", path(&inlined.file), inlined.line);
        row(&inlined.function, &place)
    });

    let address = site.address.map(|address| format!("{address:#x}"));
    let mut function = site.function().or(address).unwrap_or("?".into());
    let source = site.source.as_ref().map(|(_, line)| match site.file() {
        Some(file) => format!("{}:{line}", path(&file)),
        None => format!("line {line}"),
    });
    if let Some((offset, size)) = site.offset.filter(|_| verbose || source.is_none()) {
        function += &format!("+{offset:#x}/{size:#x}");
    }
    let module = site.module.filter(|_| !(is_brief && source.is_some()));
    let module = module.map(|module| match site.build_id.filter(|_| verbose) {
        Some(id) => format!("[{} {}]", decode(module), decode(id)),
        None => format!("[{}]", path(&decode(module))),
    });
    let place = Vec::from_iter([source, module].into_iter().flatten()).join(" ");
    inlined.chain([row(&function, &place)]).collect()
}

/// Writes rows in two columns, and points at the first that is in the function `blamed`.
pub fn write(page: &mut Page, rows: &[Row], blamed: Option<&str>) -> io::Result<()> {
    let widths = rows.iter().map(|row| row.function.width());
    let column = widths.filter(|width| *width <= FUNCTION_COLUMN).max();
    let blamed = blamed.and_then(|function| rows.iter().position(|row| row.is_in(function)));
    for (index, row) in rows.iter().enumerate() {
        let gap = " ".repeat(column.unwrap_or(0).saturating_sub(row.function.width()));
        let mark = if blamed == Some(index) { BLAMED } else { "" };
        let text = format!("{}{gap}  {}{mark}", row.function, row.place);
        page.hanging(PLACE, INDENT, 2 * INDENT.len(), text.trim_end())?;
    }
    Ok(())
}
