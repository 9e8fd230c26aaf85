// SPDX-License-Identifier: GPL-2.0

//! A clone and a drop of `reftrace::Arc`, and of the kernel's own `Arc` to compare it with.

use core::{
    mem::MaybeUninit,
    ptr::NonNull, //
};
use kernel::prelude::*;

module! {
    type: Bench,
    name: "bench_rust",
    description: "Benchmarks of rdma_reftrace's Rust handles",
    license: "GPL",
}

trait Handle: Clone {
    fn create() -> Option<Self>;
}

impl Handle for kernel::sync::Arc<u32> {
    fn create() -> Option<Self> {
        Self::new(0, GFP_KERNEL).ok()
    }
}

impl Handle for reftrace::Arc<u32> {
    fn create() -> Option<Self> {
        Self::new(0, GFP_KERNEL).ok()
    }
}

struct Object<H> {
    first: H,
    held: [MaybeUninit<H>; 2],
}

/// `struct bench_subject`.
#[repr(C)]
struct Subject<H> {
    name: *const c_char,
    create: extern "C" fn(c_uint) -> Option<NonNull<Object<H>>>,
    destroy: unsafe extern "C" fn(*mut Object<H>),
    get: [extern "C" fn(&mut Object<H>); 2],
    put: [unsafe extern "C" fn(&mut Object<H>); 2],
}

// SAFETY: It holds only functions and a static string.
unsafe impl<H> Sync for Subject<H> {}

impl<H: Handle> Subject<H> {
    const fn new(name: &'static CStr) -> Self {
        Self {
            name: name.to_bytes_with_nul().as_ptr(),
            create: Self::create,
            destroy: Self::destroy,
            get: [Self::get_first, Self::get_second],
            put: [Self::put::<0>, Self::put::<1>],
        }
    }

    extern "C" fn create(_index: c_uint) -> Option<NonNull<Object<H>>> {
        let object = Object {
            first: H::create()?,
            held: [const { MaybeUninit::uninit() }; 2],
        };
        Some(KBox::leak(KBox::new(object, GFP_KERNEL).ok()?).into())
    }

    /// # Safety
    ///
    /// `object` must come from [`Self::create`], and not be used again.
    unsafe extern "C" fn destroy(object: *mut Object<H>) {
        // SAFETY: By the caller's promise, it is a leaked `KBox` that nothing else uses.
        drop(unsafe { KBox::from_raw(object) });
    }

    extern "C" fn get_first(object: &mut Object<H>) {
        object.held[0].write(object.first.clone());
    }

    extern "C" fn get_second(object: &mut Object<H>) {
        object.held[1].write(object.first.clone());
    }

    /// # Safety
    ///
    /// Each call must follow its own get at the same site.
    unsafe extern "C" fn put<const SITE: usize>(object: &mut Object<H>) {
        // SAFETY: By the caller's promise, a get has filled the slot.
        unsafe { object.held[SITE].assume_init_drop() }
    }
}

static BARE: Subject<kernel::sync::Arc<u32>> = Subject::new(c"rust_bare");
static TRACKED: Subject<reftrace::Arc<u32>> = Subject::new(c"rust");

extern "C" {
    fn bench_add(subject: *const c_void) -> Option<NonNull<c_void>>;
    fn bench_remove(run: NonNull<c_void>);
}

/// # Invariants
///
/// The pointer came from `bench_add`, and has not been removed.
struct Run(NonNull<c_void>);

// SAFETY: Any thread may remove a run.
unsafe impl Send for Run {}

// SAFETY: A shared reference allows nothing.
unsafe impl Sync for Run {}

impl Run {
    fn new<H>(subject: &'static Subject<H>) -> Result<Self> {
        // SAFETY: The subject has the layout of `struct bench_subject`, and outlives the run.
        let run = unsafe { bench_add(core::ptr::from_ref(subject).cast()) };
        run.map(Self).ok_or(ENOMEM)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        // SAFETY: By the invariant, it is still there.
        unsafe { bench_remove(self.0) }
    }
}

struct Bench {
    _runs: [Run; 2],
}

impl kernel::Module for Bench {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        Ok(Self {
            _runs: [Run::new(&BARE)?, Run::new(&TRACKED)?],
        })
    }
}
