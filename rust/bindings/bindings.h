/* SPDX-License-Identifier: GPL-2.0 */
/* What bindgen reads. Kbuild lists the names that it keeps. */

#include <rdma/ib_verbs.h>
