// SPDX-License-Identifier: GPL-2.0

//! Drivers' groups of counters.

use crate::os::{
    cpu::PerCpuCounters,
    error::{
        Result,
        EEXIST,
        EINVAL, //
    },
    module::Module,
    platform::{
        Array,
        List,
        NoMemory, //
    }, //
};

const COUNTERS_MAX: usize = 1024;

pub(crate) struct Group {
    /// The addresses of the driver's structure and of its module.
    key: usize,
    owner: usize,
    name: Array<u8>,
    names: Array<u8>,
    values: PerCpuCounters,
    /// The sums at the last reset. Zeroing other CPUs' counters would race with their adding.
    bases: Array<u64>,
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace)
        .filter(|it| !it.is_empty())
}

impl Group {
    pub(crate) fn name(&self) -> &[u8] {
        &self.name
    }

    pub(crate) fn value(&self, id: usize) -> Option<u64> {
        Some(self.values.sum(id)?.wrapping_sub(*self.bases.get(id)?))
    }

    pub(crate) fn counters(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let names = words(&self.names).enumerate();
        names.filter_map(|(id, name)| Some((name, self.value(id)?)))
    }

    pub(crate) fn reset(&mut self) {
        for (id, base) in self.bases.iter_mut().enumerate() {
            *base = self.values.sum(id).unwrap_or(0);
        }
    }
}

#[derive(Default)]
pub(crate) struct Groups(List<Group>);

impl Groups {
    pub(crate) fn get(&self, index: usize) -> Option<&Group> {
        self.0.iter().nth(index)
    }

    /// The group of the driver's structure at `key`.
    pub(crate) fn find(&mut self, key: usize) -> Option<&mut Group> {
        self.0.iter_mut().find(|it| it.key == key)
    }

    pub(crate) fn remove_all_of(&mut self, module: &Module) {
        self.0.retain(|group| group.owner != module.address());
    }

    /// Returns where the driver is to count.
    pub(crate) fn add(
        &mut self,
        key: usize,
        owner: usize,
        name: &[u8],
        names: &[u8],
    ) -> Result<*mut u64> {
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
        let copy =
            |text: &[u8]| Array::try_new(text.len(), |it| text.get(it).copied().ok_or(NoMemory));
        let group = Group {
            key,
            owner,
            name: copy(name)?,
            names: copy(names)?,
            values: PerCpuCounters::new(len)?,
            bases: Array::new(len, || 0)?,
        };
        let values = group.values.as_ptr();
        self.0.push(group)?;
        Ok(values)
    }
}
