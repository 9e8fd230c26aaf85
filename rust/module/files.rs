// SPDX-License-Identifier: GPL-2.0

//! Our files in debugfs, as helpers/files.c opens and reads them.

use super::state::state;
use crate::{
    os::{
        c_bytes,
        debugfs::{
            DumpOutput,
            Output,
            Tree, //
        },
        error::{
            to_status,
            Error,
            Result,
            ENODEV,
            ENOENT, //
        },
        platform::{
            Boxed,
            Buffer, //
        }, //
    },
    report::{
        File,
        Pass,
        Run, //
    }, //
};
use core::{
    fmt,
    mem::MaybeUninit,
    ptr::NonNull, //
};

/// # Safety
///
/// It is called once.
pub(super) unsafe fn create() -> Result<Tree<File>> {
    // SAFETY: This is the only tree, and `rdma_reftrace_file_open` takes a `File`.
    let tree = unsafe { Tree::new() }?;
    File::all().try_for_each(|(folder, name, file)| tree.add(folder, name, file))?;
    Ok(tree)
}

/// An open file.
struct Reader {
    file: File,
    /// For the file `run`.
    run: Option<Run<'static>>,
    /// `None` once the pass has ended.
    pass: Option<Pass<'static>>,
    position: i64,
}

impl Reader {
    /// Returns whether there is a record at `position`.
    fn seek(&mut self, position: i64) -> Result<bool> {
        if position < self.position || (position == 0 && self.pass.is_none()) {
            // The old pass goes first, since each may hold a copy of all the rings.
            self.pass = None;
            let state = state().ok_or(ENODEV)?;
            // Whoever has just seen a destroy refused expects to find the finding.
            state.finish_findings();
            self.pass = Some(self.file.open(state, self.run.as_ref())?);
            self.position = -1;
        }
        while self.position < position {
            self.position = self.position.saturating_add(1);
            if !self.pass.as_mut().is_some_and(|it| it.records().advance()) {
                self.pass = None;
            }
        }
        Ok(self.pass.is_some())
    }
}

fn open(file: File) -> Result<Boxed<Reader>> {
    let recorder = state().ok_or(ENODEV)?.recorder;
    let run = matches!(file, File::Run).then(|| Run::begin(recorder));
    Ok(Boxed::holding(Reader {
        file,
        run: run.transpose()?,
        pass: None,
        position: 0,
    })?)
}

#[no_mangle]
extern "C" fn rdma_reftrace_file_open(
    file: &File,
    reader: &mut MaybeUninit<NonNull<Reader>>,
) -> i32 {
    to_status(open(*file).map(|opened| _ = reader.write(opened.into_raw())))
}

/// Returns one if there is a record there, zero at the end, or an error.
#[no_mangle]
extern "C" fn rdma_reftrace_file_seek(reader: &mut Reader, position: i64) -> i32 {
    reader
        .seek(position)
        .map_or_else(Error::to_errno, i32::from)
}

#[no_mangle]
extern "C" fn rdma_reftrace_file_show(reader: &mut Reader, mut out: Output) {
    if let Some(pass) = &mut reader.pass {
        let _ = pass.records().show(&mut out);
    }
}

/// # Safety
///
/// `reader` came from `rdma_reftrace_file_open`, and is not used again.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_file_close(reader: NonNull<Reader>) {
    // SAFETY: The caller promises this.
    unsafe { Boxed::drop_raw(reader) };
}

fn write(path: &[u8], out: &mut dyn fmt::Write) -> Result {
    File::at(path)
        .ok_or(ENOENT)?
        .write(state().ok_or(ENODEV)?, out)
}

/// Writes a file for the reader of a crash dump. See helpers/dump.c.
///
/// # Safety
///
/// `path` is a C string.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_dump(path: *const u8) -> i32 {
    to_status(DumpOutput::new().and_then(|mut out| {
        // SAFETY: The caller promises this.
        write(unsafe { c_bytes(path) }, &mut out).map(|()| out.flush())
    }))
}

/// Lets drivers' KUnit suites read what users would, for as far as it fits.
///
/// # Safety
///
/// `path` is a C string, and `buffer` is valid for writes of `size` bytes.
#[no_mangle]
unsafe extern "C" fn __reftrace_test_read(path: *const u8, buffer: *mut u8, size: usize) -> isize {
    // SAFETY: The caller promises this.
    let (path, buffer) = unsafe {
        buffer.write_bytes(0, size);
        (c_bytes(path), core::slice::from_raw_parts_mut(buffer, size))
    };
    let mut buffer = Buffer::new(buffer);
    match write(path, &mut buffer) {
        Ok(()) => buffer.bytes().len() as isize,
        Err(error) => error.to_errno() as isize,
    }
}
