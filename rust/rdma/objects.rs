// SPDX-License-Identifier: GPL-2.0

//! The objects that verbs create.

use super::{
    device::is_device,
    layout::{
        layout,
        Field, //
    },
    view::is_readable,
    CmId,
    Device,
    Gid,
    Resource, //
};
use crate::os::{
    memory,
    value::Check, //
};
use core::net::Ipv6Addr;

/// Each row is a kind of object, its structure, its field for its device, and its `usecnt` if it has one.
macro_rules! verbs {
    ($($view:ident = $structure:ident: $device:ident $(, $usecnt:ident)?;)+) => {
        views! { $($view = $structure: has_device!($device);)+ }

        $(impl $view {
            #[inline(always)]
            pub(crate) fn device(&self) -> Option<&Device> {
                follow!(self, $device => Device)
            }

            #[inline(always)]
            pub(crate) fn key(&self) -> usize {
                Self::key_at(self.address())
            }

            /// The key that such an object has, if there is one at `address`.
            #[inline(always)]
            pub(crate) fn key_at(address: usize) -> usize {
                None$(.or(Some(layout().$usecnt.place(address))))?.unwrap_or(address)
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
            #[inline(always)]
            pub(crate) fn key(self) -> usize {
                match self {
                    $(Self::$view(it) => it.key(),)+
                    Self::Cm(it) => it.key(),
                }
            }

            #[inline(always)]
            pub(crate) fn device(self) -> Option<&'a Device> {
                match self {
                    $(Self::$view(it) => it.device(),)+
                    Self::Cm(it) => it.device(),
                }
            }

            #[inline(always)]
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
    Context = ib_ucontext: context_device;
    Pd = ib_pd: pd_device, pd_usecnt;
    Cq = ib_cq: cq_device, cq_usecnt;
    Qp = ib_qp: qp_device, qp_usecnt;
    Srq = ib_srq: srq_device, srq_usecnt;
    Mr = ib_mr: mr_device;
    Mw = ib_mw: mw_device;
    Ah = ib_ah: ah_device;
    Xrcd = ib_xrcd: xrcd_device, xrcd_usecnt;
    Wq = ib_wq: wq_device, wq_usecnt;
}

views! {
    /// A process's handle on an object that exists.
    Uobject = ib_uobject: check_handle;
    /// A handle that is being destroyed. Afterwards its object is there only if that failed.
    Destroyed = ib_uobject: check_handle;
    /// The GID of a multicast group.
    McastAddress: is_readable;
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
    #[inline(always)]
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
    #[inline(always)]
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
    #[inline(always)]
    pub(crate) fn context_key(self) -> Option<usize> {
        let handle = match self {
            Self::Pd(it) => follow!(it, pd_handle => Uobject),
            Self::Cq(cq) => {
                let handle = read!(cq, cq_handle);
                // SAFETY: A CQ's handle is null, or outlives it and starts with the plain structure.
                unsafe { Uobject::at(handle) }
            }
            _ => None,
        }?;
        Some(read!(handle, handle_context))
    }
}

impl Context {
    /// The address of the device of what may be a context.
    pub(crate) fn device_at(address: usize) -> Option<usize> {
        peek!(address, context_device)
    }
}

impl Pd {
    #[inline(always)]
    pub(crate) fn resource(&self) -> Option<&Resource> {
        // SAFETY: It is part of the object.
        unsafe { Resource::at(place!(self, pd_resource)) }
    }
}

impl Cq {
    #[inline(always)]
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

    #[inline(always)]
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
    #[inline(always)]
    pub(crate) fn is_xrc_target(&self) -> bool {
        read!(self, qp_type) == layout().qp_xrc_target
    }

    #[inline(always)]
    pub(crate) fn cqs(&self) -> [Option<&Cq>; 2] {
        [
            follow!(self, qp_send_cq => Cq),
            follow!(self, qp_recv_cq => Cq),
        ]
    }

    #[inline(always)]
    pub(crate) fn srq(&self) -> Option<&Srq> {
        follow!(self, qp_srq => Srq)
    }

    #[inline(always)]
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
    /// The keys of the MR whose key in the ledger this is, if they can be read.
    pub(crate) fn keys_at(key: usize) -> Option<(u32, u32)> {
        peek!(key, mr_lkey).zip(peek!(key, mr_rkey))
    }

    /// The key of the PD of the same MR.
    pub(crate) fn pd_key_at(key: usize) -> Option<usize> {
        peek!(key, mr_pd).map(|pd| layout().pd_usecnt.place(pd))
    }

    /// Its address as peers name it, and its length. Some kernels and providers leave them zero.
    #[inline(always)]
    pub(crate) fn range(&self) -> (u64, u64) {
        (
            read!(self, mr_address) as u64,
            read!(self, mr_length) as u64,
        )
    }

    /// The local key and the remote one.
    #[inline(always)]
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
    #[inline(always)]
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
    #[inline(always)]
    pub(crate) fn key(&self) -> usize {
        self.address()
    }

    pub(crate) fn id(&self) -> u32 {
        read!(self, handle_id)
    }

    pub(crate) fn context(&self) -> Option<&Context> {
        follow!(self, handle_context => Context)
    }

    #[inline(always)]
    fn kind(&self) -> Option<u32> {
        let kind = read!(self, handle_type);
        // SAFETY: A handle's type lasts as long as the handle's device file.
        (kind != 0).then(|| unsafe { layout().handle_type_id.read(kind) })
    }

    /// Whether its type is a provider's own.
    #[inline(always)]
    pub(crate) fn is_vendors(&self) -> bool {
        self.kind()
            .is_some_and(|kind| kind >= layout().handle_first_vendors)
    }

    /// Whether it is for a vendor's object, an MW or a WQ, none of which restrack lists.
    #[inline(always)]
    pub(crate) fn is_unlisted(&self) -> bool {
        let kinds = layout();
        self.kind().is_some_and(|kind| {
            kind >= kinds.handle_first_vendors || kind == kinds.handle_mw || kind == kinds.handle_wq
        })
    }

    /// The number of its type, if there is an object to destroy.
    pub(crate) fn kind_of_object(&self) -> Option<u32> {
        self.kind().filter(|_| read!(self, handle_object) != 0)
    }

    /// The address of the provider's function that destroys its object, or zero. Only for a handle that
    /// is no file.
    #[inline(always)]
    pub(crate) fn destructor(&self) -> usize {
        let (kinds, device) = (layout(), self.context().and_then(Context::device));
        let function = self
            .kind()
            .zip(device)
            .and_then(|(kind, device)| match kind {
                _ if kind >= kinds.handle_first_vendors => {
                    let methods = peek!(read!(self, handle_type), handle_type_methods)?;
                    peek!(methods, methods_destroy)
                }
                _ if kind == kinds.handle_dm => Some(read!(device, device_dealloc_dm)),
                _ if kind == kinds.handle_flow => Some(read!(device, device_destroy_flow)),
                _ if kind == kinds.handle_counters => Some(read!(device, device_destroy_counters)),
                _ if kind == kinds.handle_wq_table => Some(read!(device, device_destroy_wq_table)),
                _ => self.object().map(Verb::destructor),
            });
        function.unwrap_or(0)
    }

    #[inline(always)]
    pub(crate) fn object(&self) -> Option<Verb<'_>> {
        let (kinds, kind, object) = (layout(), self.kind()?, read!(self, handle_object));
        // SAFETY: A handle has null or an object that it keeps alive, and its type says of what kind.
        unsafe {
            match kind {
                it if it == kinds.handle_pd => Pd::at(object).map(Verb::Pd),
                it if it == kinds.handle_cq => Cq::at(object).map(Verb::Cq),
                it if it == kinds.handle_qp => Qp::at(object).map(Verb::Qp),
                it if it == kinds.handle_srq => Srq::at(object).map(Verb::Srq),
                it if it == kinds.handle_mr => Mr::at(object).map(Verb::Mr),
                it if it == kinds.handle_mw => Mw::at(object).map(Verb::Mw),
                it if it == kinds.handle_ah => Ah::at(object).map(Verb::Ah),
                it if it == kinds.handle_xrcd => Xrcd::at(object).map(Verb::Xrcd),
                it if it == kinds.handle_wq => Wq::at(object).map(Verb::Wq),
                _ => None,
            }
        }
    }
}

impl Destroyed {
    /// Its object must not be read through this.
    #[inline(always)]
    fn handle(&self) -> Option<&Uobject> {
        // SAFETY: The handle itself is still there.
        unsafe { Uobject::linked(self.address()) }
    }

    #[inline(always)]
    pub(super) fn kind(&self) -> Option<u32> {
        self.handle()?.kind()
    }

    /// Whether its object has a `usecnt` above zero, for which a destroy is refused. Only at the entry.
    pub(crate) fn is_in_use(&self) -> bool {
        let object = self.handle().and_then(Uobject::object);
        object.and_then(Verb::usecnt).is_some_and(|uses| uses != 0)
    }

    /// Its key, if it is for an object of a provider's own.
    #[inline(always)]
    pub(crate) fn vendors_key(&self) -> Option<usize> {
        self.handle()?.is_vendors().then(|| self.address())
    }

    /// The key of its object, which may have gone.
    #[inline(always)]
    pub(crate) fn object_key(&self) -> Option<usize> {
        match self.vendors_key() {
            None => Some(self.handle()?.object()?.key()),
            key => key,
        }
    }

    /// Whether it goes because its process has ended, or has closed the device.
    pub(crate) fn is_cleanup(reason: u32) -> bool {
        reason == layout().remove_close
    }

    /// Whether it goes because its process has asked for that.
    pub(crate) fn is_asked_for(reason: u32) -> bool {
        reason == layout().remove_destroy
    }

    /// The handle and its object, if the destroy has returned `status` and so left them there.
    pub(crate) fn survivor(&self, status: i32) -> Option<&Uobject> {
        self.handle().filter(|_| status != 0)
    }
}
