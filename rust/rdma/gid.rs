// SPDX-License-Identifier: GPL-2.0

//! GID entries. Clients know one by its attribute, so that is its key.
//!
//! Entries and their tables are private. Every way into a table checks what it finds there.

use super::{
    device::is_device,
    layout::{
        layout,
        Field,
        Private, //
    },
    view::is_pointer,
    Device,
    HeldDevice,
    Netdev,
    PinnedDevice,
    ReleasedDevice, //
};
use crate::os::{
    bindings as c,
    memory::{
        self,
        peek_word, //
    },
    platform::{
        Os,
        Platform, //
    },
    sync::Rcu,
    value::Check, //
};
use core::{
    net::Ipv6Addr,
    sync::atomic::{
        fence,
        Ordering::Acquire, //
    }, //
};

views! {
    /// The attribute within a table entry.
    Gid = ib_gid_attr: check_held;
    /// The model for a new entry, while the table is locked.
    GidTemplate = ib_gid_attr: |it| peek!(it, gid_device).map_or(Check::Fail, check_tables);
    /// A device whose GID table is locked, for the port in question.
    LockedGidTable: check_tables;
    /// The work item that frees an entry.
    GidWork: |work: usize| is_entry(container!(work, entry_work));
    Entry = ib_gid_table_entry;
}

/// An entry is invalid, valid or being deleted, and has a work item that frees it.
fn is_entry(address: usize) -> bool {
    let frees = |it| Os::with_symbol(it, |symbol| symbol.function.starts_with(b"free_gid_work"));
    peek!(address, entry_state).is_some_and(|it| (1..=3).contains(&it))
        && peek!(layout().entry_gid.place(address), gid_device).is_some_and(is_device)
        && peek!(address, entry_work_function).and_then(frees) == Some(true)
}

/// Checks an attribute that the running task holds.
fn check_held(address: usize) -> Check {
    let entry = container!(address, entry_gid);
    match is_entry(entry) && peek!(entry, entry_refs).is_some_and(|it| it as i32 > 0) {
        true => peek!(address, gid_device).map_or(Check::Fail, check_tables),
        false => Check::Fail,
    }
}

fn check_tables(address: usize) -> Check {
    if !is_device(address) {
        return Check::Fail;
    }
    // SAFETY: It has just been shown to be a device, and the call that names it holds it.
    let Some(device) = (unsafe { Device::at(address) }) else {
        return Check::Fail;
    };
    let mut tables = device.ports().filter_map(|port| Table::of(device, port));
    match tables.any(|it| it.has_entries()) {
        _ if Private::GidTables.is_refuted() => Check::Fail,
        true => Check::Pass,
        false => Check::Again,
    }
}

/// A copy of what the ledger needs of an entry.
pub(crate) struct GidFacts<'a> {
    pub(crate) key: usize,
    pub(crate) device: &'a Device,
    pub(crate) netdev: Option<&'a Netdev>,
    pub(crate) port: u32,
    pub(crate) index: u32,
    pub(crate) ip_address: Ipv6Addr,
    /// Its count, and whether that includes the table's own reference.
    pub(crate) refs: i32,
    pub(crate) is_in_table: bool,
}

impl<'a> GidFacts<'a> {
    /// Reads the attribute at `key` without faulting. `is_alive` is asked afterwards, and says whether
    /// its entry has been there throughout.
    fn read(
        device: &'a Device,
        key: usize,
        _: &'a Rcu,
        is_alive: impl Fn() -> bool,
    ) -> Option<Self> {
        let (entry, netdev) = (container!(key, entry_gid), peek!(key, gid_netdev)?);
        let facts = Self {
            key,
            device,
            netdev: None,
            port: peek!(key, gid_port)?,
            index: peek!(key, gid_index)?,
            ip_address: memory::peek::<16>(layout().gid_address.place(key))?.into(),
            refs: peek!(entry, entry_refs)? as i32,
            is_in_table: peek!(entry, entry_state)? == layout().entry_valid,
        };
        fence(Acquire);
        is_alive().then(|| Self {
            // SAFETY: A live entry had this netdev, and lets go of it only after a grace period.
            netdev: unsafe { Netdev::at(netdev) },
            ..facts
        })
    }
}

/// One port's table.
struct Table<'a> {
    device: &'a Device,
    slots: usize,
    len: u32,
}

impl<'a> Table<'a> {
    fn of(device: &'a Device, port: u32) -> Option<Self> {
        let mut len = 0;
        // SAFETY: The device is alive, and the helper checks the port.
        let address = unsafe { c::rr_device_gid_table(device.as_ptr(), port, &mut len) };
        if address == 0 {
            return None;
        }
        let at = |offset: u32| (offset != 0).then(|| address.wrapping_add(offset as usize));
        // Where a table has its slots inline, a small number stands in place of the pointer.
        let pointer = at(layout().table_slots_pointer).and_then(peek_word);
        let slots = pointer
            .filter(|it| (*it as isize) < 0)
            .or(at(layout().table_inline_slots));
        let slots = slots.filter(|_| peek!(address, table_len) == Some(len));
        Private::GidTables
            .confirm(slots)
            .map(|slots| Self { device, slots, len })
    }

    /// The address of the entry in a slot. Unless the table is locked, it may have been freed.
    fn entry(&self, index: u32) -> Option<usize> {
        let place = self
            .slots
            .wrapping_add((index as usize).wrapping_mul(size_of::<usize>()));
        let slot = || Private::GidTables.confirm(peek_word(place));
        let entry = (index < self.len).then(slot)?.filter(|it| *it != 0)?;
        let gid = layout().entry_gid.place(entry);
        let fits = is_pointer(entry)
            && peek!(gid, gid_device) == Some(self.device.address())
            && peek!(gid, gid_index) == Some(index)
            && peek!(entry, entry_state).is_some_and(|it| (1..=3).contains(&it));
        // An entry leaves its slot before it is freed, so one that is still there had to fit.
        (slot()? == entry).then(|| Private::GidTables.confirm(fits.then_some(entry)))?
    }

    fn has_entries(&self) -> bool {
        (0..self.len).any(|index| self.entry(index).is_some())
    }

    /// # Safety
    ///
    /// The table does not change for `'a`.
    unsafe fn gid(&self, index: u32) -> Option<&'a Gid> {
        // SAFETY: The caller promises this, and the attribute is part of the entry.
        unsafe { Gid::at(layout().entry_gid.place(self.entry(index)?)) }
    }
}

impl Gid {
    #[inline(always)]
    pub(crate) fn key(&self) -> usize {
        self.address()
    }

    #[inline(always)]
    fn entry(&self) -> &Entry {
        // SAFETY: A `Gid` is that field of an entry, so this address is not zero.
        unsafe { &*(container!(self.address(), entry_gid) as *const Entry) }
    }

    /// Its count, which includes the table's own reference while it has one.
    #[inline(always)]
    pub(crate) fn refs(&self) -> i32 {
        read!(self.entry(), entry_refs) as i32
    }

    /// If this is true, the table's reference was there at any earlier call of `refs`.
    pub(crate) fn is_in_table(&self) -> bool {
        fence(Acquire);
        read!(self.entry(), entry_state) == layout().entry_valid
    }

    pub(crate) fn device(&self) -> Option<&Device> {
        follow!(self, gid_device => Device)
    }

    pub(crate) fn port(&self) -> u32 {
        read!(self, gid_port)
    }

    pub(crate) fn is_roce(&self) -> bool {
        // SAFETY: The device is alive, and the helper checks the port.
        let is_roce = |it: &Device| unsafe { c::rr_port_is_roce(it.as_ptr(), self.port()) };
        self.device().is_some_and(is_roce)
    }

    pub(crate) fn facts<'a>(&'a self, rcu: &'a Rcu) -> Option<GidFacts<'a>> {
        GidFacts::read(self.device()?, self.key(), rcu, || true)
    }
}

impl GidTemplate {
    /// The entry that has been made from it.
    pub(crate) fn entry(&self) -> Option<&Gid> {
        let table = Table::of(follow!(self, gid_device => Device)?, read!(self, gid_port))?;
        let index = read!(self, gid_index);
        // SAFETY: The table is locked during the borrow.
        unsafe { table.gid(index) }
    }
}

impl LockedGidTable {
    pub(crate) fn entry(&self, port: u32, index: u32) -> Option<&Gid> {
        // Where ports are one byte, the rest of the register holds anything.
        let port = port
            & u32::MAX.wrapping_shr(32u32.wrapping_sub(layout().gid_port.size.wrapping_mul(8)));
        // SAFETY: This is a view of a device, whose table is locked during the borrow.
        unsafe { Table::of(Device::at(self.address())?, port)?.gid(index) }
    }
}

impl GidWork {
    pub(crate) fn entry(&self) -> Option<&Gid> {
        let entry = outer!(self, entry_work => Entry)?;
        // SAFETY: It is part of the entry.
        unsafe { Gid::at(place!(entry, entry_gid)) }
    }
}

impl ReleasedDevice {
    /// The entry with this key, if the table still has it.
    pub(crate) fn leftover_gid(&self, key: usize, index: u32) -> Option<&Gid> {
        let tables = self.ports().filter_map(|port| Table::of(self, port));
        // SAFETY: Nothing changes the tables of a device that is being freed.
        let mut entries = tables.filter_map(|table| unsafe { table.gid(index) });
        entries.find(|gid| gid.key() == key)
    }
}

impl HeldDevice {
    /// Visits each entry that has references. No lock keeps it from being freed meanwhile, so `gone` is
    /// then given its key. Neither may sleep, but this may.
    pub(crate) fn for_each_gid(
        &self,
        mut visit: impl FnMut(&GidFacts<'_>),
        mut gone: impl FnMut(usize),
    ) {
        // Returns `None` past the end of the table.
        let mut look = |device: &PinnedDevice, port: u32, index: u32| {
            let table = Table::of(device, port).filter(|table| index < table.len)?;
            if let Some(entry) = table.entry(index) {
                let (key, rcu) = (layout().entry_gid.place(entry), Rcu::lock());
                // One with no references is waiting to be freed, by work that may be past our hook.
                let is_alive =
                    || peek!(entry, entry_refs) > Some(0) && table.entry(index) == Some(entry);
                if let Some(facts) = GidFacts::read(device, key, &rcu, is_alive) {
                    visit(&facts);
                    if !is_alive() {
                        gone(key);
                    }
                }
            }
            Some(())
        };
        for port in self.pinned(|device| device.ports()).into_iter().flatten() {
            for index in 0..=u32::MAX {
                if self
                    .pinned(|device| look(device, port, index))
                    .flatten()
                    .is_none()
                {
                    break;
                }
                Os::relax();
            }
        }
    }
}
