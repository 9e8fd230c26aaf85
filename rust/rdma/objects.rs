// SPDX-License-Identifier: GPL-2.0

//! The objects that verbs create.

use super::{
    device::is_device,
    layout::layout,
    CmId,
    Device,
    Gid,
    Resource, //
};
use crate::os::{
    error::EBUSY,
    memory,
    value::Check, //
};
use core::net::Ipv6Addr;

/// Each row is a kind of object, its field for its device, and its `usecnt` if it has one.
macro_rules! verbs {
    ($($view:ident: $device:ident $(, $usecnt:ident)?;)+) => {
        views! { $($view: has_device!($device);)+ }

        $(impl $view {
            pub(crate) fn device(&self) -> Option<&Device> {
                follow!(self, $device => Device)
            }

            #[inline(always)]
            pub(crate) fn key(&self) -> usize {
                None$(.or(Some(place!(self, $usecnt))))?.unwrap_or(self.address())
            }

            #[inline(always)]
            fn usecnt(&self) -> Option<i32> {
                None$(.or(Some(read!(self, $usecnt) as i32)))?
            }
        })+

        /// An object of any kind that verbs or the CM create.
        #[derive(Clone, Copy)]
        pub(crate) enum Verb<'a> {
            $($view(&'a $view),)+
            Cm(&'a CmId),
        }

        impl<'a> Verb<'a> {
            pub(crate) fn key(self) -> usize {
                match self {
                    $(Self::$view(it) => it.key(),)+
                    Self::Cm(it) => it.key(),
                }
            }

            pub(crate) fn device(self) -> Option<&'a Device> {
                match self {
                    $(Self::$view(it) => it.device(),)+
                    Self::Cm(it) => it.device(),
                }
            }

            pub(crate) fn usecnt(self) -> Option<i32> {
                match self {
                    $(Self::$view(it) => it.usecnt(),)+
                    Self::Cm(_) => None,
                }
            }
        }
    };
}

verbs! {
    Context: context_device;
    Pd: pd_device, pd_usecnt;
    Cq: cq_device, cq_usecnt;
    Qp: qp_device, qp_usecnt;
    Srq: srq_device, srq_usecnt;
    Mr: mr_device;
    Mw: mw_device;
    Ah: ah_device;
    Xrcd: xrcd_device, xrcd_usecnt;
    Wq: wq_device, wq_usecnt;
}

views! {
    /// A process's handle on an object that exists.
    Uobject: check_handle;
    /// A handle that is being destroyed. Afterwards its object is there only if that failed.
    Destroyed: check_handle;
    /// A handle that a command has finished with.
    Released: check_handle;
    /// The GID of a multicast group.
    McastAddress;
}

fn check_handle(address: usize) -> Check {
    let has_type = peek!(address, handle_type)
        .and_then(|it| peek!(it, handle_type_id))
        .is_some();
    match peek!(address, handle_context).filter(|_| has_type) {
        None => Check::Fail,
        Some(0) => Check::Unsure,
        Some(context) => peek!(context, context_device).is_some_and(is_device).into(),
    }
}

impl<'a> Verb<'a> {
    /// The PD that it holds.
    pub(crate) fn pd(self) -> Option<&'a Pd> {
        match self {
            Self::Qp(it) if !it.is_xrc_target() => follow!(it, qp_pd => Pd),
            Self::Srq(it) => follow!(it, srq_pd => Pd),
            Self::Mr(it) => follow!(it, mr_pd => Pd),
            Self::Mw(it) => follow!(it, mw_pd => Pd),
            Self::Ah(it) => follow!(it, ah_pd => Pd),
            Self::Wq(it) => follow!(it, wq_pd => Pd),
            _ => None,
        }
    }

    /// The address of the provider's function that destroys it, or zero.
    pub(crate) fn destructor(self) -> usize {
        self.device().map_or(0, |device| match self {
            Self::Pd(_) => read!(device, device_dealloc_pd),
            Self::Cq(_) => read!(device, device_destroy_cq),
            Self::Qp(_) => read!(device, device_destroy_qp),
            Self::Srq(_) => read!(device, device_destroy_srq),
            Self::Mr(_) => read!(device, device_dereg_mr),
            Self::Mw(_) => read!(device, device_dealloc_mw),
            Self::Ah(_) => read!(device, device_destroy_ah),
            Self::Xrcd(_) => read!(device, device_dealloc_xrcd),
            Self::Wq(_) => read!(device, device_destroy_wq),
            Self::Context(_) | Self::Cm(_) => 0,
        })
    }

    /// The context of a PD or a CQ that a process made.
    pub(crate) fn context_key(self) -> Option<usize> {
        let handle = match self {
            Self::Pd(it) => follow!(it, pd_handle => Uobject),
            // A CQ's handle is a larger structure that starts with the plain one.
            Self::Cq(it) => follow!(it, cq_handle => Uobject),
            _ => None,
        }?;
        Some(read!(handle, handle_context))
    }
}

impl Pd {
    pub(crate) fn resource(&self) -> Option<&Resource> {
        // SAFETY: It is part of the object.
        unsafe { Resource::at(place!(self, pd_resource)) }
    }
}

impl Cq {
    pub(crate) fn resource(&self) -> Option<&Resource> {
        // SAFETY: It is part of the object.
        unsafe { Resource::at(place!(self, cq_resource)) }
    }

    /// The function that the provider calls, if a kernel client supplied its own.
    pub(super) fn own_handler(&self) -> Option<usize> {
        let is_own = read!(self, cq_completions) == 0 && read!(self, cq_handle) == 0;
        is_own.then(|| read!(self, cq_handler))
    }
}

impl Qp {
    pub(crate) fn number(&self) -> u32 {
        read!(self, qp_number)
    }

    pub(crate) fn resource(&self) -> Option<&Resource> {
        // SAFETY: It is part of the object.
        unsafe { Resource::at(place!(self, qp_resource)) }
    }

    /// The address of the provider's function that a drain of one of its queues depends on, or zero.
    pub(crate) fn drainer(&self, is_send: bool) -> usize {
        let functions = self.device().map(|it| match is_send {
            true => [read!(it, device_drain_sq), read!(it, device_post_send)],
            false => [read!(it, device_drain_rq), read!(it, device_post_recv)],
        });
        functions
            .into_iter()
            .flatten()
            .find(|it| *it != 0)
            .unwrap_or(0)
    }

    /// An XRC target is given a PD and CQs, and drops them as soon as it is made.
    pub(crate) fn is_xrc_target(&self) -> bool {
        read!(self, qp_type) == layout().qp_xrc_target
    }

    pub(crate) fn cqs(&self) -> [Option<&Cq>; 2] {
        [
            follow!(self, qp_send_cq => Cq),
            follow!(self, qp_recv_cq => Cq),
        ]
    }

    pub(crate) fn srq(&self) -> Option<&Srq> {
        follow!(self, qp_srq => Srq)
    }

    pub(crate) fn gid_keys(&self) -> [usize; 2] {
        [read!(self, qp_gid), read!(self, qp_alternate_gid)]
    }
}

impl Srq {
    /// Whether restrack has a list of SRQs on this kernel.
    pub(crate) fn is_listed() -> bool {
        layout().list_srq < layout().lists
    }

    pub(crate) fn cq(&self) -> Option<&Cq> {
        follow!(self, srq_cq => Cq)
    }

    pub(crate) fn xrcd(&self) -> Option<&Xrcd> {
        let is_xrc = read!(self, srq_type) == layout().srq_xrc;
        is_xrc.then(|| follow!(self, srq_xrcd => Xrcd))?
    }
}

impl Mr {
    /// Its address as peers name it, and its length. Some kernels and providers leave them zero.
    pub(crate) fn range(&self) -> (u64, u64) {
        (
            read!(self, mr_address) as u64,
            read!(self, mr_length) as u64,
        )
    }

    /// The local key and the remote one.
    pub(crate) fn keys(&self) -> (u32, u32) {
        (read!(self, mr_lkey), read!(self, mr_rkey))
    }
}

impl Mw {
    pub(crate) fn rkey(&self) -> u32 {
        read!(self, mw_rkey)
    }
}

impl Ah {
    pub(crate) fn gid(&self) -> Option<&Gid> {
        follow!(self, ah_gid => Gid)
    }
}

impl Wq {
    pub(crate) fn number(&self) -> u32 {
        read!(self, wq_number)
    }

    pub(crate) fn cq(&self) -> Option<&Cq> {
        follow!(self, wq_cq => Cq)
    }
}

impl McastAddress {
    pub(crate) fn get(&self) -> Option<Ipv6Addr> {
        memory::peek::<16>(self.address()).map(Ipv6Addr::from)
    }
}

impl Uobject {
    pub(crate) fn key(&self) -> usize {
        self.address()
    }

    pub(crate) fn id(&self) -> u32 {
        read!(self, handle_id)
    }

    pub(crate) fn context(&self) -> Option<&Context> {
        follow!(self, handle_context => Context)
    }

    fn kind(&self) -> Option<u32> {
        let kind = read!(self, handle_type);
        // SAFETY: A handle's type lasts as long as the handle's device file.
        (kind != 0).then(|| unsafe { layout().handle_type_id.read(kind) })
    }

    /// The number of its type, if that is a provider's own and there is an object to destroy.
    pub(crate) fn vendors_kind(&self) -> Option<u32> {
        let kind = self
            .kind()
            .filter(|it| *it >= layout().handle_first_vendors);
        kind.filter(|_| read!(self, handle_object) != 0)
    }

    pub(crate) fn object(&self) -> Option<Verb<'_>> {
        let kinds = layout();
        match self.kind()? {
            it if it == kinds.handle_pd => follow!(self, handle_object => Pd).map(Verb::Pd),
            it if it == kinds.handle_cq => follow!(self, handle_object => Cq).map(Verb::Cq),
            it if it == kinds.handle_qp => follow!(self, handle_object => Qp).map(Verb::Qp),
            it if it == kinds.handle_srq => follow!(self, handle_object => Srq).map(Verb::Srq),
            it if it == kinds.handle_mr => follow!(self, handle_object => Mr).map(Verb::Mr),
            it if it == kinds.handle_mw => follow!(self, handle_object => Mw).map(Verb::Mw),
            it if it == kinds.handle_ah => follow!(self, handle_object => Ah).map(Verb::Ah),
            it if it == kinds.handle_xrcd => follow!(self, handle_object => Xrcd).map(Verb::Xrcd),
            it if it == kinds.handle_wq => follow!(self, handle_object => Wq).map(Verb::Wq),
            _ => None,
        }
    }
}

impl Destroyed {
    /// Its object must not be read through this.
    fn handle(&self) -> Option<&Uobject> {
        // SAFETY: The handle itself is still there.
        unsafe { Uobject::at(self.address()) }
    }

    pub(super) fn kind(&self) -> Option<u32> {
        self.handle()?.kind()
    }

    /// Its key, if it is for an object of a provider's own.
    pub(crate) fn vendors_key(&self) -> Option<usize> {
        let is_vendors = self.kind()? >= layout().handle_first_vendors;
        is_vendors.then(|| self.address())
    }

    /// The key of its object, which may have gone.
    pub(crate) fn object_key(&self) -> Option<usize> {
        self.vendors_key()
            .or_else(|| Some(self.handle()?.object()?.key()))
    }

    /// Whether it goes because its process has ended, or has closed the device.
    pub(crate) fn is_cleanup(reason: u32) -> bool {
        reason == layout().remove_close
    }

    /// Whether it goes because its process has asked for that.
    pub(crate) fn is_asked_for(reason: u32) -> bool {
        reason == layout().remove_destroy
    }

    /// The object, if a process asked for it to go and was told that it is busy. When a process
    /// exits, the core meets `EBUSY` as a matter of course and tries again later.
    pub(crate) fn refused(&self, reason: u32, status: i32) -> Option<Verb<'_>> {
        if status != EBUSY.to_errno() || !Self::is_asked_for(reason) {
            return None;
        }
        // SAFETY: The destroy failed, so the handle still has its object.
        unsafe { Uobject::at(self.address()) }?.object()
    }
}

impl Released {
    /// The object, if the command had it to itself and so may have changed it.
    pub(crate) fn changed(&self, mode: u32) -> Option<Verb<'_>> {
        if mode != layout().lookup_write {
            return None;
        }
        // SAFETY: The command still has the handle, whose object is null if it has been destroyed.
        unsafe { Uobject::at(self.address()) }?.object()
    }
}
