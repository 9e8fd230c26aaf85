/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include "verbs.h"

/**
 * struct work - something to time
 * @name: what the command line calls it
 * @prepare: runs once, and is not timed
 * @operation: runs over and over
 * @objects: if set, a call of @operation takes seconds and counts as so many operations
 */
struct work {
	const char *name;
	void (*prepare)(void);
	void (*operation)(void);
	int objects;
};

extern const struct work lives[], traffic[];

/* The last word of the command line, or NULL. */
extern const char *argument;

/* open_verbs() sets these. */
extern struct ibv_context *context;
extern struct ibv_pd *pd;
extern struct ibv_cq *cq;

void open_verbs(void);
void connect_qp(struct ibv_qp *qp, struct ibv_qp *peer);

static inline void check(int error, const char *what)
{
	if (error)
		errx(2, "cannot %s: %s", what, strerror(error < 0 ? errno : error));
}

#endif
