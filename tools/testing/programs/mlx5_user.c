// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: mlx5_user KIND... [--hold] [--leak] [--pd-first]
 *
 * Makes what only an mlx5 device has, on $RDMA_DEV, and destroys it all again. The kinds are
 * in the table at the end. For each MR it prints the key, and by how much VmPin has risen.
 * It exits with 1 if a destroy fails.
 *
 * --hold       says "ready", and waits for SIGUSR1 before it destroys anything
 * --leak       destroys nothing
 * --pd-first   tries to free the PD too early
 */

#define _GNU_SOURCE
#include <endian.h>
#include <fcntl.h>
#include <infiniband/mlx5dv.h>
#include <linux/udmabuf.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "verbs.h"

#define SIZE (4 << 20)
#define WRITABLE IBV_ACCESS_LOCAL_WRITE

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;

static struct made {
	const char *what;
	void *object;
	int (*destroy)(void *object);
} made[256], *next = made;

static void *keep(const char *what, void *object, void *destroy)
{
	if (!object)
		err(2, "%s", what);
	*next++ = (struct made){ what, object, destroy };
	return object;
}

#define KEEP(call, destroy) keep(#call, call, destroy)

static void *buffer(void)
{
	return aligned_alloc(4096, SIZE);
}

static long pinned_bytes(void)
{
	FILE *status = need(fopen("/proc/self/status", "r"), "status file");
	char line[256];
	long kib = 0;

	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, "VmPin:", 6))
			kib = atol(line + 6);
	fclose(status);
	return kib * 1024;
}

static void print_rise(struct ibv_mr *mr, long before)
{
	printf("mr lkey=%#x pinned=%ld\n", mr->lkey, pinned_bytes() - before);
}

#define KEEP_MR(call) ({				\
	long before = pinned_bytes();			\
							\
	print_rise(KEEP(call, ibv_dereg_mr), before);	\
})

static int free_uar(void *uar)
{
	mlx5dv_devx_free_uar(uar);
	return 0;
}

static int close_channel(void *channel)
{
	mlx5dv_devx_destroy_event_channel(channel);
	return 0;
}

static struct ibv_qp_init_attr_ex qp_attr(enum ibv_qp_type type)
{
	return (struct ibv_qp_init_attr_ex){
		.qp_type = type, .send_cq = cq, .recv_cq = cq, .pd = pd,
		.cap = { .max_send_wr = 4, .max_send_sge = 1 },
		.comp_mask = IBV_QP_INIT_ATTR_PD,
	};
}

static void dct(void)
{
	struct ibv_qp_init_attr_ex attr = qp_attr(IBV_QPT_DRIVER);
	struct mlx5dv_qp_init_attr dv = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
		.dc_init_attr = { .dc_type = MLX5DV_DCTYPE_DCT, .dct_access_key = 1 },
	};
	struct ibv_qp_attr state = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .path_mtu = IBV_MTU_1024,
		.min_rnr_timer = 12, .ah_attr = own_address(context),
	};
	struct ibv_qp *qp;

	attr.srq = KEEP(make_srq(pd), ibv_destroy_srq);
	attr.cap = (struct ibv_qp_cap){};
	qp = KEEP(mlx5dv_create_qp(context, &attr, &dv), ibv_destroy_qp);
	errno = ibv_modify_qp(qp, &state, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			      IBV_QP_ACCESS_FLAGS);
	state.qp_state = IBV_QPS_RTR;
	errno = errno ?: ibv_modify_qp(qp, &state, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER |
				       IBV_QP_AV | IBV_QP_PATH_MTU);
	if (errno)
		err(2, "cannot modify the DCT");
	printf("%s number=%u\n", __func__, qp->qp_num);
}

static void dci(void)
{
	struct ibv_qp_init_attr_ex attr = qp_attr(IBV_QPT_DRIVER);
	struct mlx5dv_qp_init_attr dv = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
		.dc_init_attr.dc_type = MLX5DV_DCTYPE_DCI,
	};

	KEEP(mlx5dv_create_qp(context, &attr, &dv), ibv_destroy_qp);
}

static void rc(void)
{
	struct ibv_qp_init_attr_ex attr = qp_attr(IBV_QPT_RC);

	KEEP(ibv_create_qp_ex(context, &attr), ibv_destroy_qp);
}

static void raw(void)
{
	struct ibv_qp_init_attr_ex attr = qp_attr(IBV_QPT_RAW_PACKET);
	struct ibv_flow_attr rule = {
		.type = IBV_FLOW_ATTR_ALL_DEFAULT, .size = sizeof(rule), .port = PORT,
	};
	struct ibv_qp *qp;

	attr.cap.max_recv_wr = attr.cap.max_recv_sge = 1;
	qp = KEEP(ibv_create_qp_ex(context, &attr), ibv_destroy_qp);
	KEEP(ibv_create_flow(qp, &rule), ibv_destroy_flow);
}

static void rss(void)
{
	struct ibv_wq_init_attr queue = { .max_wr = 4, .max_sge = 1, .pd = pd, .cq = cq };
	struct ibv_wq *wq = KEEP(ibv_create_wq(context, &queue), ibv_destroy_wq);
	struct ibv_rwq_ind_table_init_attr table = { .ind_tbl = &wq };
	uint8_t key[40] = {};
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_RAW_PACKET, .pd = pd,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE |
			     IBV_QP_INIT_ATTR_RX_HASH,
		.rx_hash_conf = { IBV_RX_HASH_FUNC_TOEPLITZ, sizeof(key), key, IBV_RX_HASH_SRC_IPV4 },
	};

	attr.rwq_ind_tbl = KEEP(ibv_create_rwq_ind_table(context, &table),
				ibv_destroy_rwq_ind_table);
	KEEP(ibv_create_qp_ex(context, &attr), ibv_destroy_qp);
}

static void xrc(void)
{
	struct ibv_xrcd_init_attr domain = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1, .oflags = O_CREAT,
	};
	struct ibv_xrcd *xrcd = KEEP(ibv_open_xrcd(context, &domain), ibv_close_xrcd);
	struct ibv_srq_init_attr_ex srq = {
		.attr = { .max_wr = 4, .max_sge = 1 }, .srq_type = IBV_SRQT_XRC,
		.pd = pd, .xrcd = xrcd, .cq = cq,
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
			     IBV_SRQ_INIT_ATTR_CQ,
	};
	struct ibv_qp_init_attr_ex sender = qp_attr(IBV_QPT_XRC_SEND), target = {
		.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = xrcd,
	};

	sender.recv_cq = NULL;
	KEEP(ibv_create_srq_ex(context, &srq), ibv_destroy_srq);
	KEEP(ibv_create_qp_ex(context, &sender), ibv_destroy_qp);
	KEEP(ibv_create_qp_ex(context, &target), ibv_destroy_qp);
}

static void mr(void)
{
	KEEP_MR(ibv_reg_mr(pd, buffer(), SIZE, WRITABLE));
}

/* Ranges that begin and end within pages, and one that is registered twice. */
static void ranges(void)
{
	char *memory = buffer();

	KEEP_MR(ibv_reg_mr(pd, memory, 1, 0));
	KEEP_MR(ibv_reg_mr(pd, memory + 4095, 2, WRITABLE));
	KEEP_MR(ibv_reg_mr(pd, memory + 100, 8192, WRITABLE));
	KEEP_MR(ibv_reg_mr(pd, memory + 100, 8192, WRITABLE));
	KEEP_MR(ibv_reg_mr_iova(pd, memory + 4096, SIZE - 5000, 1 << 20, WRITABLE));
}

static void rereg(void)
{
	long before = pinned_bytes();
	struct ibv_mr *region = KEEP(ibv_reg_mr(pd, buffer(), 4096, WRITABLE), ibv_dereg_mr);

	if (ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, buffer(), 3 * 4096, 0))
		err(2, "cannot register again");
	print_rise(region, before);
}

static void odp(void)
{
	KEEP_MR(ibv_reg_mr(pd, buffer(), SIZE, WRITABLE | IBV_ACCESS_ON_DEMAND));
	KEEP_MR(ibv_reg_mr(pd, NULL, SIZE_MAX, WRITABLE | IBV_ACCESS_ON_DEMAND));
}

static void dm(void)
{
	struct ibv_alloc_dm_attr attr = { .length = 8192 };
	struct ibv_dm *memory = KEEP(ibv_alloc_dm(context, &attr), ibv_free_dm);

	KEEP_MR(ibv_reg_dm_mr(pd, memory, 0, attr.length, WRITABLE | IBV_ACCESS_ZERO_BASED));
}

/* A dma-buf, as a GPU's driver would give one. */
static int make_dmabuf(void)
{
	struct udmabuf_create request = { memfd_create("gpu", MFD_ALLOW_SEALING), .size = SIZE };
	int dmabuf = -1;

	if (!ftruncate(request.memfd, SIZE) && !fcntl(request.memfd, F_ADD_SEALS, F_SEAL_SHRINK))
		dmabuf = ioctl(open("/dev/udmabuf", O_RDWR), UDMABUF_CREATE, &request);
	if (dmabuf < 0)
		err(2, "cannot make a dma-buf");
	return dmabuf;
}

static void dmabuf(void)
{
	KEEP_MR(ibv_reg_dmabuf_mr(pd, 0, SIZE, 0, make_dmabuf(), WRITABLE));
}

static void gpu_umem(void)
{
	struct mlx5dv_devx_umem_in attr = {
		.size = SIZE, .access = WRITABLE, .pgsz_bitmap = 4096,
		.comp_mask = MLX5DV_UMEM_MASK_DMABUF, .dmabuf_fd = make_dmabuf(),
	};

	KEEP(mlx5dv_devx_umem_reg_ex(context, &attr), mlx5dv_devx_umem_dereg);
}

static void mw(void)
{
	KEEP(ibv_alloc_mw(pd, IBV_MW_TYPE_2), ibv_dealloc_mw);
}

static void umem(void)
{
	KEEP(mlx5dv_devx_umem_reg(context, buffer(), SIZE, WRITABLE), mlx5dv_devx_umem_dereg);
}

/* A DEVX object, made by the library, that holds the PD in the firmware only. */
static void mkey(void)
{
	struct mlx5dv_mkey_init_attr attr = { pd, MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT, 4 };

	KEEP(mlx5dv_create_mkey(&attr), mlx5dv_destroy_mkey);
}

static void domain(void)
{
	uint32_t in[4] = { htobe32(0x816 << 16) }, out[4];	/* ALLOC_TRANSPORT_DOMAIN */

	KEEP(mlx5dv_devx_obj_create(context, in, sizeof(in), out, sizeof(out)),
	     mlx5dv_devx_obj_destroy);
}

static void uar(void)
{
	KEEP(mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_BF), free_uar);
}

static void channel(void)
{
	KEEP(mlx5dv_devx_create_event_channel(context, 0), close_channel);
}

#define KIND(name) { #name, name }

static const struct {
	const char *name;
	void (*make)(void);
} kinds[] = {
	KIND(rc), KIND(dct), KIND(dci), KIND(raw), KIND(rss), KIND(xrc), KIND(mr), KIND(ranges),
	KIND(rereg), KIND(odp), KIND(dm), KIND(dmabuf), KIND(mw), KIND(umem), KIND(gpu_umem),
	KIND(mkey), KIND(domain), KIND(uar), KIND(channel), {}
};

static void make(const char *name)
{
	for (size_t kind = 0; kinds[kind].name; kind++)
		if (!strcmp(name, kinds[kind].name))
			return kinds[kind].make();
	errx(2, "%s is no kind of object", name);
}

static bool has(char **arguments, const char *word)
{
	while (*++arguments)
		if (!strcmp(*arguments, word))
			return true;
	return false;
}

int main(int argc, char **argv)
{
	int status = 0, signal;
	sigset_t go_on;

	setlinebuf(stdout);
	context = KEEP(open_device(), ibv_close_device);
	pd = KEEP(make_pd(context), ibv_dealloc_pd);
	cq = KEEP(make_cq(context), ibv_destroy_cq);
	for (int i = 1; i < argc; i++)
		if (argv[i][0] != '-')
			make(argv[i]);

	if (has(argv, "--pd-first"))
		warnx("ibv_dealloc_pd: %s", strerror(ibv_dealloc_pd(pd)));
	if (has(argv, "--hold")) {
		sigemptyset(&go_on);
		sigaddset(&go_on, SIGUSR1);
		sigprocmask(SIG_BLOCK, &go_on, NULL);
		puts("ready");
		sigwait(&go_on, &signal);
	}
	while (!has(argv, "--leak") && next-- > made) {
		errno = next->destroy(next->object);
		if (errno) {
			warn("cannot undo %s", next->what);
			status = 1;
		}
	}
	return status;
}
