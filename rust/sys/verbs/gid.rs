// SPDX-License-Identifier: GPL-2.0

//! GID entries. Clients know one by its attribute, so that is its key.

use super::{
    Device,
    Netdev,
    RegisteredDevice,
    ReleasedDevice, //
};
use crate::bindings as c;
use core::{
    net::Ipv6Addr,
    sync::atomic::{
        fence,
        Ordering::Acquire, //
    }, //
};
use kernel::{
    prelude::*,
    sync::rcu, //
};

views! {
    /// The attribute within a table entry.
    Gid(c::ib_gid_attr);
    /// The model for a new entry, while the table is locked.
    GidTemplate(c::ib_gid_attr);
    /// A device whose GID table is locked, for the port in question.
    LockedGidTable(c::ib_device);
    /// The work item that frees an entry.
    GidWork(c::work_struct);
    Entry(c::ib_gid_table_entry);
}

impl Entry {
    fn gid(&self) -> Option<&Gid> {
        let attribute = place!(self, attr);
        // SAFETY: It is part of the entry.
        unsafe { Gid::from_ptr(attribute) }
    }
}

/// # Safety
///
/// The port's table does not change for `'a`.
unsafe fn table_entry<'a>(device: *mut c::ib_device, port: u32, index: u32) -> Option<&'a Gid> {
    // SAFETY: The caller promises this. The helper checks the port and the index.
    unsafe { Entry::from_ptr(c::rr_device_gid(device, port, index)) }?.gid()
}

impl Gid {
    #[inline(always)]
    pub(crate) fn key(&self) -> usize {
        self.0.get() as usize
    }

    #[inline(always)]
    fn entry(&self) -> Option<&Entry> {
        outer!(self, c::ib_gid_table_entry, attr => Entry)
    }

    /// Its count, which includes the table's own reference while it has one.
    #[inline(always)]
    pub(crate) fn refs(&self) -> i32 {
        self.entry()
            .map_or(0, |entry| read!(entry, kref.refcount.refs.counter))
    }

    /// If this is true, the table's reference was there at any earlier call of `refs`.
    pub(crate) fn is_in_table(&self) -> bool {
        fence(Acquire);
        self.entry()
            .is_some_and(|it| read!(it, state) == c::GID_TABLE_ENTRY_VALID)
    }

    pub(crate) fn device(&self) -> Option<&Device> {
        follow!(self, device => Device)
    }

    pub(crate) fn port(&self) -> u32 {
        read!(self, port_num)
    }

    pub(crate) fn index(&self) -> u32 {
        read!(self, index).into()
    }

    pub(crate) fn address(&self) -> Ipv6Addr {
        read!(self, gid.raw).into()
    }

    /// An entry lets go of its netdev only after a grace period.
    pub(crate) fn netdev<'a>(&'a self, _: &'a rcu::Guard) -> Option<&'a Netdev> {
        follow!(self, ndev => Netdev)
    }
}

impl GidTemplate {
    /// The entry that was made from it.
    pub(crate) fn entry(&self) -> Option<&Gid> {
        let (device, port) = (read!(self, device), read!(self, port_num));
        let index = read!(self, index).into();
        // SAFETY: The table is locked during the borrow.
        unsafe { table_entry(device, port, index) }
    }
}

impl LockedGidTable {
    pub(crate) fn entry(&self, port: u32, index: u32) -> Option<&Gid> {
        // SAFETY: The table is locked during the borrow.
        unsafe { table_entry(self.0.get(), port, index) }
    }
}

impl GidWork {
    pub(crate) fn entry(&self) -> Option<&Gid> {
        outer!(self, c::ib_gid_table_entry, del_work => Entry)?.gid()
    }
}

impl ReleasedDevice {
    /// The entry with this key, if the table still has it.
    pub(crate) fn leftover_gid(&self, key: usize, index: u32) -> Option<&Gid> {
        let mut entries = self.ports().filter_map(|port| {
            // SAFETY: Nothing changes the tables of a device that is being freed.
            unsafe { table_entry(self.0.get(), port, index) }
        });
        entries.find(|gid| gid.key() == key)
    }
}

impl RegisteredDevice {
    /// May sleep.
    pub(crate) fn for_each_gid(&self, mut visit: &mut dyn FnMut(&Gid)) {
        /// # Safety
        ///
        /// Only the helper calls it.
        unsafe extern "C" fn call(entry: *mut c::ib_gid_table_entry, visit: *mut c_void) {
            // SAFETY: The helper keeps the entry alive, and passes on the pointer below.
            unsafe {
                if let Some(gid) = Entry::from_ptr(entry).and_then(Entry::gid) {
                    (*visit.cast::<&mut dyn FnMut(&Gid)>())(gid);
                }
            }
        }
        for port in self.ports() {
            // SAFETY: A registered device has its tables, and `visit` is what `call` expects.
            unsafe { c::rr_device_gids(self.0.get(), port, Some(call), (&raw mut visit).cast()) };
        }
    }
}
