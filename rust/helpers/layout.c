// SPDX-License-Identifier: GPL-2.0
/* Fills in layout.h, and compares the public functions that we hook with their headers. */

#include <linux/netdevice.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_cm.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_cm.h>
#include <rdma/uverbs_std_types.h>

#include "private.h"
#include "layout.h"

#ifdef HAVE_RESTRACK_SRQ
#define SRQ_LIST RDMA_RESTRACK_SRQ
#define SRQ_RESOURCE res
#else
/* No entry is of this type, so the place is never used. */
#define SRQ_LIST U32_MAX
#define SRQ_RESOURCE device
#endif

#ifdef HAVE_UMEM_GET_VA
#define PINS_IN_GET_VA 1
#else
#define PINS_IN_GET_VA 0
#endif

#ifdef HAVE_PEER_MEMORY
#define HAS_PEER_MEMORY 1
#else
#define HAS_PEER_MEMORY 0
#endif

/* A vendor's stack is always made of modules, though its headers say CONFIG_INFINIBAND=y. */
#ifdef REFTRACE_OTHER_STACK
#define BUILT_IN(option) 0
#else
#define BUILT_IN IS_BUILTIN
#endif

#define SIZE(type, field) sizeof_field(struct type, field)
#define OFFSET(type, field, fits) (offsetof(struct type, field) + BUILD_BUG_ON_ZERO(!(fits)))

#define WORD(name, type, field) .name = { OFFSET(type, field, SIZE(type, field) == sizeof(long)) },
#define INT(name, type, field) .name = { OFFSET(type, field, SIZE(type, field) == sizeof(int)) },
#define NUMBER(name, type, field) \
	.name = { OFFSET(type, field, SIZE(type, field) <= sizeof(int)), SIZE(type, field) },
#define PLACE(name, type, field) .name = { offsetof(struct type, field) },
#define LINK(name, type, field, target) \
	.name = { OFFSET(type, field, __same_type(*((struct type *)NULL)->field, struct target)) },
#define VALUE(name, value) .name = value,

static_assert(SIZE(rdma_restrack_entry, valid) == 1 && SIZE(rdma_restrack_entry, user) == 1);
static_assert(IB_DEVICE_NAME_MAX >= 64 && IB_WC_SUCCESS == 0);
/* rust/rdma/events.rs has the names of these, in order. */
static_assert(IB_QPS_RTR == 2 && IB_QPS_ERR == 6);
static_assert(IB_EVENT_QP_ACCESS_ERR == 3 && IB_EVENT_WQ_FATAL == 19);
static_assert(IB_EVENT_GID_CHANGE == 18);

const struct rr_layout rr_layout = {
	RR_FIELDS(WORD, INT, NUMBER, PLACE, LINK)
	RR_VALUES(VALUE)
	.opcodes = {
		IB_WR_SEND, IB_WR_SEND_WITH_IMM, IB_WR_SEND_WITH_INV,
		IB_WR_RDMA_WRITE, IB_WR_RDMA_WRITE_WITH_IMM,
		IB_WR_RDMA_READ, IB_WR_RDMA_READ_WITH_INV,
		IB_WR_ATOMIC_CMP_AND_SWP, IB_WR_ATOMIC_FETCH_AND_ADD,
		IB_WR_MASKED_ATOMIC_CMP_AND_SWP, IB_WR_MASKED_ATOMIC_FETCH_AND_ADD,
		IB_WR_LSO, IB_WR_REG_MR, IB_WR_REG_MR_INTEGRITY, IB_WR_LOCAL_INV, IB_WR_BIND_MW,
	},
};

struct rr_learned rr_learned __read_mostly;

#define IS(function, result, ...) \
	{ #function, __builtin_types_compatible_p(typeof(function), result(__VA_ARGS__)) }

/*
 * A look at a call can show that a pointer is to a PD. It cannot show that a number
 * is a status or that NULL means a kernel client, so those are compared here.
 */
static const struct {
	const char *function;
	bool same;
} prototypes[] = {
	IS(free_netdev, void, struct net_device *),
	IS(ib_alloc_xrcd_user, struct ib_xrcd *, struct ib_device *, struct inode *,
	   struct ib_udata *),
	IS(ib_attach_mcast, int, struct ib_qp *, union ib_gid *, u16),
	IS(ib_create_srq_user, struct ib_srq *, struct ib_pd *, struct ib_srq_init_attr *,
	   struct ib_usrq_object *, struct ib_udata *),
	IS(ib_dealloc_pd_user, int, struct ib_pd *, struct ib_udata *),
	IS(ib_dealloc_xrcd_user, int, struct ib_xrcd *, struct ib_udata *),
	IS(ib_dereg_mr_user, int, struct ib_mr *, struct ib_udata *),
	IS(ib_destroy_cq_user, int, struct ib_cq *, struct ib_udata *),
	IS(ib_destroy_qp_user, int, struct ib_qp *, struct ib_udata *),
	IS(ib_destroy_srq_user, int, struct ib_srq *, struct ib_udata *),
	IS(ib_destroy_wq_user, int, struct ib_wq *, struct ib_udata *),
	IS(ib_detach_mcast, int, struct ib_qp *, union ib_gid *, u16),
	IS(ib_modify_qp, int, struct ib_qp *, struct ib_qp_attr *, int),
	IS(ib_modify_qp_with_udata, int, struct ib_qp *, struct ib_qp_attr *, int,
	   struct ib_udata *),
	IS(ib_unregister_client, void, struct ib_client *),
	IS(rdma_create_user_ah, struct ib_ah *, struct ib_pd *, struct rdma_ah_attr *,
	   struct ib_udata *),
	IS(rdma_destroy_ah_user, int, struct ib_ah *, u32, struct ib_udata *),
};

bool rr_prototype_differs(const char *function)
{
	for (int index = 0; index < ARRAY_SIZE(prototypes); index++)
		if (!strcmp(prototypes[index].function, function))
			return !prototypes[index].same;
	return false;
}
