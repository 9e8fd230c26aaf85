// SPDX-License-Identifier: GPL-2.0
/* A kind of object that only this provider knows. fake_user.c has the same numbers. */

#define UVERBS_MODULE_NAME fake_hca

#include <rdma/uverbs_named_ioctl.h>
#include <rdma/uverbs_std_types.h>

#include "fake.h"

enum {
	FAKE_OBJECT = 1U << UVERBS_ID_NS_SHIFT,
	FAKE_METHOD_CREATE = 1U << UVERBS_ID_NS_SHIFT,
	FAKE_ATTR_HANDLE = 1U << UVERBS_ID_NS_SHIFT,
};

static int UVERBS_HANDLER(FAKE_METHOD_CREATE)(struct uverbs_attr_bundle *attrs)
{
	struct ib_uobject *handle = uverbs_attr_get_uobject(attrs, FAKE_ATTR_HANDLE);

	handle->object = kzalloc_obj(int);
	return handle->object ? 0 : -ENOMEM;
}

static int destroy(struct ib_uobject *handle, enum rdma_remove_reason why,
		   struct uverbs_attr_bundle *attrs)
{
	kfree(handle->object);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(FAKE_METHOD_CREATE,
			    UVERBS_ATTR_IDR(FAKE_ATTR_HANDLE, FAKE_OBJECT, UVERBS_ACCESS_NEW,
					    UA_MANDATORY));

DECLARE_UVERBS_NAMED_OBJECT(FAKE_OBJECT, UVERBS_TYPE_ALLOC_IDR(destroy),
			    &UVERBS_METHOD(FAKE_METHOD_CREATE));

const struct uapi_definition fake_own_objects[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(FAKE_OBJECT),
	{}
};
