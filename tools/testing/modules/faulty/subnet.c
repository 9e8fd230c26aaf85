// SPDX-License-Identifier: GPL-2.0
/* Waits for the subnet administrator's client. They need a port that is InfiniBand. */

#include <rdma/ib_sa.h>

#include "faulty.h"

static DECLARE_COMPLETION(answered);
static struct ib_sa_client client;

static int joined(int status, struct ib_sa_multicast *group)
{
	complete(&answered);
	if (group->context)
		block_unless_fixed();
	return 0;
}

static struct ib_sa_multicast *join(struct ib_device *dev, bool blocks)
{
	struct ib_sa_mcmember_rec record = { .mgid.raw = { 0xff, 0x12, [15] = 1 }, .join_state = 1 };
	struct ib_sa_multicast *group;

	ib_sa_register_client(&client);
	group = ib_sa_join_multicast(&client, dev, PORT, &record, IB_SA_MCMEMBER_REC_MGID,
				     GFP_KERNEL, joined, blocks ? dev : NULL);
	if (!IS_ERR(group))
		wait_for_completion(&answered);
	return group;
}

static void leave(void *group)
{
	ib_sa_free_multicast(group);
}

/* The fault: its own callback blocks, and holds the group meanwhile. */
static int hang_sa_group(struct ib_device *dev)
{
	struct ib_sa_multicast *group = join(dev, true);

	if (IS_ERR(group))
		return PTR_ERR(group);
	leave(group);
	ib_sa_unregister_client(&client);
	return 0;
}

/* The fault: the client goes while it is still in a group. */
static int hang_sa_client(struct ib_device *dev)
{
	struct ib_sa_multicast *group = join(dev, false);

	if (IS_ERR(group))
		return PTR_ERR(group);
	release_now_if_fixed(leave, group);
	ib_sa_unregister_client(&client);
	return 0;
}

const struct scenario subnet_scenarios[] = {
	SCENARIO(hang_sa_group),
	SCENARIO(hang_sa_client),
	{}
};
