// SPDX-License-Identifier: GPL-2.0
// Leaves a PD behind, from a template in a namespace.

#include <infiniband/verbs.h>

namespace net {

template <int Size> struct Pool {
	ibv_pd *pd;

	__attribute__((noinline)) void open(ibv_context *context)
	{
		pd = ibv_alloc_pd(context); /* cpp */
	}
};

} // namespace net

int main()
{
	net::Pool<4> pool;

	pool.open(ibv_open_device(*ibv_get_device_list(nullptr)));
	return !pool.pd;
}
