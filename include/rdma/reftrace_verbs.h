/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Wrappers for the RDMA core's counts. They add to the entries that the probes keep.
 * Drivers include <rdma/reftrace.h>.
 */
#ifndef _RDMA_REFTRACE_VERBS_H
#define _RDMA_REFTRACE_VERBS_H

#include <linux/err.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_verbs.h>
#include <rdma/reftrace_site.h>

/*
 * The probes pass over calls made by the reftrace_unprobed_*() functions, so an
 * event that a wrapper reports is counted once. Their barriers forbid tail calls.
 */

static __always_inline bool
__reftrace_category_on(enum reftrace_category category)
{
	return __reftrace_admits(category, REFTRACE_ERROR);
}

static __always_inline void
__reftrace_got_device(struct ib_device *device, struct reftrace_place *place,
		      struct reftrace_token_state *token)
{
	refcount_t *count = &device->refcount;

	__reftrace_get_at(count, place, refcount_read(count) - 1, token);
}

static noinline __maybe_unused bool reftrace_unprobed_device_try_get(struct ib_device *device)
{
	return refcount_inc_not_zero(&device->refcount);
}

static __always_inline bool
__reftrace_ib_device_try_get(struct ib_device *device, struct reftrace_place *place,
			     struct reftrace_token_state *token)
{
	bool reported = __reftrace_category_on(REFTRACE_DEVICE);

	if (!(reported ? reftrace_unprobed_device_try_get(device) : ib_device_try_get(device)))
		return false;
	if (reported)
		__reftrace_got_device(device, place, token);
	else
		__reftrace_blank(token);
	return true;
}

/**
 * reftrace_ib_device_try_get() - ib_device_try_get(), recorded
 * @device: the device
 * @...: how to pair
 *
 * Return: true if a reference was taken. Otherwise nothing is recorded.
 */
#define reftrace_ib_device_try_get(device, ...) \
	__reftrace_ib_device_try_get(device, __reftrace_pairing(REFTRACE_CORE, ##__VA_ARGS__))

static noinline __maybe_unused struct ib_device *
reftrace_unprobed_device_by_netdev(struct net_device *ndev, enum rdma_driver_id driver)
{
	struct ib_device *found;

	found = ib_device_get_by_netdev(ndev, driver);
	barrier();
	return found;
}

static __always_inline struct ib_device *
__reftrace_ib_device_get_by_netdev(struct net_device *ndev, enum rdma_driver_id driver,
				   struct reftrace_place *place, struct reftrace_token_state *token)
{
	struct ib_device *device;

	if (!__reftrace_category_on(REFTRACE_DEVICE)) {
		__reftrace_blank(token);
		return ib_device_get_by_netdev(ndev, driver);
	}
	device = reftrace_unprobed_device_by_netdev(ndev, driver);
	if (device)
		__reftrace_got_device(device, place, token);
	return device;
}

/**
 * reftrace_ib_device_get_by_netdev() - ib_device_get_by_netdev(), recorded
 * @ndev: the network device
 * @driver: the RDMA driver, or RDMA_DRIVER_UNKNOWN for any
 * @...: how to pair
 *
 * Return: the device, or NULL.
 */
#define reftrace_ib_device_get_by_netdev(ndev, driver, ...) \
	__reftrace_ib_device_get_by_netdev(ndev, driver, \
					   __reftrace_pairing(REFTRACE_CORE, ##__VA_ARGS__))

static noinline __maybe_unused void
reftrace_unprobed_device_put(struct ib_device *device)
{
	ib_device_put(device);
	barrier();
}

static __always_inline void
__reftrace_ib_device_put(struct ib_device *device, struct reftrace_place *place,
			 struct reftrace_token_state *token)
{
	refcount_t *count = &device->refcount;

	if (__reftrace_category_on(REFTRACE_DEVICE)) {
		__reftrace_put_at(count, place, refcount_read(count), token);
		reftrace_unprobed_device_put(device);
	} else {
		ib_device_put(device);
	}
}

/**
 * reftrace_ib_device_put() - ib_device_put(), recorded
 * @device: the device
 * @...: how to pair
 */
#define reftrace_ib_device_put(device, ...) \
	__reftrace_ib_device_put(device, __reftrace_pairing(REFTRACE_CORE, ##__VA_ARGS__))

static noinline __maybe_unused const struct ib_gid_attr *
reftrace_unprobed_get_gid(struct ib_device *device, u32 port, int index)
{
	const struct ib_gid_attr *found;

	found = rdma_get_gid_attr(device, port, index);
	barrier();
	return found;
}

static __always_inline const struct ib_gid_attr *
__reftrace_rdma_get_gid_attr(struct ib_device *device, u32 port, int index,
			     struct reftrace_place *place, struct reftrace_token_state *token)
{
	const struct ib_gid_attr *attr;

	if (!__reftrace_category_on(REFTRACE_GID)) {
		__reftrace_blank(token);
		return rdma_get_gid_attr(device, port, index);
	}
	attr = reftrace_unprobed_get_gid(device, port, index);
	if (!IS_ERR(attr))
		__reftrace_get_at(attr, place, __REFTRACE_UNKNOWN, token);
	return attr;
}

/**
 * reftrace_rdma_get_gid_attr() - rdma_get_gid_attr(), recorded
 * @device: the device
 * @port: the port, from 1
 * @index: the slot in the port's GID table
 * @...: how to pair
 *
 * Return: the entry, or an ERR_PTR().
 */
#define reftrace_rdma_get_gid_attr(device, port, index, ...) \
	__reftrace_rdma_get_gid_attr(device, port, index, \
				     __reftrace_pairing(REFTRACE_CORE, ##__VA_ARGS__))

static noinline __maybe_unused const struct ib_gid_attr *
reftrace_unprobed_find_gid(struct ib_device *device, const union ib_gid *gid,
			   enum ib_gid_type type, struct net_device *ndev)
{
	const struct ib_gid_attr *found;

	found = rdma_find_gid(device, gid, type, ndev);
	barrier();
	return found;
}

static __always_inline const struct ib_gid_attr *
__reftrace_rdma_find_gid(struct ib_device *device, const union ib_gid *gid, enum ib_gid_type type,
			 struct net_device *ndev, struct reftrace_place *place,
			 struct reftrace_token_state *token)
{
	const struct ib_gid_attr *attr;

	if (!__reftrace_category_on(REFTRACE_GID)) {
		__reftrace_blank(token);
		return rdma_find_gid(device, gid, type, ndev);
	}
	attr = reftrace_unprobed_find_gid(device, gid, type, ndev);
	if (!IS_ERR(attr))
		__reftrace_get_at(attr, place, __REFTRACE_UNKNOWN, token);
	return attr;
}

/**
 * reftrace_rdma_find_gid() - rdma_find_gid(), recorded
 * @device: the device
 * @gid: the address to look for
 * @type: the GID's type
 * @ndev: the network device it must be on, or NULL
 * @...: how to pair
 *
 * Return: the entry, or an ERR_PTR().
 */
#define reftrace_rdma_find_gid(device, gid, type, ndev, ...) \
	__reftrace_rdma_find_gid(device, gid, type, ndev, \
				 __reftrace_pairing(REFTRACE_CORE, ##__VA_ARGS__))

static noinline __maybe_unused const struct ib_gid_attr *
reftrace_unprobed_find_gid_by_port(struct ib_device *device, const union ib_gid *gid,
				   enum ib_gid_type type, u32 port, struct net_device *ndev)
{
	const struct ib_gid_attr *found;

	found = rdma_find_gid_by_port(device, gid, type, port, ndev);
	barrier();
	return found;
}

static __always_inline const struct ib_gid_attr *
__reftrace_rdma_find_gid_by_port(struct ib_device *device, const union ib_gid *gid,
				 enum ib_gid_type type, u32 port, struct net_device *ndev,
				 struct reftrace_place *place, struct reftrace_token_state *token)
{
	const struct ib_gid_attr *attr;

	if (!__reftrace_category_on(REFTRACE_GID)) {
		__reftrace_blank(token);
		return rdma_find_gid_by_port(device, gid, type, port, ndev);
	}
	attr = reftrace_unprobed_find_gid_by_port(device, gid, type, port, ndev);
	if (!IS_ERR(attr))
		__reftrace_get_at(attr, place, __REFTRACE_UNKNOWN, token);
	return attr;
}

/**
 * reftrace_rdma_find_gid_by_port() - rdma_find_gid_by_port(), recorded
 * @device: the device
 * @gid: the address to look for
 * @type: the GID's type
 * @port: the port, from 1
 * @ndev: the network device it must be on, or NULL
 * @...: how to pair
 *
 * Return: the entry, or an ERR_PTR().
 */
#define reftrace_rdma_find_gid_by_port(device, gid, type, port, ndev, ...) \
	__reftrace_rdma_find_gid_by_port(device, gid, type, port, ndev, \
					 __reftrace_pairing(REFTRACE_CORE, ##__VA_ARGS__))

static noinline __maybe_unused void
reftrace_unprobed_hold_gid(const struct ib_gid_attr *attr)
{
	rdma_hold_gid_attr(attr);
	barrier();
}

static __always_inline void
__reftrace_rdma_hold_gid_attr(const struct ib_gid_attr *attr, struct reftrace_place *place,
			      struct reftrace_token_state *token)
{
	if (__reftrace_category_on(REFTRACE_GID)) {
		reftrace_unprobed_hold_gid(attr);
		__reftrace_get_at(attr, place, __REFTRACE_UNKNOWN, token);
	} else {
		rdma_hold_gid_attr(attr);
		__reftrace_blank(token);
	}
}

/**
 * reftrace_rdma_hold_gid_attr() - rdma_hold_gid_attr(), recorded
 * @attr: the GID entry
 * @...: how to pair
 */
#define reftrace_rdma_hold_gid_attr(attr, ...) \
	__reftrace_rdma_hold_gid_attr(attr, __reftrace_pairing(REFTRACE_CORE, ##__VA_ARGS__))

static noinline __maybe_unused void
reftrace_unprobed_put_gid(const struct ib_gid_attr *attr)
{
	rdma_put_gid_attr(attr);
	barrier();
}

static __always_inline void
__reftrace_rdma_put_gid_attr(const struct ib_gid_attr *attr, struct reftrace_place *place,
			     struct reftrace_token_state *token)
{
	if (__reftrace_category_on(REFTRACE_GID)) {
		__reftrace_put_at(attr, place, __REFTRACE_UNKNOWN, token);
		reftrace_unprobed_put_gid(attr);
	} else {
		rdma_put_gid_attr(attr);
	}
}

/**
 * reftrace_rdma_put_gid_attr() - rdma_put_gid_attr(), recorded
 * @attr: the GID entry
 * @...: how to pair
 */
#define reftrace_rdma_put_gid_attr(attr, ...) \
	__reftrace_rdma_put_gid_attr(attr, __reftrace_pairing(REFTRACE_CORE, ##__VA_ARGS__))

#define __reftrace_category_of(object)		\
	_Generic(*(object),			\
		 struct ib_pd : REFTRACE_PD,	\
		 struct ib_cq : REFTRACE_CQ,	\
		 struct ib_srq : REFTRACE_SRQ,	\
		 struct ib_qp : REFTRACE_QP)

static __always_inline void
__reftrace_usecnt_inc(atomic_t *v, enum reftrace_category category, struct reftrace_place *place,
		      struct reftrace_token_state *token)
{
	if (__reftrace_category_on(category)) {
		__reftrace_get_at(v, place, atomic_fetch_inc_relaxed(v), token);
	} else {
		atomic_inc(v);
		__reftrace_blank(token);
	}
}

/**
 * reftrace_usecnt_inc() - atomic_inc() of an object's usecnt, recorded
 * @object: a PD, CQ, SRQ or QP
 * @...: how to pair
 */
#define reftrace_usecnt_inc(object, ...) \
	__reftrace_usecnt_inc(&(object)->usecnt, __reftrace_category_of(object), \
			      __reftrace_pairing(REFTRACE_CORE, ##__VA_ARGS__))

static __always_inline void
__reftrace_usecnt_dec(atomic_t *v, enum reftrace_category category, struct reftrace_place *place,
		      struct reftrace_token_state *token)
{
	if (__reftrace_category_on(category))
		__reftrace_put_at(v, place, atomic_read(v), token);
	atomic_dec(v);
}

/**
 * reftrace_usecnt_dec() - atomic_dec() of an object's usecnt, recorded
 * @object: a PD, CQ, SRQ or QP
 * @...: how to pair
 */
#define reftrace_usecnt_dec(object, ...) \
	__reftrace_usecnt_dec(&(object)->usecnt, __reftrace_category_of(object), \
			      __reftrace_pairing(REFTRACE_CORE, ##__VA_ARGS__))

#endif /* _RDMA_REFTRACE_VERBS_H */
