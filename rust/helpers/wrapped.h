/* SPDX-License-Identifier: GPL-2.0 */
/* The functions of exports.c that saving.S calls. */
#ifndef _REFTRACE_WRAPPED_H
#define _REFTRACE_WRAPPED_H

#include "glue.h"

struct reftrace_place;

void rr_get(struct rr_wrapped *call, u32 site);
void rr_put(struct rr_wrapped *call, u32 site);
void rr_get_at(struct rr_wrapped *call, struct reftrace_place *place);
void rr_put_at(struct rr_wrapped *call, struct reftrace_place *place);
void rr_end_at(struct rr_wrapped *call, struct reftrace_place *place);

#endif /* _REFTRACE_WRAPPED_H */
