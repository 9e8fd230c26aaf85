// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: leaky mr|moved-mr|mw|ah|srq|qp|srq-qp [--fixed] [--hold] [--thrice]
 *
 * Teardown skips one object, so destroying its parent fails: the CQ for qp, the
 * SRQ for srq-qp, and otherwise the PD. Exits with 1 if a destroy was refused.
 * --fixed runs the corrected twin. --hold stays alive afterwards. --thrice makes
 * the mistake three times, each with new objects.
 */

#include "verbs.h"

static bool fixed;

static int forget_mr(struct ibv_pd *pd)
{
	struct ibv_mr *data = make_mr(pd);
	struct ibv_mr *credits = make_mr(pd);

	ibv_dereg_mr(data);
	if (fixed)
		ibv_dereg_mr(credits);
	return ibv_dealloc_pd(pd);
}

static int forget_moved_mr(struct ibv_pd *pd)
{
	struct ibv_pd *new_pd = make_pd(pd->context);
	struct ibv_mr *mr = make_mr(pd);

	if (!register_again(mr, IBV_REREG_MR_CHANGE_PD | IBV_REREG_MR_CHANGE_ACCESS, new_pd) || ibv_dealloc_pd(pd))
		err(2, "cannot move the MR");
	if (fixed)
		ibv_dereg_mr(mr);
	return ibv_dealloc_pd(new_pd);
}

static int forget_mw(struct ibv_pd *pd)
{
	struct ibv_mw *mw = make_mw(pd);

	if (fixed)
		ibv_dealloc_mw(mw);
	return ibv_dealloc_pd(pd);
}

static int forget_ah(struct ibv_pd *pd)
{
	struct ibv_ah *ah = make_ah(pd);

	if (fixed)
		ibv_destroy_ah(ah);
	return ibv_dealloc_pd(pd);
}

static int forget_srq(struct ibv_pd *pd)
{
	struct ibv_srq *srq = make_srq(pd);

	if (fixed)
		ibv_destroy_srq(srq);
	return ibv_dealloc_pd(pd);
}

static int forget_qp(struct ibv_pd *pd)
{
	struct ibv_cq *cq = make_cq(pd->context);
	struct ibv_qp *qp = make_qp(pd, cq, NULL);

	if (fixed)
		ibv_destroy_qp(qp);
	return ibv_destroy_cq(cq) ?: ibv_dealloc_pd(pd);
}

static int forget_srq_qp(struct ibv_pd *pd)
{
	struct ibv_cq *cq = make_cq(pd->context);
	struct ibv_srq *srq = make_srq(pd);
	struct ibv_qp *qp = make_qp(pd, cq, srq);

	if (fixed)
		ibv_destroy_qp(qp);
	return ibv_destroy_srq(srq) ?: ibv_destroy_cq(cq) ?: ibv_dealloc_pd(pd);
}

/* InfiniBand wants a multicast LID too. */
#define GROUP_LID 0xc001

static int forget_group(struct ibv_pd *pd)
{
	union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 0x42 } };
	struct ibv_cq *cq = make_cq(pd->context);
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1 }, .qp_type = IBV_QPT_UD,
	};
	struct ibv_qp *qp = need(ibv_create_qp(pd, &attr), "QP");

	if (ibv_attach_mcast(qp, &group, GROUP_LID))
		errx(2, "cannot join the group");
	if (fixed)
		ibv_detach_mcast(qp, &group, GROUP_LID);
	return ibv_destroy_qp(qp) ?: ibv_destroy_cq(cq) ?: ibv_dealloc_pd(pd);
}

static const struct fault {
	const char *name;
	int (*run)(struct ibv_pd *pd);
} faults[] = {
	{ "mr", forget_mr },
	{ "moved-mr", forget_moved_mr },
	{ "mw", forget_mw },
	{ "ah", forget_ah },
	{ "srq", forget_srq },
	{ "qp", forget_qp },
	{ "srq-qp", forget_srq_qp },
	{ "mcast", forget_group },
	{}
};

static void refuse(void)
{
	errx(2, "usage: leaky mr|moved-mr|mw|ah|srq|qp|srq-qp|mcast [--fixed] [--hold] [--thrice]");
}

int main(int argc, char **argv)
{
	const struct fault *fault = faults;
	bool holds = false;
	struct ibv_context *context;
	int refusal, times = 1;

	if (argc < 2)
		refuse();
	for (int i = 2; i < argc; i++) {
		if (!strcmp(argv[i], "--fixed"))
			fixed = true;
		else if (!strcmp(argv[i], "--hold"))
			holds = true;
		else if (!strcmp(argv[i], "--thrice"))
			times = 3;
		else
			refuse();
	}
	while (fault->name && strcmp(fault->name, argv[1]))
		fault++;
	if (!fault->name)
		refuse();

	context = open_device();
	do
		refusal = fault->run(make_pd(context));
	while (--times);
	if (refusal)
		warnx("teardown failed: %s", strerror(refusal));
	if (holds)
		hold();
	return refusal != 0;
}
