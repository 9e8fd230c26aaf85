// SPDX-License-Identifier: GPL-2.0

//! Soft-RoCE's pools, whose elements have counts of their own.

use super::{
    layout::{
        is_list_head,
        layout,
        Field, //
    },
    Device, //
};
use crate::os::{
    memory::copy_name,
    value::Check, //
};

views! {
    RxePool = rxe_pool: is_pool;
    RxeElement = rxe_pool_elem: check_element;
    /// An element that a get was tried on. It is sure to be there only if that worked.
    RxeAttempt: check_element;
    /// What an element is embedded in.
    RxeObject: super::view::is_readable;
}

/// The longest name of a pool.
type PoolName = [u8; 16];

/// A pool is part of an `rxe_dev`, which starts with its `ib_device`, and has a name like `qp`.
fn is_pool(address: usize) -> bool {
    let is_word = |text: &[u8]| {
        !text.is_empty() && text.iter().all(|it| it.is_ascii_lowercase() || *it == b'_')
    };
    has_device!(pool_device)(address)
        && peek!(address, pool_name)
            .is_some_and(|it| is_word(copy_name(it, &mut PoolName::default())))
}

fn check_element(address: usize) -> Check {
    let Some(pool) = peek!(address, element_pool) else {
        return Check::Fail;
    };
    // A pool that is full refuses an element before it has set it up.
    if pool == 0 {
        return Check::Unsure;
    }
    let object = peek!(pool, pool_element_offset).map(|offset| address.wrapping_sub(offset));
    Check::from(
        is_pool(pool)
            && peek!(address, element_object) == object
            && is_list_head(layout().element_waiters.place(address)),
    )
}

impl RxePool {
    pub(crate) fn element<'a>(&self, object: &'a RxeObject) -> Option<&'a RxeElement> {
        let element = object
            .address()
            .wrapping_add(read!(self, pool_element_offset));
        // SAFETY: An `RxeObject` is only ever seen beside the pool that returned it.
        unsafe { RxeElement::at(element) }
    }
}

impl RxeAttempt {
    pub(crate) fn element(&self, result: i32) -> Option<&RxeElement> {
        // SAFETY: The get worked, so the caller holds the element.
        (result != 0).then(|| unsafe { RxeElement::at(self.address()) })?
    }
}

impl RxeElement {
    #[inline(always)]
    pub(crate) fn key(&self) -> usize {
        place!(self, element_refs)
    }

    #[inline(always)]
    pub(crate) fn refs(&self) -> i32 {
        read!(self, element_refs) as i32
    }

    pub(crate) fn index(&self) -> u32 {
        read!(self, element_index)
    }

    pub(crate) fn pool_name<'a>(&self, buffer: &'a mut PoolName) -> &'a [u8] {
        let name = follow!(self, element_pool => RxePool).map_or(0, |it| read!(it, pool_name));
        copy_name(name, buffer)
    }

    pub(crate) fn device(&self) -> Option<&Device> {
        follow!(follow!(self, element_pool => RxePool)?, pool_device => Device)
    }
}
