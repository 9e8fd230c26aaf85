// SPDX-License-Identifier: GPL-2.0

//! Read-only debugfs files that stream through `seq_file`.
//!
//! `kernel::debugfs` will not do: it buffers a whole file, and its file operations name no owner,
//! so a file that is open across `rmmod` is released by code that has gone.

use core::{
    fmt,
    ptr::null_mut, //
};
use kernel::{
    bindings::{
        self,
        dentry,
        file,
        inode,
        loff_t,
        seq_file, //
    },
    error::from_err_ptr,
    prelude::*, //
};

/// One pass over a file's records.
pub(crate) trait Records: Send {
    /// Moves to the next record, or at first to the first. Returns false at the end. May sleep.
    fn advance(&mut self) -> bool;

    /// May be called more than once for a record.
    fn show(&self, out: &mut dyn fmt::Write) -> fmt::Result;
}

/// Starts a pass over a file.
pub(crate) trait Source: Sync {
    fn open(&self) -> Result<KBox<dyn Records>>;
}

/// The `private` of an open file.
struct Reader {
    source: &'static dyn Source,
    /// `None` once the pass has ended.
    records: Option<KBox<dyn Records>>,
    position: loff_t,
}

impl Reader {
    /// Returns whether there is a record at `position`.
    fn seek(&mut self, position: loff_t) -> Result<bool> {
        if position < self.position || (position == 0 && self.records.is_none()) {
            // The old pass goes first, since each may hold a copy of all the rings.
            self.records = None;
            self.records = Some(self.source.open()?);
            self.position = -1;
        }
        while self.position < position {
            self.position = self.position.saturating_add(1);
            self.records = self
                .records
                .take()
                .and_then(|mut it| it.advance().then_some(it));
        }
        Ok(self.records.is_some())
    }
}

struct Output(*mut seq_file);

impl fmt::Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: An `Output` is made only in `show`, from the file that it is called for.
        let full = unsafe { bindings::seq_write(self.0, text.as_ptr().cast(), text.len()) } != 0;
        match full {
            true => Err(fmt::Error),
            false => Ok(()),
        }
    }
}

/// # Safety
///
/// `seq` was set up by `open` and is locked, and `position` is valid.
unsafe extern "C" fn start(seq: *mut seq_file, position: *mut loff_t) -> *mut c_void {
    // SAFETY: `open` stored a `Reader` there, and the lock makes it ours.
    let (reader, position) = unsafe { (&mut *(*seq).private.cast::<Reader>(), *position) };
    match reader.seek(position) {
        Ok(true) => core::ptr::from_mut(reader).cast(),
        Ok(false) => null_mut(),
        Err(error) => error.to_ptr(),
    }
}

/// # Safety
///
/// As for `start`.
unsafe extern "C" fn next(
    seq: *mut seq_file,
    _: *mut c_void,
    position: *mut loff_t,
) -> *mut c_void {
    // SAFETY: The caller promises this.
    unsafe {
        *position = (*position).saturating_add(1);
        start(seq, position)
    }
}

extern "C" fn stop(_: *mut seq_file, _: *mut c_void) {}

/// # Safety
///
/// `reader` is what `start` or `next` has just returned for `seq`.
unsafe extern "C" fn show(seq: *mut seq_file, reader: *mut c_void) -> c_int {
    // SAFETY: The caller promises this.
    if let Some(records) = &unsafe { &*reader.cast::<Reader>() }.records {
        // `seq_file` notices an overflow by itself, and calls again with more room.
        let _ = records.show(&mut Output(seq));
    }
    0
}

static SEQUENCE: bindings::seq_operations = bindings::seq_operations {
    start: Some(start),
    next: Some(next),
    stop: Some(stop),
    show: Some(show),
};

/// # Safety
///
/// `file` is being opened, on an inode that [`Tree::file`] made for an `S`.
unsafe extern "C" fn open<S: Source + 'static>(inode: *mut inode, file: *mut file) -> c_int {
    let reader = Reader {
        // SAFETY: `Tree::file` stored a `&'static S` there.
        source: unsafe { &*(*inode).i_private.cast::<S>() },
        records: None,
        position: 0,
    };
    let Ok(reader) = KBox::new(reader, GFP_KERNEL) else {
        return ENOMEM.to_errno();
    };
    // SAFETY: `file` is being opened, and `SEQUENCE` is static.
    let status = unsafe { bindings::seq_open(file, &SEQUENCE) };
    if status == 0 {
        // SAFETY: `seq_open` has just put its `seq_file` there.
        unsafe {
            (*(*file).private_data.cast::<seq_file>()).private = KBox::into_raw(reader).cast()
        };
    }
    status
}

/// # Safety
///
/// `file` was opened by `open`, and is not used again.
unsafe extern "C" fn release(inode: *mut inode, file: *mut file) -> c_int {
    // SAFETY: `open` stored a boxed `Reader` in the file's `seq_file`.
    unsafe {
        let reader = (*(*file).private_data.cast::<seq_file>()).private;
        drop(KBox::from_raw(reader.cast::<Reader>()));
        bindings::seq_release(inode, file)
    }
}

/// A directory in a [`Tree`].
#[derive(Clone, Copy)]
pub(crate) struct Directory<'a>(*mut dentry, core::marker::PhantomData<&'a ()>);

/// Our directory and all below it. An open file pins the module, and so keeps this alive.
///
/// # Invariants
///
/// `root` is a debugfs directory that we own.
pub(crate) struct Tree<S> {
    root: *mut dentry,
    operations: &'static bindings::file_operations,
    _source: core::marker::PhantomData<S>,
}

// SAFETY: debugfs can be called from any thread, and `operations` never changes.
unsafe impl<S> Send for Tree<S> {}
// SAFETY: As above.
unsafe impl<S> Sync for Tree<S> {}

impl<S: Source + 'static> Tree<S> {
    pub(crate) fn new(name: &CStr, module: &'static ThisModule) -> Result<Self> {
        let operations = bindings::file_operations {
            owner: module.as_ptr(),
            open: Some(open::<S>),
            read: Some(bindings::seq_read),
            llseek: Some(bindings::seq_lseek),
            release: Some(release),
            ..pin_init::zeroed()
        };
        // They must outlive the module. The first open of a file reads them before it checks
        // whether the file has been removed, and nothing lets us wait for that.
        let operations = KBox::leak(KBox::new(operations, GFP_KERNEL)?);
        // SAFETY: It points to an allocation.
        unsafe { crate::bindings::rr_leak_on_purpose(core::ptr::from_ref(operations).cast()) };
        // SAFETY: `name` is a C string, and no parent means the top of debugfs.
        let root = unsafe { bindings::debugfs_create_dir(name.as_char_ptr(), null_mut()) };
        Ok(Self {
            root: from_err_ptr(root)?,
            operations,
            _source: core::marker::PhantomData,
        })
    }

    pub(crate) fn root(&self) -> Directory<'_> {
        Directory(self.root, core::marker::PhantomData)
    }

    pub(crate) fn directory(&self, name: &CStr) -> Result<Directory<'_>> {
        // SAFETY: `name` is a C string, and by the type invariant `root` is a directory.
        let entry = unsafe { bindings::debugfs_create_dir(name.as_char_ptr(), self.root) };
        Ok(Directory(from_err_ptr(entry)?, core::marker::PhantomData))
    }

    /// The mode is 0400 because lockdown refuses to open a debugfs file with a write bit.
    pub(crate) fn file(&self, parent: Directory<'_>, name: &CStr, source: &'static S) -> Result {
        // SAFETY: `name` is a C string and `parent` a live directory. The operations are never
        // freed, and expect an `S`.
        from_err_ptr(unsafe {
            bindings::debugfs_create_file_full(
                name.as_char_ptr(),
                0o400,
                parent.0,
                core::ptr::from_ref(source).cast_mut().cast(),
                core::ptr::null(),
                self.operations,
            )
        })
        .map(drop)
    }
}

impl<S> Drop for Tree<S> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we own `root`. This waits for running operations.
        unsafe { bindings::debugfs_remove(self.root) };
    }
}
