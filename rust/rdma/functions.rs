// SPDX-License-Identifier: GPL-2.0

//! The signatures of the kernel functions that we probe.
//!
//! Each line gives a function's first arguments, its result, and after `keeps` those arguments that
//! are still valid when it returns. `()` is one that we do not look at. Each view
//! checks its register when the function is first called, and helpers/layout.c compares the
//! prototypes that such a check cannot confirm.
//!
//! A function that is called for each I/O, connection or common object is marked with its [`Pace`], if
//! a hook needs its return. Use `Hot` only for a function that cannot sleep at all, and that has
//! at most six arguments. helpers/features.c checks that of those which have more than two.

use super::{
    events::{
        AsyncEvent,
        QpAttributes, //
    },
    layout::layout,
    *, //
};
use crate::os::{
    hook::{
        Function,
        Host,
        Pace, //
    },
    value::Status, //
};

const KERNEL: Host = Host {
    modules: &[],
    is_built_in: || true,
};
const CORE: Host = Host {
    modules: &["ib_core"],
    is_built_in: || layout().core_built_in != 0,
};
const IB_CM: Host = Host {
    modules: &["ib_cm"],
    ..CORE
};
const RDMA_CM: Host = Host {
    modules: &["rdma_cm"],
    ..CORE
};
const UCM: Host = Host {
    modules: &["rdma_ucm"],
    ..UVERBS
};
const UVERBS: Host = Host {
    modules: &["ib_uverbs"],
    is_built_in: || layout().uverbs_built_in != 0,
};
const UOBJECTS: Host = Host {
    modules: &["ib_uverbs_support", "ib_uverbs"],
    ..UVERBS
};
const UMEM: Host = Host {
    modules: &["ib_uverbs", "ib_core"],
    ..UVERBS
};
const RXE: Host = Host {
    modules: &["rdma_rxe"],
    is_built_in: || layout().rxe_built_in != 0,
};
const IPOIB: Host = Host {
    modules: &["ib_ipoib"],
    ..PROVIDER
};
const PROVIDER: Host = Host {
    modules: &[],
    is_built_in: || false,
};

macro_rules! pace {
    () => {
        Pace::Cold
    };
    ($pace:ident) => {
        Pace::$pace
    };
}

macro_rules! functions {
    ($($host:ident {
        $($(#[$pace:ident])?
        $name:ident($($argument:ty),*) $(-> $result:ty)? $(, keeps($($kept:ty),+))?;)+
    })+) => {$($(
        #[expect(non_upper_case_globals, reason = "it has the function's own name")]
        #[allow(unused_parens)]
        pub(crate) const $name: Function<($($argument,)*), ($($result)?), ($($($kept,)+)?)> =
            // SAFETY: The lines below have been checked against the source of Linux 5.10 to 7.3.
            unsafe { Function::new(&$host, stringify!($name), pace!($($pace)?)) };
    )+)+};
}

functions! {
    KERNEL {
        free_netdev(Netdev);
        dma_buf_dynamic_attach();
    }
    CORE {
        #[HotMayHang]
        rdma_restrack_add(), keeps(Resource);
        #[HotMayHang]
        rdma_restrack_del(Resource);
        #[HotMayHang]
        rdma_restrack_begin_del(Resource);
        rdma_restrack_commit_del(Resource);
        rdma_restrack_abort_del(Resource);
        rdma_restrack_clean(ClosingDevice);

        #[HotMayHang]
        ib_dealloc_pd_user(Pd, usize) -> Status;
        #[HotMayHang]
        ib_free_cq(Cq);
        #[HotMayHang]
        ib_destroy_cq_user(Cq, usize) -> Status;
        ib_cq_pool_get() -> Cq;
        ib_cq_pool_put(Cq);
        #[HotMayHang]
        ib_create_srq_user() -> Srq, keeps((), (), (), usize);
        #[HotMayHang]
        ib_destroy_srq_user(Srq, usize) -> Status;
        #[HotMayHang]
        ib_destroy_qp_user(Qp, usize) -> Status;
        ib_drain_qp(Qp);
        ib_drain_sq(Qp);
        ib_drain_rq(Qp);
        ib_attach_mcast() -> Status, keeps(Qp, McastAddress, u32);
        ib_detach_mcast(Qp, McastAddress, u32) -> Status;
        #[Hot]
        ib_mr_pool_get() -> Mr;
        ib_mr_pool_put(Qp, (), Mr);
        #[HotMayHang] rdma_rw_ctx_init() -> i32, keeps(usize, Qp);
        rdma_rw_ctx_init_bvec() -> i32, keeps(usize, Qp);
        rdma_rw_ctx_signature_init() -> i32, keeps(usize, Qp);
        rdma_rw_ctx_destroy(usize);
        rdma_rw_ctx_destroy_bvec(usize);
        rdma_rw_ctx_destroy_signature(usize);
        #[HotMayHang] rdma_user_mmap_entry_insert_range() -> Status, keeps(Context, usize);
        rdma_user_mmap_entry_remove(usize);
        #[HotMayHang] rdma_user_mmap_entry_get_pgoff() -> usize, keeps(Context);
        rdma_user_mmap_entry_put(usize);
        #[HotMayHang] rdma_user_mmap_entry_get() -> usize, keeps(Context);
        ib_query_qp(usize);
        ib_alloc_mr(usize);
        ib_create_qp_kernel(usize);
        #[HotMayHang] ib_modify_qp(Qp) -> i32, keeps(Qp, QpAttributes, u32);
        #[HotMayHang]
        ib_modify_qp_with_udata() -> i32, keeps(Qp, QpAttributes, u32, usize);
        #[HotMayHang]
        ib_dereg_mr_user(Mr) -> i32;
        #[HotMayHang]
        rdma_create_ah() -> Ah;
        #[HotMayHang]
        rdma_create_user_ah() -> Ah, keeps((), (), usize);
        rdma_modify_ah() -> i32, keeps(Ah);
        #[HotMayHang]
        rdma_destroy_ah_user(Ah) -> i32;
        ib_alloc_xrcd_user() -> Xrcd, keeps((), (), usize);
        ib_dealloc_xrcd_user(Xrcd, usize) -> i32;
        ib_create_wq() -> Wq;
        ib_destroy_wq_user(Wq, usize) -> i32;

        ib_cache_setup_one(NewDevice);
        ib_device_rename() -> i32, keeps(Device);
        enable_device_and_get(Device);
        ib_device_release(DeviceNode);
        #[Hot]
        ib_device_get_by_netdev() -> Device;
        #[HotMayHang]
        ib_device_get_by_index() -> Device;
        ib_device_put(Device);
        ib_unregister_device_and_put(Device);
        disable_device(Device);
        ib_unregister_client(Client);
        remove_client_context(Device, u32);
        ib_cache_cleanup_one(Device);
        ib_dispatch_event(AsyncEvent);
        ib_dispatch_event_clients(AsyncEvent);

        ib_register_mad_agent() -> MadAgent;
        ib_unregister_mad_agent(MadAgent);
        #[HotMayHang]
        ib_create_send_mad() -> MadSend;
        ib_free_send_mad(MadSend);
        ib_sa_unregister_client();
        ib_sa_free_multicast();

        add_modify_gid() -> Status, keeps((), GidTemplate);
        del_gid(LockedGidTable, u32, (), u32), keeps(LockedGidTable, u32, (), u32);
        free_gid_work(GidWork);
        #[Hot]
        rdma_get_gid_attr() -> Gid;
        #[Hot]
        rdma_find_gid() -> Gid;
        #[Hot]
        rdma_find_gid_by_port() -> Gid;
        #[Hot]
        rdma_find_gid_by_filter() -> Gid;
        rdma_hold_gid_attr(Gid);
        rdma_put_gid_attr(Gid);

        ib_device_set_netdev() -> i32, keeps(Device);
        free_netdevs(Device);
        #[Hot]
        ib_device_get_netdev() -> Netdev, keeps(Device);
        netdevice_event((), u32, NetdevNotice);

        ib_wc_status_msg();
        ib_event_msg();
        #[Hot]
        mult_to_ib_rate();
        ib_cq_completion_softirq(Cq);
        ib_cq_completion_workqueue(Cq);
    }
    IB_CM {
        #[HotMayHang]
        cm_destroy_id(IbCmId);
    }
    RDMA_CM {
        #[HotMayHang]
        __rdma_create_kernel_id() -> CmId;
        #[HotMayHang]
        rdma_create_user_id() -> CmId;
        #[HotMayHang]
        rdma_create_qp(CmId) -> i32, keeps(CmId);
        rdma_accept(CmId, usize);
        rdma_bind_addr(usize);
        rdma_resolve_addr(usize);
        rdma_resolve_route(usize);
        rdma_listen(usize);
        rdma_connect(usize);
        rdma_connect_locked(usize);
        rdma_reject(usize);
        rdma_notify(usize);
        rdma_disconnect(usize);
        rdma_join_multicast(usize);
        rdma_leave_multicast(usize);
        rdma_destroy_qp(usize);
        rdma_destroy_id(usize);
        #[HotMayHang]
        _destroy_id(CmId);
        cma_remove_one(Device);
        cma_cm_event_handler(CmId, CmEvent);
    }
    UCM {
        #[HotMayHang]
        ucma_close();
        #[HotMayHang]
        ucma_close_id();
        #[HotMayHang]
        ucma_destroy_private_ctx();
    }
    IPOIB {
        ipoib_ib_dev_stop(Netdev);
        ipoib_flush_paths(Netdev);
        ipoib_mcast_dev_flush(Netdev);
        ipoib_ndo_uninit(Netdev);
    }
    UVERBS {
        ib_uverbs_remove_one(Device);
        uverbs_dealloc_mw(Mw) -> Status;
        ib_uverbs_comp_handler(Cq);
        ib_uverbs_cq_event_handler(AsyncEvent);
        ib_uverbs_qp_event_handler(AsyncEvent);
        ib_uverbs_srq_event_handler(AsyncEvent);
        ib_uverbs_wq_event_handler(AsyncEvent);

        #[HotMayHang]
        ib_uverbs_alloc_pd() -> Status, keeps(Command);
        ib_uverbs_alloc_mw() -> Status, keeps(Command);
        #[HotMayHang]
        ib_uverbs_create_ah() -> Status, keeps(Command);
        ib_uverbs_open_xrcd() -> Status, keeps(Command);
        #[HotMayHang]
        ib_uverbs_create_cq() -> Status, keeps(Command);
        #[HotMayHang]
        ib_uverbs_ex_create_cq() -> Status, keeps(Command);
        #[HotMayHang]
        ib_uverbs_handler_UVERBS_METHOD_CQ_CREATE() -> Status, keeps(Command);
        #[HotMayHang]
        ib_uverbs_create_qp() -> Status, keeps(Command);
        #[HotMayHang]
        ib_uverbs_ex_create_qp() -> Status, keeps(Command);
        #[HotMayHang]
        ib_uverbs_handler_UVERBS_METHOD_QP_CREATE() -> Status, keeps(Command);
        #[HotMayHang]
        ib_uverbs_create_srq() -> Status, keeps(Command);
        ib_uverbs_create_xsrq() -> Status, keeps(Command);
        #[HotMayHang]
        ib_uverbs_handler_UVERBS_METHOD_SRQ_CREATE() -> Status, keeps(Command);
        ib_uverbs_ex_create_wq() -> Status, keeps(Command);
        ib_uverbs_handler_UVERBS_METHOD_WQ_CREATE() -> Status, keeps(Command);
        #[HotMayHang]
        ib_uverbs_reg_mr() -> Status, keeps(Command);
        ib_uverbs_rereg_mr() -> Status, keeps(Command);
        #[HotMayHang]
        ib_uverbs_handler_UVERBS_METHOD_REG_MR() -> Status, keeps(Command);
        #[HotMayHang]
        ib_uverbs_handler_UVERBS_METHOD_REG_DMABUF_MR() -> Status, keeps(Command);
        ib_uverbs_handler_UVERBS_METHOD_DM_MR_REG() -> Status, keeps(Command);
        #[HotMayHang]
        ib_uverbs_modify_qp() -> Status, keeps(Command);
        #[HotMayHang]
        ib_uverbs_ex_modify_qp() -> Status, keeps(Command);
        ib_uverbs_modify_srq() -> Status, keeps(Command);
    }
    UMEM {
        #[HotMayHang]
        ib_umem_get(Device, usize, usize, u32) -> Umem;
        #[HotMayHang]
        ib_umem_get_peer(Device, usize, usize, u32) -> Umem;
        #[HotMayHang]
        __ib_umem_get_va(Device, usize, usize, u32) -> Umem;
        ib_umem_odp_get(Device, usize, usize, u32);
        ib_umem_odp_alloc_implicit(Device, u32);
        ib_umem_release(usize);
    }
    UOBJECTS {
        alloc_begin_idr_uobject(HandleType, usize);
        rdma_alloc_abort_uobject(Uobject);
        rdma_alloc_commit_uobject(Uobject);
        #[HotMayHang]
        destroy_hw_idr_uobject(Destroyed, u32) -> Status, keeps(Destroyed, u32);
        destroy_hw_fd_uobject() -> Status, keeps(Destroyed);
    }
    RXE {
        #[HotMayHang]
        __rxe_add_to_pool() -> Status, keeps((), RxeElement);
        #[HotMayHang]
        __rxe_cleanup(RxeElement);
        #[Hot]
        __rxe_get() -> i32, keeps(RxeAttempt);
        #[Hot]
        rxe_pool_get_index() -> RxeObject, keeps(RxePool);
        __rxe_put(RxeElement);
        rxe_qp_error(usize);
    }
    // These are found by address, through a device's operations, a CQ or a blocked thread's stack.
    PROVIDER {
        post_send(Qp, SendWr, BadSendWr) -> i32, keeps(Qp, usize, BadSendWr);
        post_recv(Qp, RecvWr, BadRecvWr) -> i32, keeps(Qp, usize, BadRecvWr);
        post_srq_recv(Srq, RecvWr, BadRecvWr) -> i32, keeps(Srq, usize, BadRecvWr);
        poll_cq() -> i32, keeps(Cq, (), Completions);
        req_notify_cq(Cq);
        comp_handler(Cq);
        rereg_user_mr(Mr);
        slow_call();
    }
}
