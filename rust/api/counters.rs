// SPDX-License-Identifier: GPL-2.0

//! Drivers' groups of counters.

use super::text;
use crate::{
    bindings::reftrace_counter_group,
    report::Escaped,
    state,
    sys::{
        cpu::PerCpuCounters,
        module::Module, //
    }, //
};
use kernel::prelude::*;

const COUNTERS_MAX: usize = 1024;

pub(crate) struct Group {
    /// The addresses of the driver's structure and of its module.
    key: usize,
    owner: usize,
    name: KVec<u8>,
    names: KVec<u8>,
    values: PerCpuCounters,
    /// The sums at the last reset. Zeroing other CPUs' counters would race with their adding.
    bases: KVec<u64>,
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace)
        .filter(|it| !it.is_empty())
}

impl Group {
    pub(crate) fn name(&self) -> &[u8] {
        &self.name
    }

    fn value(&self, id: usize) -> Option<u64> {
        Some(self.values.sum(id)?.wrapping_sub(*self.bases.get(id)?))
    }

    pub(crate) fn counters(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let names = words(&self.names).enumerate();
        names.filter_map(|(id, name)| Some((name, self.value(id)?)))
    }
}

#[derive(Default)]
pub(crate) struct Groups(KVec<Group>);

impl Groups {
    pub(crate) fn get(&self, index: usize) -> Option<&Group> {
        self.0.get(index)
    }

    pub(crate) fn remove_all_of(&mut self, module: &Module) {
        self.0.retain(|group| group.owner != module.address());
    }

    /// Returns where the driver is to count.
    fn add(&mut self, key: usize, owner: usize, name: &[u8], names: &[u8]) -> Result<*mut u64> {
        if let Some(group) = self.0.iter().find(|it| it.key == key) {
            return Ok(group.values.as_ptr());
        }
        if self.0.iter().any(|it| it.name() == name) {
            return Err(EEXIST);
        }
        let len = words(names).count();
        if !(1..=COUNTERS_MAX).contains(&len) || name.is_empty() {
            return Err(EINVAL);
        }
        let copy = |text| {
            let mut copy = KVec::new();
            copy.extend_from_slice(text, GFP_KERNEL).map(|()| copy)
        };
        let group = Group {
            key,
            owner,
            name: copy(name)?,
            names: copy(names)?,
            values: PerCpuCounters::new(len)?,
            bases: KVec::from_elem(0, len, GFP_KERNEL)?,
        };
        let values = group.values.as_ptr();
        self.0.push(group, GFP_KERNEL)?;
        Ok(values)
    }
}

fn with_group(key: usize, f: impl FnOnce(&mut Group)) -> Option<()> {
    let mut groups = state()?.groups.lock();
    groups.0.iter_mut().find(|it| it.key == key).map(f)
}

/// # Safety
///
/// `group` and its texts are valid, and it is not used after `owner` has run its exit function.
#[no_mangle]
unsafe extern "C" fn __reftrace_counters_register(
    group: *mut reftrace_counter_group,
    owner: usize,
) -> c_int {
    // SAFETY: The caller promises this. Only `values` ever changes.
    let (name, names) = unsafe { (text(&(*group).name), text(&(*group).counters)) };
    let state = state().ok_or(ENODEV);
    match state.and_then(|it| it.groups.lock().add(group as usize, owner, name, names)) {
        Ok(values) => {
            core::sync::atomic::fence(core::sync::atomic::Ordering::Release);
            // SAFETY: The caller promises this. Those who count meanwhile see null or `values`.
            unsafe { (&raw mut (*group).values).write_volatile(values) };
            0
        }
        Err(error) => {
            crate::own_error!(
                "cannot register counters {}: error {}",
                Escaped(name),
                error.to_errno()
            );
            error.to_errno()
        }
    }
}

/// # Safety
///
/// `values` is valid for writes of `number` counters.
#[no_mangle]
unsafe extern "C" fn __reftrace_counters_read(
    key: usize,
    first: u32,
    number: u32,
    values: *mut u64,
) {
    // SAFETY: The caller promises this.
    let values = unsafe {
        values.write_bytes(0, number as usize);
        core::slice::from_raw_parts_mut(values, number as usize)
    };
    with_group(key, |group| {
        for (value, id) in values.iter_mut().zip(first..=u32::MAX) {
            *value = group.value(id as usize).unwrap_or(0);
        }
    });
}

#[no_mangle]
extern "C" fn __reftrace_counters_dump(key: usize, first: u32, number: u32) {
    with_group(key, |group| {
        for (name, value) in group.counters().skip(first as usize).take(number as usize) {
            let (group, name) = (Escaped(group.name()), Escaped(name));
            pr_info!(
                "{}\n",
                format_args!("driver group={group} name={name} value={value}")
            );
        }
    });
}

#[no_mangle]
extern "C" fn __reftrace_counters_reset(key: usize) {
    with_group(key, |group| {
        for (id, base) in group.bases.iter_mut().enumerate() {
            *base = group.values.sum(id).unwrap_or(0);
        }
    });
}
