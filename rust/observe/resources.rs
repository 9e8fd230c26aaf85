// SPDX-License-Identifier: GPL-2.0

//! The core's other resources: umems, mmap entries and `rdma_rw` contexts. Each has a receipt in the ledger,
//! which names the QP, context or device that it must not outlive.

use super::{
    unwatched,
    Call,
    Glimpse,
    Hook,
    Observer, //
};
use crate::{
    engine::{
        symbols::Site,
        Category::{
            self,
            Mmap,
            Rw, //
        },
        MaskedArray,
        Receipt, //
    },
    os::{
        clock,
        error::Result,
        task, //
    },
    rdma::{
        functions::*,
        Command,
        Context,
        Device,
        Qp,
        Umem, //
    }, //
};
use core::sync::atomic::{
    AtomicUsize,
    Ordering::Relaxed, //
};

/// The core's functions whose gets and puts of mmap entries are left out. The first has a hook of its own.
/// The others drop the references that the core has taken, unseen, for a program's mappings.
const CORES_OWN: [&[u8]; 4] = [
    b"rdma_user_mmap_entry_get",
    b"rdma_umap_close",
    b"rdma_user_mmap_disassociate",
    b"uverbs_user_mmap_disassociate",
];

// A kernel has both ends of each pair, or neither. regions.rs has the hooks that see a umem made.
macro_rules! hook {
    ($category:ident, $probe:expr) => {
        Hook::optional(&[Category::$category], "nothing", $probe)
    };
}

macro_rules! releasing {
    ($category:ident, $function:ident) => {
        hook!($category, $function.on_entry_unless(is_released, released))
    };
}

pub(super) const HOOKS: &[Hook] = &[
    releasing!(Umem, ib_umem_release),
    hook!(
        Rw,
        rdma_rw_ctx_init
            .on_return(prepared)
            .or_else(unwatched::harmless)
    ),
    releasing!(Rw, rdma_rw_ctx_destroy),
    hook!(Rw, rdma_rw_ctx_init_bvec.on_return(prepared)),
    releasing!(Rw, rdma_rw_ctx_destroy_bvec),
    hook!(Rw, rdma_rw_ctx_signature_init.on_return(prepared)),
    releasing!(Rw, rdma_rw_ctx_destroy_signature),
    hook!(
        Mmap,
        rdma_user_mmap_entry_insert_range
            .on_return(inserted)
            .or_else(unwatched::harmless)
    ),
    releasing!(Mmap, rdma_user_mmap_entry_remove),
    hook!(
        Mmap,
        rdma_user_mmap_entry_get_pgoff
            .on_return(looked_up)
            .or_else(unwatched::harmless)
    ),
    hook!(
        Mmap,
        rdma_user_mmap_entry_get
            .on_return(looked_up)
            .or_else(unwatched::harmless)
    ),
    hook!(Mmap, rdma_user_mmap_entry_put.on_entry(put)),
];

/// The command for which each thread is making an object. A provider does not tell the core which context a
/// umem is for, but the command has that.
///
/// Threads share places. So a command's address is mixed with its thread's id, and reads as no address at all
/// to any other thread.
pub(super) struct Commands(MaskedArray<AtomicUsize>);

impl Commands {
    pub(super) fn new() -> Result<Self> {
        Ok(Self(MaskedArray::new(1024)?))
    }

    #[inline(always)]
    fn own(&self) -> (&AtomicUsize, usize) {
        let thread = task::thread_id();
        (self.0.at(thread.into()), (thread as usize) << 42)
    }

    /// Zero says that the running thread has made its object, or has given up.
    #[inline(always)]
    pub(super) fn set(&self, command: usize) {
        let (place, mixed_in) = self.own();
        place.store(command ^ mixed_in, Relaxed);
    }

    #[inline(always)]
    fn context_key(&self) -> Option<usize> {
        let (place, mixed_in) = self.own();
        Command::context_key_at(place.load(Relaxed) ^ mixed_in)
    }
}

impl Observer {
    /// The slot of the object at `key`, or else that of its device.
    #[inline(always)]
    fn holder<'a>(&self, key: Option<usize>, device: impl FnOnce() -> Option<&'a Device>) -> u32 {
        match key.map_or(0, |key| self.recorder.slot_of(key)) {
            0 => device().map_or(0, |device| self.recorder.slot_of(device.key())),
            slot => slot,
        }
    }
}

#[inline(always)]
fn issue(call: &Call<'_>, category: Category, key: usize, holder: u32, pinned: u64) -> Option<()> {
    let (path, born) = (call.reference_site(category)?, clock::now());
    call.recorder.issue(
        key,
        &Receipt {
            category,
            holder,
            path,
            pinned,
            born,
        },
    );
    Some(())
}

#[inline(always)]
fn is_released(call: &Glimpse<'_>, (resource,): (usize,)) -> bool {
    call.context.recorder.receipts.redeem(resource);
    true
}

fn released(call: &Call<'_>, (resource,): (usize,)) -> Option<()> {
    call.recorder.receipts.redeem(resource).then_some(())
}

/// A provider has got memory, of which so many bytes are `pinned`.
#[inline(always)]
pub(super) fn got_umem(call: &Call<'_>, umem: &Umem, pinned: u64) -> Option<()> {
    let holder = call.holder(call.commands.context_key(), || umem.device());
    issue(call, Category::Umem, umem.key(), holder, pinned)
}

#[inline(always)]
fn prepared(call: &Call<'_>, (context, qp): (usize, &Qp), requests: i32) -> Option<()> {
    (requests >= 0).then(|| {
        issue(
            call,
            Rw,
            context,
            call.holder(Some(qp.key()), || qp.device()),
            0,
        )
    })?
}

/// The mmap entries that were made for contexts which the ledger does not have yet. A provider makes its first
/// entries before the core lists their context.
///
/// A place has an entry, and that entry mixed with its context's key. So two halves of different writes never
/// name a context. An entry whose place is taken too soon is checked when its device goes.
pub(super) struct EarlyEntries {
    places: MaskedArray<[AtomicUsize; 2]>,
    next: AtomicUsize,
}

impl EarlyEntries {
    const PLACES: usize = 256;

    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            places: MaskedArray::new(Self::PLACES)?,
            next: AtomicUsize::new(0),
        })
    }

    fn add(&self, entry: usize, context: usize) {
        let [plain, mixed] = self.places.at(self.next.fetch_add(1, Relaxed) as u64);
        plain.store(entry, Relaxed);
        mixed.store(entry ^ context, Relaxed);
    }
}

/// The ledger has just got the context at `key`.
#[inline(never)]
pub(super) fn context_born(observer: &Observer, key: usize) {
    for place in 0..EarlyEntries::PLACES {
        let [plain, mixed] = observer.early_entries.places.at(place as u64);
        let entry = plain.load(Relaxed);
        if entry ^ mixed.load(Relaxed) == key {
            mixed.store(entry, Relaxed);
            observer.recorder.receipts.hand_over(
                entry,
                observer.recorder.slot_of(key),
                clock::now(),
            );
        }
    }
}

fn inserted(call: &Call<'_>, (context, entry): (&Context, usize), status: i32) -> Option<()> {
    let key = (status == 0).then(|| context.key())?;
    if call.recorder.slot_of(key) == 0 {
        call.early_entries.add(entry, key);
    }
    issue(
        call,
        Mmap,
        entry,
        call.holder(Some(key), || context.device()),
        0,
    )
}

/// The references that lookups have taken on an entry have a receipt of their own, beside the entry's.
fn lookups_of(entry: usize) -> usize {
    entry | 1
}

fn is_cores_own(call: &Call<'_>) -> bool {
    let (symbols, caller) = (
        &call.recorder.symbols,
        call.recorder.symbols.site(call.site()),
    );
    caller.is(Site::CORE) && CORES_OWN.contains(&symbols.text(caller.stem, &mut [0; 64]))
}

fn looked_up(call: &Call<'_>, (context,): (&Context,), entry: usize) -> Option<()> {
    let holder = (entry != 0 && !is_cores_own(call))
        .then(|| call.holder(Some(context.key()), || context.device()))?;
    call.recorder
        .in_turn(entry, || issue(call, Mmap, lookups_of(entry), holder, 0))
}

/// A provider may also drop an entry's first reference in this way.
fn put(call: &Call<'_>, (entry,): (usize,)) -> Option<()> {
    let recorder = call.recorder;
    let redeem = || recorder.receipts.redeem(lookups_of(entry)) || recorder.receipts.redeem(entry);
    (!is_cores_own(call) && recorder.in_turn(entry, redeem)).then_some(())
}
