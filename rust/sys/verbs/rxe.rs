// SPDX-License-Identifier: GPL-2.0

//! Soft-RoCE's pools, whose elements have counts of their own.

use super::Device;
use crate::{
    bindings as c,
    sys::c_bytes, //
};
use kernel::prelude::*;

views! {
    RxePool(c::rxe_pool);
    RxeElement(c::rxe_pool_elem);
    /// An element that a get was tried on. It is sure to be there only if that worked.
    RxeAttempt(c::rxe_pool_elem);
    /// What an element is embedded in.
    RxeObject(c_void);
}

impl RxePool {
    pub(crate) fn element<'a>(&self, object: &'a RxeObject) -> Option<&'a RxeElement> {
        let element = object.0.get().wrapping_byte_add(read!(self, elem_offset));
        // SAFETY: An `RxeObject` is only ever seen beside the pool that returned it.
        unsafe { RxeElement::from_ptr(element.cast()) }
    }
}

impl RxeAttempt {
    pub(crate) fn element(&self, result: i32) -> Option<&RxeElement> {
        // SAFETY: The get worked, so the caller holds the element.
        (result != 0).then(|| unsafe { RxeElement::from_ptr(self.0.get()) })?
    }
}

impl RxeElement {
    #[inline(always)]
    pub(crate) fn key(&self) -> usize {
        place!(self, ref_cnt) as usize
    }

    #[inline(always)]
    pub(crate) fn refs(&self) -> i32 {
        read!(self, ref_cnt.refcount.refs.counter)
    }

    pub(crate) fn index(&self) -> u32 {
        read!(self, index)
    }

    pub(crate) fn pool_name(&self) -> Option<&[u8]> {
        let name = read!(follow!(self, pool => RxePool)?, name);
        // SAFETY: A pool's name is a literal in the module that is calling.
        Some(unsafe { c_bytes(name) })
    }

    /// An `rxe_dev` starts with its `ib_device`.
    pub(crate) fn device(&self) -> Option<&Device> {
        follow!(follow!(self, pool => RxePool)?, rxe => Device)
    }
}
