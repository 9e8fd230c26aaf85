// SPDX-License-Identifier: GPL-2.0

//! Where the text of our files goes: to helpers/files.c, or to the reader of a crash dump.

use super::{
    bindings,
    error::{
        to_result,
        Result, //
    },
    platform::{
        Array,
        Buffer, //
    }, //
};
use core::{
    fmt,
    marker::PhantomData,
    ptr::from_ref, //
};

/// A `seq_file` whose `show` is running.
#[repr(transparent)]
pub(crate) struct Output(*mut bindings::seq_file);

impl fmt::Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: An `Output` comes only from C, as the file that is being shown.
        match unsafe { bindings::rr_files_write(self.0, text.as_ptr(), text.len()) } {
            true => Ok(()),
            false => Err(fmt::Error),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Folder {
    Top,
    History,
}

/// Our directory and all below it. Opening a file passes its `F` to `rdma_reftrace_file_open`.
///
/// An open file pins the module, and so keeps this alive.
pub(crate) struct Tree<F>(PhantomData<F>);

impl<F: Sync> Tree<F> {
    /// # Safety
    ///
    /// There is one at a time, and `F` is what `rdma_reftrace_file_open` takes.
    pub(crate) unsafe fn new() -> Result<Self> {
        // SAFETY: The caller promises this.
        to_result(unsafe { bindings::rr_files_create() }).map(|()| Self(PhantomData))
    }

    pub(crate) fn add(&self, folder: Folder, name: &str, file: &'static F) -> Result {
        let mut buffer = [0; 16];
        let name = Buffer::format(&mut buffer, format_args!("{name}"));
        let (in_history, file) = (folder == Folder::History, from_ref(file).cast());
        // SAFETY: The directory is there, `name` is a C string, and `file` is static.
        to_result(unsafe { bindings::rr_files_add(in_history, name.as_c_str(), file) })
    }
}

impl<F> Drop for Tree<F> {
    fn drop(&mut self) {
        // SAFETY: `new` made the directory.
        unsafe { bindings::rr_files_remove() };
    }
}

/// The reader of a crash dump. It takes text in large pieces, since each is slow to hand over.
pub(crate) struct DumpOutput(Array<u8>, usize);

impl DumpOutput {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(Array::new(1 << 16, || 0)?, 0))
    }

    pub(crate) fn flush(&mut self) {
        // SAFETY: `write_str` has filled this many bytes.
        unsafe { bindings::rr_dump_write(self.0.as_ptr(), core::mem::take(&mut self.1)) };
    }
}

impl fmt::Write for DumpOutput {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            if self.1 == self.0.len() {
                self.flush();
            }
            *self.0.get_mut(self.1).ok_or(fmt::Error)? = byte;
            self.1 = self.1.saturating_add(1);
        }
        Ok(())
    }
}
