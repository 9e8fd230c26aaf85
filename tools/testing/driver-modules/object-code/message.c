// SPDX-License-Identifier: GPL-2.0
/* One function with one message, of the kind that Kbuild chooses with SAY. */

#include <rdma/reftrace.h>

#define SAY_NOTHING(...) do { } while (0)
#define SAY_PRINTK(fmt, ...) pr_err(fmt "\n", __VA_ARGS__)
#define SAY_ERR(fmt, ...) reftrace_err(REFTRACE_QP, fmt, __VA_ARGS__)
#define SAY_DBG(fmt, ...) reftrace_dbg(REFTRACE_QP, fmt, __VA_ARGS__)
#define SAY_WRONGLY(fmt, ...) reftrace_dbg(REFTRACE_QP, fmt "%s", __VA_ARGS__)

int post(struct ib_qp *qp);
void ring_doorbell(struct ib_qp *qp);
int send_one(struct ib_qp *qp);

int send_one(struct ib_qp *qp)
{
	int ret = post(qp);

	if (ret) {
		SAY("cannot post to QP %u: %d", qp->qp_num, ret);
		return ret;
	}
	ring_doorbell(qp);
	return 0;
}
