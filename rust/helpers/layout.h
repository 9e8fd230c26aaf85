/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Where the fields that probes read lie on this kernel, and the values of its enums.
 * layout.c fills the table in when it is compiled, and Rust reads it as it runs.
 */
#ifndef _REFTRACE_LAYOUT_H
#define _REFTRACE_LAYOUT_H

/* A pointer or a size_t. */
struct rr_word {
	u32 offset;
};

/* Four bytes: an int, an enum or a count. */
struct rr_int {
	u32 offset;
};

/* An unsigned number of up to four bytes. Ports, for one, have grown. */
struct rr_number {
	u32 offset;
	u32 size;
};

/* Something of which only the address is used. */
struct rr_place {
	u32 offset;
};

/*
 * Each row is our name for a field, its structure, and its own name. A LINK is a pointer that
 * is NULL or keeps its target alive, and its row ends with the target's structure.
 */
#define RR_FIELDS(WORD, INT, NUMBER, PLACE, LINK) \
	PLACE(device_dev, ib_device, dev) \
	WORD(device_class, ib_device, dev.class) \
	INT(device_refs, ib_device, refcount) \
	INT(device_index, ib_device, index) \
	PLACE(device_name, ib_device, name) \
	WORD(device_sysfs_name, ib_device, dev.kobj.name) \
	WORD(device_module, ib_device, ops.owner) \
	INT(device_driver_id, ib_device, ops.driver_id) \
	WORD(device_definitions, ib_device, driver_def) \
	WORD(device_lists, ib_device, res) \
	INT(device_max_send_sge, ib_device, attrs.max_send_sge) \
	INT(device_max_recv_sge, ib_device, attrs.max_recv_sge) \
	INT(device_max_srq_sge, ib_device, attrs.max_srq_sge) \
	WORD(device_post_send, ib_device, ops.post_send) \
	WORD(device_post_recv, ib_device, ops.post_recv) \
	WORD(device_post_srq_recv, ib_device, ops.post_srq_recv) \
	WORD(device_poll_cq, ib_device, ops.poll_cq) \
	WORD(device_req_notify_cq, ib_device, ops.req_notify_cq) \
	WORD(device_drain_sq, ib_device, ops.drain_sq) \
	WORD(device_drain_rq, ib_device, ops.drain_rq) \
	WORD(device_dealloc_pd, ib_device, ops.dealloc_pd) \
	WORD(device_destroy_cq, ib_device, ops.destroy_cq) \
	WORD(device_destroy_qp, ib_device, ops.destroy_qp) \
	WORD(device_destroy_srq, ib_device, ops.destroy_srq) \
	WORD(device_dereg_mr, ib_device, ops.dereg_mr) \
	WORD(device_rereg_mr, ib_device, ops.rereg_user_mr) \
	WORD(device_dealloc_mw, ib_device, ops.dealloc_mw) \
	WORD(device_destroy_ah, ib_device, ops.destroy_ah) \
	WORD(device_dealloc_xrcd, ib_device, ops.dealloc_xrcd) \
	WORD(device_destroy_wq, ib_device, ops.destroy_wq) \
	WORD(device_dealloc_dm, ib_device, ops.dealloc_dm) \
	WORD(device_destroy_flow, ib_device, ops.destroy_flow) \
	WORD(device_destroy_counters, ib_device, ops.destroy_counters) \
	WORD(device_destroy_wq_table, ib_device, ops.destroy_rwq_ind_table) \
	WORD(class_name, class, name) \
	WORD(client_name, ib_client, name) \
	WORD(client_remove, ib_client, remove) \
	INT(client_id, ib_client, client_id) \
	PLACE(netdev_name, net_device, name) \
	INT(netdev_index, net_device, ifindex) \
	WORD(netdev_class, net_device, dev.class) \
	LINK(notice_netdev, netdev_notifier_info, dev, net_device) \
	NUMBER(resource_valid, rdma_restrack_entry, valid) \
	NUMBER(resource_user, rdma_restrack_entry, user) \
	INT(resource_refs, rdma_restrack_entry, kref) \
	INT(resource_type, rdma_restrack_entry, type) \
	INT(resource_id, rdma_restrack_entry, id) \
	WORD(resource_task, rdma_restrack_entry, task) \
	WORD(resource_module, rdma_restrack_entry, kern_name) \
	PLACE(resource_waiters, rdma_restrack_entry, comp.wait.task_list) \
	INT(list_flags, rdma_restrack_root, xa.xa_flags) \
	LINK(context_device, ib_ucontext, device, ib_device) \
	WORD(context_file, ib_ucontext, ufile) \
	PLACE(context_resource, ib_ucontext, res) \
	LINK(pd_device, ib_pd, device, ib_device) \
	LINK(pd_handle, ib_pd, uobject, ib_uobject) \
	INT(pd_usecnt, ib_pd, usecnt) \
	PLACE(pd_resource, ib_pd, res) \
	LINK(cq_device, ib_cq, device, ib_device) \
	WORD(cq_handle, ib_cq, uobject) \
	WORD(cq_handler, ib_cq, comp_handler) \
	WORD(cq_completions, ib_cq, wc) \
	INT(cq_usecnt, ib_cq, usecnt) \
	PLACE(cq_resource, ib_cq, res) \
	LINK(qp_device, ib_qp, device, ib_device) \
	LINK(qp_pd, ib_qp, pd, ib_pd) \
	LINK(qp_send_cq, ib_qp, send_cq, ib_cq) \
	LINK(qp_recv_cq, ib_qp, recv_cq, ib_cq) \
	LINK(qp_srq, ib_qp, srq, ib_srq) \
	WORD(qp_gid, ib_qp, av_sgid_attr) \
	WORD(qp_alternate_gid, ib_qp, alt_path_sgid_attr) \
	INT(qp_number, ib_qp, qp_num) \
	INT(qp_type, ib_qp, qp_type) \
	INT(qp_usecnt, ib_qp, usecnt) \
	PLACE(qp_resource, ib_qp, res) \
	LINK(srq_device, ib_srq, device, ib_device) \
	LINK(srq_pd, ib_srq, pd, ib_pd) \
	LINK(srq_cq, ib_srq, ext.cq, ib_cq) \
	LINK(srq_xrcd, ib_srq, ext.xrc.xrcd, ib_xrcd) \
	INT(srq_type, ib_srq, srq_type) \
	INT(srq_usecnt, ib_srq, usecnt) \
	PLACE(srq_resource, ib_srq, SRQ_RESOURCE) \
	LINK(mr_device, ib_mr, device, ib_device) \
	LINK(mr_pd, ib_mr, pd, ib_pd) \
	INT(mr_lkey, ib_mr, lkey) \
	INT(mr_rkey, ib_mr, rkey) \
	WORD(mr_address, ib_mr, iova) \
	WORD(mr_length, ib_mr, length) \
	PLACE(mr_resource, ib_mr, res) \
	LINK(mw_device, ib_mw, device, ib_device) \
	LINK(mw_pd, ib_mw, pd, ib_pd) \
	INT(mw_rkey, ib_mw, rkey) \
	LINK(ah_device, ib_ah, device, ib_device) \
	LINK(ah_pd, ib_ah, pd, ib_pd) \
	LINK(ah_gid, ib_ah, sgid_attr, ib_gid_attr) \
	LINK(xrcd_device, ib_xrcd, device, ib_device) \
	INT(xrcd_usecnt, ib_xrcd, usecnt) \
	LINK(wq_device, ib_wq, device, ib_device) \
	LINK(wq_pd, ib_wq, pd, ib_pd) \
	LINK(wq_cq, ib_wq, cq, ib_cq) \
	INT(wq_number, ib_wq, wq_num) \
	INT(wq_usecnt, ib_wq, usecnt) \
	LINK(handle_context, ib_uobject, context, ib_ucontext) \
	INT(handle_id, ib_uobject, id) \
	WORD(handle_cookie, ib_uobject, user_handle) \
	INT(handle_async_events, ib_uevent_object, events_reported) \
	INT(handle_completion_events, ib_ucq_object, comp_events_reported) \
	WORD(handle_object, ib_uobject, object) \
	WORD(handle_type, ib_uobject, uapi_object) \
	INT(handle_type_id, uverbs_api_object, id) \
	WORD(handle_type_methods, uverbs_api_object, type_attrs) \
	WORD(methods_destroy, uverbs_obj_idr_type, destroy_object) \
	NUMBER(definition_kind, uapi_definition, kind) \
	WORD(definition_target, uapi_definition, chain) \
	NUMBER(declared_id, uverbs_object_def, id) \
	LINK(umem_device, ib_umem, ibdev, ib_device) \
	WORD(umem_address, ib_umem, address) \
	WORD(umem_length, ib_umem, length) \
	WORD(udata_response, ib_udata, outbuf) \
	PLACE(response_dct_number, mlx5_ib_modify_qp_resp, dctn) \
	LINK(cm_device, rdma_cm_id, device, ib_device) \
	WORD(cm_qp, rdma_cm_id, qp) \
	WORD(cm_gid, rdma_cm_id, route.addr.dev_addr.sgid_attr) \
	INT(cm_port_space, rdma_cm_id, ps) \
	WORD(cm_context, rdma_cm_id, context) \
	INT(cm_event_number, rdma_cm_event, event) \
	INT(cm_event_status, rdma_cm_event, status) \
	INT(ucma_id, ucma_context, id) \
	INT(ucma_events, ucma_context, events_reported) \
	WORD(ucma_file, ucma_context, file) \
	WORD(ucma_cm_id, ucma_context, cm_id) \
	WORD(ucma_cookie, ucma_context, uid) \
	LINK(event_device, ib_event, device, ib_device) \
	WORD(event_object, ib_event, element.qp) \
	NUMBER(event_port, ib_event, element.port_num) \
	INT(event_type, ib_event, event) \
	INT(attributes_state, ib_qp_attr, qp_state) \
	LINK(command_context, uverbs_attr_bundle, context, ib_ucontext) \
	WORD(command_request, uverbs_attr_bundle, ucore.inbuf) \
	PLACE(rereg_flags, ib_uverbs_rereg_mr, flags) \
	PLACE(rereg_access, ib_uverbs_rereg_mr, access_flags) \
	LINK(ib_cm_device, ib_cm_id, device, ib_device) \
	LINK(mad_agent_device, ib_mad_agent, device, ib_device) \
	LINK(mad_agent_qp, ib_mad_agent, qp, ib_qp) \
	LINK(mad_send_agent, ib_mad_send_buf, mad_agent, ib_mad_agent) \
	LINK(gid_device, ib_gid_attr, device, ib_device) \
	LINK(gid_netdev, ib_gid_attr, ndev, net_device) \
	NUMBER(gid_port, ib_gid_attr, port_num) \
	NUMBER(gid_index, ib_gid_attr, index) \
	PLACE(gid_address, ib_gid_attr, gid.raw) \
	INT(entry_refs, ib_gid_table_entry, kref) \
	INT(entry_state, ib_gid_table_entry, state) \
	PLACE(entry_work, ib_gid_table_entry, del_work) \
	WORD(entry_work_function, ib_gid_table_entry, del_work.func) \
	PLACE(entry_gid, ib_gid_table_entry, attr) \
	INT(table_len, ib_gid_table, sz) \
	LINK(pool_device, rxe_pool, rxe, ib_device) \
	WORD(pool_name, rxe_pool, name) \
	WORD(pool_element_offset, rxe_pool, elem_offset) \
	LINK(element_pool, rxe_pool_elem, pool, rxe_pool) \
	WORD(element_object, rxe_pool_elem, obj) \
	INT(element_refs, rxe_pool_elem, ref_cnt) \
	INT(element_index, rxe_pool_elem, index) \
	PLACE(element_waiters, rxe_pool_elem, complete.wait.task_list) \
	LINK(send_next, ib_send_wr, next, ib_send_wr) \
	WORD(send_list, ib_send_wr, sg_list) \
	INT(send_len, ib_send_wr, num_sge) \
	INT(send_opcode, ib_send_wr, opcode) \
	LINK(recv_next, ib_recv_wr, next, ib_recv_wr) \
	WORD(recv_list, ib_recv_wr, sg_list) \
	INT(recv_len, ib_recv_wr, num_sge) \
	INT(sge_length, ib_sge, length) \
	WORD(completion_qp, ib_wc, qp) \
	INT(completion_status, ib_wc, status)

#define RR_VALUES(VALUE) \
	VALUE(list_context, RDMA_RESTRACK_CTX) \
	VALUE(list_pd, RDMA_RESTRACK_PD) \
	VALUE(list_cq, RDMA_RESTRACK_CQ) \
	VALUE(list_srq, SRQ_LIST) \
	VALUE(list_qp, RDMA_RESTRACK_QP) \
	VALUE(list_mr, RDMA_RESTRACK_MR) \
	VALUE(list_cm, RDMA_RESTRACK_CM_ID) \
	VALUE(lists, RDMA_RESTRACK_MAX) \
	VALUE(list_size, sizeof(struct rdma_restrack_root)) \
	VALUE(list_kind, (__force u32)XA_FLAGS_TRACK_FREE) \
	VALUE(list_kind_mask, (1U << __GFP_BITS_SHIFT) - 1) \
	VALUE(handle_pd, UVERBS_OBJECT_PD) \
	VALUE(handle_cq, UVERBS_OBJECT_CQ) \
	VALUE(handle_qp, UVERBS_OBJECT_QP) \
	VALUE(handle_srq, UVERBS_OBJECT_SRQ) \
	VALUE(handle_mr, UVERBS_OBJECT_MR) \
	VALUE(handle_mw, UVERBS_OBJECT_MW) \
	VALUE(handle_ah, UVERBS_OBJECT_AH) \
	VALUE(handle_xrcd, UVERBS_OBJECT_XRCD) \
	VALUE(handle_wq, UVERBS_OBJECT_WQ) \
	VALUE(handle_dm, UVERBS_OBJECT_DM) \
	VALUE(handle_flow, UVERBS_OBJECT_FLOW) \
	VALUE(handle_counters, UVERBS_OBJECT_COUNTERS) \
	VALUE(handle_wq_table, UVERBS_OBJECT_RWQ_IND_TBL) \
	VALUE(handle_first_vendors, 1U << UVERBS_ID_NS_SHIFT) \
	VALUE(definition_size, sizeof(struct uapi_definition)) \
	VALUE(definition_end, UAPI_DEF_END) \
	VALUE(definition_list, UAPI_DEF_CHAIN) \
	VALUE(definition_type, UAPI_DEF_CHAIN_OBJ_TREE) \
	VALUE(driver_mlx5, RDMA_DRIVER_MLX5) \
	VALUE(mlx5_type_uar, MLX5_IB_OBJECT_UAR) \
	VALUE(remove_destroy, RDMA_REMOVE_DESTROY) \
	VALUE(remove_close, RDMA_REMOVE_CLOSE) \
	VALUE(modify_paths, IB_QP_AV | IB_QP_ALT_PATH) \
	VALUE(modify_state, IB_QP_STATE) \
	VALUE(rereg_changes_access, IB_MR_REREG_ACCESS) \
	VALUE(page_size, PAGE_SIZE) \
	VALUE(pins_in_get_va, PINS_IN_GET_VA) \
	VALUE(has_peer_memory, HAS_PEER_MEMORY) \
	VALUE(pages_on_demand, IS_ENABLED(CONFIG_INFINIBAND_ON_DEMAND_PAGING)) \
	VALUE(pthread_mutex_size, IS_ENABLED(CONFIG_ARM64) ? 48 : 40) \
	VALUE(qp_xrc_target, IB_QPT_XRC_TGT) \
	VALUE(qp_of_driver, IB_QPT_DRIVER) \
	VALUE(srq_xrc, IB_SRQT_XRC) \
	VALUE(cm_id_size, sizeof(struct rdma_cm_id)) \
	VALUE(entry_valid, GID_TABLE_ENTRY_VALID) \
	VALUE(table_slots_pointer, GID_SLOTS_POINTER) \
	VALUE(table_inline_slots, GID_SLOTS_INLINE) \
	VALUE(netdev_unregister, NETDEV_UNREGISTER) \
	VALUE(netdev_changename, NETDEV_CHANGENAME) \
	VALUE(sge_size, sizeof(struct ib_sge)) \
	VALUE(completion_size, sizeof(struct ib_wc)) \
	VALUE(core_built_in, BUILT_IN(CONFIG_INFINIBAND)) \
	VALUE(uverbs_built_in, BUILT_IN(CONFIG_INFINIBAND_USER_ACCESS)) \
	VALUE(rxe_built_in, BUILT_IN(CONFIG_RDMA_RXE))

#define RR_OPCODES 16

#define RR_WORD(name, type, field) struct rr_word name;
#define RR_INT(name, type, field) struct rr_int name;
#define RR_NUMBER(name, type, field) struct rr_number name;
#define RR_PLACE(name, type, field) struct rr_place name;
#define RR_LINK(name, type, field, target) struct rr_word name;
#define RR_VALUE(name, value) u32 name;

struct rr_layout {
	RR_FIELDS(RR_WORD, RR_INT, RR_NUMBER, RR_PLACE, RR_LINK)
	RR_VALUES(RR_VALUE)
	u32 opcodes[RR_OPCODES];	/* in the order of rust/rdma/work_request.rs */
};

extern const struct rr_layout rr_layout;

/*
 * Nothing is of these two types. They tell the Rust compiler which structure each field is in,
 * and which each LINK leads to, so that rust/rdma cannot read a field through the wrong view.
 */
#define RR_OWNER(name, type, ...) struct type *name;
#define RR_TARGET(name, type, field, target) struct target *name;
#define RR_NOTHING(...)

struct rr_owners {
	RR_FIELDS(RR_OWNER, RR_OWNER, RR_OWNER, RR_OWNER, RR_OWNER)
};

struct rr_targets {
	RR_FIELDS(RR_NOTHING, RR_NOTHING, RR_NOTHING, RR_NOTHING, RR_TARGET)
};

/* What rust/rdma has learned from live objects. */
struct rr_learned {
	u32 cm_resource;	/* where a CM id has its restrack entry, or zero */
	u32 refuted;		/* a bit for each private layout that is not as we thought */
};

extern struct rr_learned rr_learned;

bool rr_prototype_differs(const char *function);

#endif /* _REFTRACE_LAYOUT_H */
