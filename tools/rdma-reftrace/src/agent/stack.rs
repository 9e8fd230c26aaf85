// SPDX-License-Identifier: GPL-2.0

//! A program's stack by name, and which of its frames is the program's own call.

use std::fmt;
use std::path::Path;

use super::unwind::Frame;
use crate::format::library::{is_c_library, is_rdma_library};
use crate::format::text::escape;
use crate::symbols::names::{Name, Place};

/// The module keeps no more of a stack.
pub const MAX_FRAMES: usize = 48;

/// The calls of librdmacm that make objects. Programs, too, begin their names with `rdma_`.
const CM_CALLS: [&str; 9] = [
    "rdma_create_id",
    "rdma_create_ep",
    "rdma_create_qp",
    "rdma_create_qp_ex",
    "rdma_create_srq",
    "rdma_get_cm_event",
    "rdma_get_request",
    "rdma_bind_addr",
    "rdma_resolve_addr",
];

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Call {
    /// Of the program or library, as the process saw it.
    pub path: String,
    pub build_id: String,
    pub name: Name,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Stack {
    /// Innermost first. An inlined function has a call of its own.
    pub calls: Vec<Call>,
    /// The first call outside the RDMA libraries.
    pub lead: usize,
}

/// As the module prints a frame.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (function, path) = (escape(&self.name.function), escape(&self.path));
        match &self.name.place {
            Place::Line { file, line } => {
                return write!(f, "{}:{line} {function} [{path}]", escape(file))
            }
            Place::Offset { offset, size } => write!(f, "{function}+{offset:#x}/{size:#x}")?,
            Place::Address(address) => write!(f, "{address:#x}")?,
        }
        write!(f, " [{}]", format!("{path} {}", self.build_id).trim_end())
    }
}

impl Call {
    fn is_in_rdma_library(&self) -> bool {
        is_rdma_library(&self.path)
    }

    /// Much of the API is inline functions, which are compiled into the program.
    fn is_in_rdma_header(&self) -> bool {
        let Place::Line { file, .. } = &self.name.place else {
            let function = &self.name.function;
            return function.starts_with("__ibv_") || function.starts_with("___ibv_");
        };
        let file = Path::new(file);
        let is_verbs = file.parent().is_some_and(|it| it.ends_with("infiniband"));
        is_verbs || file.ends_with("rdma/rdma_verbs.h") || file.ends_with("rdma/rdma_cma.h")
    }

    fn is_rdma_api(&self) -> bool {
        let function = self.name.function.as_str();
        function.starts_with("ibv_") || CM_CALLS.contains(&function)
    }
}

fn lead(calls: &[Call]) -> Option<usize> {
    // Before the libraries may come a sanitizer's `ioctl`. In a static program, only the names of
    // their functions tell where they end.
    let start = (calls.iter().position(Call::is_in_rdma_library))
        .or_else(|| Some(calls.iter().rposition(Call::is_rdma_api)? + 1));
    (start.unwrap_or(0)..calls.len()).find(|&index| {
        let call = &calls[index];
        !(call.is_in_rdma_library() || call.is_in_rdma_header() || is_c_library(&call.path))
    })
}

impl Stack {
    /// `None` if the frames do not reach past the RDMA libraries.
    pub fn of(frames: &[Frame]) -> Option<Self> {
        let mut calls = Vec::new();
        for frame in frames.iter().take_while(|it| it.mapping.region.is_file()) {
            let binary = frame.mapping.binary().filter(|_| frame.code.is_some());
            let unread = [Name::bare(frame.offset.wrapping_add(1))];
            let names = frame.code.as_ref().map_or(&unread[..], |it| &it.names);
            calls.extend(names.iter().map(|name| Call {
                path: frame.mapping.region.shown_path(),
                build_id: binary.map_or_else(String::new, |it| it.build_id.borrow().clone()),
                name: name.clone(),
            }));
        }
        calls.truncate(MAX_FRAMES);
        let lead = lead(&calls)?;
        Some(Stack { calls, lead })
    }
}
