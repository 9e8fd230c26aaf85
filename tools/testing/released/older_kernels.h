/* SPDX-License-Identifier: GPL-2.0 */
/* Kernel macros that the frozen C sample uses, for kernels that lack them. */
#ifndef _RELEASED_OLDER_KERNELS_H
#define _RELEASED_OLDER_KERNELS_H

#include <linux/slab.h>

#ifndef kzalloc_obj
#define kzalloc_obj(object) kzalloc(sizeof(object), GFP_KERNEL)
#endif

#endif /* _RELEASED_OLDER_KERNELS_H */
