// SPDX-License-Identifier: GPL-2.0

//! What providers add to verbs: their own types of object, and mlx5's DC targets.

use super::{
    layout::{
        layout,
        Field, //
    },
    view::is_readable,
    Device,
    Qp, //
};
use crate::os::memory::peek_user;

views! {
    /// A type of handle, as uverbs knows it.
    HandleType = uverbs_api_object: is_handle_type;
}

/// A type leads to the function that destroys its objects.
fn is_handle_type(address: usize) -> bool {
    let methods = peek!(address, handle_type_methods);
    let destructor = methods.and_then(|methods| peek!(methods, methods_destroy));
    peek!(address, handle_type_id).is_some() && destructor.is_some_and(is_readable)
}

impl HandleType {
    #[inline(always)]
    pub(crate) fn is_vendors(&self) -> bool {
        read!(self, handle_type_id) >= layout().handle_first_vendors
    }
}

/// A provider's list of definitions can lead to other lists. mlx5's are three deep, and its longest
/// has some 20 entries. These bounds only end a search that has gone astray.
const DEPTH: u32 = 4;
const ENTRIES: usize = 256;

fn find_type(list: usize, id: u32, depth: u32) -> Option<usize> {
    let (layout, deeper) = (layout(), depth.checked_sub(1)?);
    let places = (list..=usize::MAX).step_by(layout.definition_size.max(1) as usize);
    let entry = |place| peek!(place, definition_kind).zip(peek!(place, definition_target));
    let entries = places.take(ENTRIES).map_while(entry);
    let mut entries = entries.take_while(|(kind, _)| *kind != layout.definition_end);
    entries.find_map(|(kind, target)| match kind {
        _ if kind == layout.definition_list => find_type(target, id, deeper),
        _ if kind == layout.definition_type => {
            (peek!(target, declared_id) == Some(id)).then_some(target)
        }
        _ => None,
    })
}

impl Device {
    /// The address of the variable that declares one of its provider's own types. The kernel's macro
    /// names that variable after the type, as in `mlx5_ib_object_MLX5_IB_OBJECT_DEVX_UMEM`.
    pub(crate) fn declaration_of(&self, id: u32) -> Option<usize> {
        find_type(read!(self, device_definitions), id, DEPTH)
    }

    fn is_mlx5(&self) -> bool {
        read!(self, device_driver_id) == layout().driver_mlx5
    }

    /// Whether the type with this number is mlx5's page of doorbells.
    pub(crate) fn is_uar_type(&self, id: u32) -> bool {
        self.is_mlx5() && id == layout().mlx5_type_uar
    }
}

impl Qp {
    /// The number of an mlx5 DC target that a process has just made ready to receive. The driver keeps
    /// that number out of the QP, so it is read from the answer to the process, which `udata` leads to.
    pub(crate) fn dct_number(&self, udata: usize) -> Option<u32> {
        let (layout, device) = (layout(), self.device()?);
        // The driver's other type of QP, a DC initiator, has its number in the usual place.
        let is_dct =
            device.is_mlx5() && read!(self, qp_type) == layout.qp_of_driver && self.number() == 0;
        let response = is_dct.then(|| peek!(udata, udata_response))??;
        peek_user(layout.response_dct_number.place(response))
    }
}
