// SPDX-License-Identifier: GPL-2.0
/* Work that makes objects and destroys them again. */

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "workload.h"

/* Kept objects outlive four of the watchdog's ticks. */
#define KEPT 2000
#define KEPT_SECS 2

struct ibv_context *context;
struct ibv_pd *pd;
struct ibv_cq *cq;

static int to_tenant[2], from_tenant[2];
static int kernel_client;

void open_verbs(void)
{
	struct ibv_comp_channel *channel;

	context = open_device();
	pd = make_pd(context);
	channel = need(ibv_create_comp_channel(context), "completion channel");
	cq = need(ibv_create_cq(context, 4, NULL, channel, 0), "CQ");
}

static void churn_qp(void)
{
	check(ibv_destroy_qp(make_qp(pd, cq, NULL)), "destroy a QP");
}

static void churn_mr(void)
{
	check(ibv_dereg_mr(make_mr(pd)), "deregister an MR");
}

static void churn_pd(void)
{
	check(ibv_dealloc_pd(make_pd(context)), "free a PD");
}

static void churn_cq(void)
{
	check(ibv_destroy_cq(make_cq(context)), "destroy a CQ");
}

static void churn_srq(void)
{
	check(ibv_destroy_srq(make_srq(pd)), "destroy an SRQ");
}

static void churn_ah(void)
{
	static struct ibv_ah_attr address;

	if (!address.port_num)
		address = own_address(context);
	check(ibv_destroy_ah(need(ibv_create_ah(pd, &address), "AH")), "destroy an AH");
}

static void churn_mw(void)
{
	check(ibv_dealloc_mw(make_mw(pd)), "free an MW");
}

static void churn_context(void)
{
	check(ibv_close_device(need(ibv_open_device(context->device), "context")), "close");
}

static void churn_ready_qp(void)
{
	struct ibv_qp *qp = make_qp(pd, cq, NULL);

	connect_qp(qp, qp);
	check(ibv_destroy_qp(qp), "destroy a QP");
}

/* The child leaves its objects for the kernel to destroy, as most programs do. */
static void churn_process(void)
{
	pid_t child = fork();
	int status;

	if (!child) {
		context = need(ibv_open_device(context->device), "context");
		pd = make_pd(context);
		make_mr(pd);
		make_qp(pd, make_cq(context), NULL);
		_exit(0);
	}
	check(child < 0 || waitpid(child, &status, 0) < 0 ? -1 : 0, "run a child");
	check(status ? ECHILD : 0, "finish a child");
}

static void join_cgroup(const char *name)
{
	int members;

	check(chdir("/sys/fs/cgroup"), "find the cgroups");
	check(mkdir(name, 0755) && errno != EEXIST ? -1 : chdir(name), "make a cgroup");
	members = open("cgroup.procs", O_WRONLY);
	check(write(members, "0", 1) == 1 ? close(members) : -1, "join a cgroup");
}

/* The second tenant answers each byte with an MR's life, and ends when the first does. */
static void start_tenants(void)
{
	pid_t child;
	char turn;

	check(pipe(to_tenant) ?: pipe(from_tenant), "make pipes");
	child = fork();
	check(child < 0 ? -1 : 0, "fork");
	join_cgroup(child ? "first_tenant" : "second_tenant");
	open_verbs();
	close(child ? from_tenant[1] : to_tenant[1]);
	if (child)
		return;
	while (read(to_tenant[0], &turn, 1) == 1) {
		churn_mr();
		check(write(from_tenant[1], &turn, 1) == 1 ? 0 : -1, "answer");
	}
	_exit(0);
}

static void take_turns(void)
{
	char turn = 0;

	churn_mr();
	check(write(to_tenant[1], &turn, 1) == 1 && read(from_tenant[0], &turn, 1) == 1 ? 0 : EPIPE,
	      "give the other tenant a turn");
}

static void open_kernel_client(void)
{
	kernel_client = open("/sys/kernel/debug/bench/client", O_WRONLY);
	check(kernel_client < 0 ? -1 : 0, "open the kernel's client");
}

static void churn_in_kernel(void)
{
	check(write(kernel_client, "1", 1) == 1 ? 0 : -1, "make objects in the kernel");
}

/* The recorder's worker refills its pools, and on one CPU it needs a turn now and then. */
static void share_cpu(int made)
{
	if (made % 50 == 0)
		sched_yield();
}

static void keep_mrs(void)
{
	static struct ibv_mr *mrs[KEPT];

	for (int i = 0; i < KEPT; i++) {
		mrs[i] = make_mr(pd);
		share_cpu(i);
	}
	sleep(KEPT_SECS);
	for (int i = 0; i < KEPT; i++)
		check(ibv_dereg_mr(mrs[i]), "deregister an MR");
}

static void keep_qps(void)
{
	static struct ibv_qp *qps[KEPT];

	for (int i = 0; i < KEPT; i++) {
		qps[i] = make_qp(pd, cq, NULL);
		share_cpu(i);
	}
	sleep(KEPT_SECS);
	for (int i = 0; i < KEPT; i++)
		check(ibv_destroy_qp(qps[i]), "destroy a QP");
}

/* tools/bench/keys.txt describes each. */
const struct work lives[] = {
	{ "qp_churn", open_verbs, churn_qp },
	{ "mr_churn", open_verbs, churn_mr },
	{ "pd_life", open_verbs, churn_pd },
	{ "cq_life", open_verbs, churn_cq },
	{ "srq_life", open_verbs, churn_srq },
	{ "ah_life", open_verbs, churn_ah },
	{ "mw_life", open_verbs, churn_mw },
	{ "context_life", open_verbs, churn_context },
	{ "ready_qp_life", open_verbs, churn_ready_qp },
	{ "process_life", open_verbs, churn_process },
	{ "two_tenants", start_tenants, take_turns },
	{ "kernel_client", open_kernel_client, churn_in_kernel },
	{ "kept_mr", open_verbs, keep_mrs, KEPT },
	{ "kept_qp", open_verbs, keep_qps, KEPT },
	{}
};
