/* SPDX-License-Identifier: GPL-2.0 */
/* Lets the test modules, which are written for the newest kernel, build for the others. */
#ifndef _TESTING_OLDER_KERNELS_H
#define _TESTING_OLDER_KERNELS_H

#include <linux/hrtimer.h>
#include <linux/slab.h>

#ifndef kzalloc_obj
#define kzalloc_obj(object) kzalloc(sizeof(object), GFP_KERNEL)
#endif

#ifndef in_hardirq
#define in_hardirq() in_irq()
#endif

#ifdef LACKS_HRTIMER_SETUP
#define hrtimer_setup(timer, handler, clock, mode) \
	(hrtimer_init(timer, clock, mode), (timer)->function = (handler))
#define hrtimer_setup_on_stack hrtimer_setup
#endif

#ifdef LACKS_CM_LISTEN_WITHOUT_MASK
#include <rdma/ib_cm.h>
#define ib_cm_listen(id, service) ib_cm_listen(id, service, 0)
#endif

#ifdef LACKS_GET_NETDEV
#include <rdma/ib_verbs.h>

/* The core keeps its own to itself. No probe sees this one. */
static inline struct net_device *ib_device_get_netdev(struct ib_device *device, u32 port)
{
	struct net_device *netdev;

	rcu_read_lock();
	netdev = rcu_dereference(device->port_data[port].netdev);
	if (netdev)
		dev_hold(netdev);
	rcu_read_unlock();
	return netdev;
}
#endif

#endif /* _TESTING_OLDER_KERNELS_H */
