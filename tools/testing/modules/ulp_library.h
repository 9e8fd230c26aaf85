/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ULP_LIBRARY_H
#define ULP_LIBRARY_H

#include <rdma/ib_verbs.h>

struct ib_pd *library_open(struct ib_device *device);
void library_close(struct ib_pd *pd);

#endif
