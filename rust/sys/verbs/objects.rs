// SPDX-License-Identifier: GPL-2.0

//! The objects that verbs create.

use super::{
    Device,
    Gid,
    Resource, //
};
use crate::bindings as c;

views! {
    Context(c::ib_ucontext);
    Pd(c::ib_pd);
    Cq(c::ib_cq);
    Qp(c::ib_qp);
    Srq(c::ib_srq);
    Mr(c::ib_mr);
    Mw(c::ib_mw);
    Ah(c::ib_ah);
    Xrcd(c::ib_xrcd);
    Wq(c::ib_wq);
    /// A process's handle on an object that exists.
    Uobject(c::ib_uobject);
    /// A handle whose destruction has been tried. Its object is there only if that failed.
    Destroyed(c::ib_uobject);
}

macro_rules! each {
    ($($view:ident),+ => $methods:tt) => { $(impl $view $methods)+ };
}

each!(Context, Pd, Cq, Qp, Srq, Mr, Mw, Ah, Xrcd, Wq => {
    pub(crate) fn device(&self) -> Option<&Device> {
        follow!(self, device => Device)
    }
});

each!(Pd, Cq, Qp, Srq, Xrcd, Wq => {
    #[inline(always)]
    pub(crate) fn key(&self) -> usize {
        place!(self, usecnt) as usize
    }

    pub(crate) fn usecnt(&self) -> i32 {
        read!(self, usecnt.counter)
    }
});

each!(Context, Mr, Mw, Ah => {
    pub(crate) fn key(&self) -> usize {
        self.0.get() as usize
    }
});

each!(Qp, Srq, Mr, Mw, Ah, Wq => {
    pub(crate) fn pd(&self) -> Option<&Pd> {
        follow!(self, pd => Pd)
    }
});

each!(Pd, Cq => {
    /// The context of one that a process made.
    pub(crate) fn context_key(&self) -> Option<usize> {
        // A CQ's handle is a larger structure that starts with the plain one.
        let handle = follow!(self, uobject => Uobject)?;
        Some(read!(handle, context) as usize)
    }

    pub(crate) fn resource(&self) -> Option<&Resource> {
        let resource = place!(self, res);
        // SAFETY: It is part of the object.
        unsafe { Resource::from_ptr(resource) }
    }
});

impl Cq {
    /// The function that the provider calls, if a kernel client supplied its own.
    pub(in crate::sys) fn own_handler(&self) -> Option<usize> {
        let is_own = read!(self, wc).is_null() && read!(self, uobject).is_null();
        read!(self, comp_handler)
            .filter(|_| is_own)
            .map(|it| it as usize)
    }
}

impl Qp {
    pub(crate) fn number(&self) -> u32 {
        read!(self, qp_num)
    }

    /// An XRC target is given a PD and CQs, and drops them as soon as it is made.
    pub(crate) fn is_xrc_target(&self) -> bool {
        read!(self, qp_type) == c::IB_QPT_XRC_TGT
    }

    pub(crate) fn cqs(&self) -> [Option<&Cq>; 2] {
        [follow!(self, send_cq => Cq), follow!(self, recv_cq => Cq)]
    }

    pub(crate) fn srq(&self) -> Option<&Srq> {
        follow!(self, srq => Srq)
    }

    pub(crate) fn gid_keys(&self) -> [usize; 2] {
        [read!(self, av_sgid_attr), read!(self, alt_path_sgid_attr)].map(|it| it as usize)
    }
}

impl Srq {
    pub(crate) fn cq(&self) -> Option<&Cq> {
        follow!(self, ext.cq => Cq)
    }

    pub(crate) fn xrcd(&self) -> Option<&Xrcd> {
        let is_xrc = read!(self, srq_type) == c::IB_SRQT_XRC;
        is_xrc.then(|| follow!(self, ext.__bindgen_anon_1.xrc.xrcd => Xrcd))?
    }
}

impl Mw {
    pub(crate) fn rkey(&self) -> u32 {
        read!(self, rkey)
    }
}

impl Ah {
    pub(crate) fn gid(&self) -> Option<&Gid> {
        follow!(self, sgid_attr => Gid)
    }
}

impl Wq {
    pub(crate) fn number(&self) -> u32 {
        read!(self, wq_num)
    }

    pub(crate) fn cq(&self) -> Option<&Cq> {
        follow!(self, cq => Cq)
    }
}

/// An object of any kind that verbs create.
#[derive(Clone, Copy)]
pub(crate) enum Verb<'a> {
    Context(&'a Context),
    Pd(&'a Pd),
    Cq(&'a Cq),
    Qp(&'a Qp),
    Srq(&'a Srq),
    Mr(&'a Mr),
    Mw(&'a Mw),
    Ah(&'a Ah),
    Xrcd(&'a Xrcd),
    Wq(&'a Wq),
    Cm(&'a super::CmId),
}

impl Uobject {
    pub(crate) fn object(&self) -> Option<Verb<'_>> {
        let kind = read!(self, uapi_object);
        // SAFETY: A handle's type lasts as long as the handle's device file.
        let kind = unsafe { kind.as_ref() }?.id;
        match kind {
            c::UVERBS_OBJECT_PD => follow!(self, object => Pd).map(Verb::Pd),
            c::UVERBS_OBJECT_CQ => follow!(self, object => Cq).map(Verb::Cq),
            c::UVERBS_OBJECT_QP => follow!(self, object => Qp).map(Verb::Qp),
            c::UVERBS_OBJECT_SRQ => follow!(self, object => Srq).map(Verb::Srq),
            c::UVERBS_OBJECT_MR => follow!(self, object => Mr).map(Verb::Mr),
            c::UVERBS_OBJECT_MW => follow!(self, object => Mw).map(Verb::Mw),
            c::UVERBS_OBJECT_XRCD => follow!(self, object => Xrcd).map(Verb::Xrcd),
            c::UVERBS_OBJECT_WQ => follow!(self, object => Wq).map(Verb::Wq),
            _ => None,
        }
    }
}

impl Destroyed {
    /// The object, if a process asked for it to go and was told that it is busy. When a process
    /// exits, the core meets `EBUSY` as a matter of course and tries again later.
    pub(crate) fn refused(&self, reason: u32, status: i32) -> Option<Verb<'_>> {
        let busy = status == kernel::error::code::EBUSY.to_errno();
        if !busy || reason != c::RDMA_REMOVE_DESTROY {
            return None;
        }
        // SAFETY: The destroy failed, so the handle still has its object.
        unsafe { Uobject::from_ptr(self.0.get()) }?.object()
    }
}
