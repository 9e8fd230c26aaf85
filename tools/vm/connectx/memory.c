// SPDX-License-Identifier: GPL-2.0
/* DMA. The guest has no IOMMU, so a bus address is a physical one. */
#include "model.h"

#define MAX_LIST	SZ_64M
#define MAX_NESTING	4

bool host_io(u64 address, void *data, size_t size, bool write)
{
	if (!size)
		return true;
	if (address < PAGE_SIZE || !pfn_valid(PHYS_PFN(address)) ||
	    !pfn_valid(PHYS_PFN(address + size - 1)))
		return false;
	if (write)
		memcpy(phys_to_virt(address), data, size);
	else
		memcpy(data, phys_to_virt(address), size);
	return true;
}

/* One of the two words of a queue's doorbell record. */
u32 read_record(struct object *object, int which)
{
	__be32 value = 0;

	host_io(object->record + which * sizeof(value), &value, sizeof(value), false);
	return be32_to_cpu(value);
}

bool buffer_io(struct buffer *buffer, u64 offset, void *data, size_t size, bool write)
{
	u64 page_size = BIT_ULL(buffer->shift);

	for (offset += buffer->offset; size;) {
		u64 page = offset >> buffer->shift, within = offset & (page_size - 1);
		size_t part = min_t(u64, size, page_size - within);

		if (page >= buffer->count ||
		    !host_io(buffer->pages[page] + within, data, part, write))
			return false;
		offset += part;
		data += part;
		size -= part;
	}
	return true;
}

bool set_translations(struct object *mkey, size_t offset, const void *data, size_t size)
{
	if (!size)
		return true;
	if (offset + size > MAX_LIST)
		return false;
	if (offset + size > mkey->list_size) {
		size_t grown = roundup_pow_of_two(offset + size);
		u8 *list = kvzalloc(grown, GFP_KERNEL);

		if (!list)
			return false;
		memcpy(list, mkey->list, mkey->list_size);
		kvfree(mkey->list);
		mkey->list = list;
		mkey->list_size = grown;
	}
	memcpy(mkey->list + offset, data, size);
	return true;
}

static bool nested_io(struct adapter *a, u32 key, u64 address, void *data, size_t size,
		      bool write, int depth);

static bool page_list_io(struct object *mkey, u64 offset, void *data, size_t size, bool write)
{
	u32 shift = MLX5_GET(mkc, mkey->context, log_page_size);
	u64 mask = BIT_ULL(shift) - 1;

	for (offset += MLX5_GET64(mkc, mkey->context, start_addr) & mask; size;) {
		size_t part = min_t(u64, size, mask + 1 - (offset & mask));
		u64 page;

		if (offset >> shift >= mkey->list_size / sizeof(page))
			return false;
		page = be64_to_cpu(((__be64 *)mkey->list)[offset >> shift]) & ~0xffull;
		if (!page || !host_io(page + (offset & mask), data, part, write))
			return false;
		offset += part;
		data += part;
		size -= part;
	}
	return true;
}

/* Each entry is a piece of another key. A KSM's pieces all have one size. */
static bool key_list_io(struct adapter *a, struct object *mkey, u64 offset, void *data,
			size_t size, bool write, bool fixed, int depth)
{
	struct mlx5_klm *piece = (void *)mkey->list, *end = (void *)(mkey->list + mkey->list_size);

	for (; size && piece < end; piece++) {
		u64 length = fixed ? BIT_ULL(MLX5_GET(mkc, mkey->context, log_page_size)) :
				     be32_to_cpu(piece->bcount);
		size_t part;

		if (offset >= length) {
			offset -= length;
			continue;
		}
		part = min_t(u64, size, length - offset);
		if (!nested_io(a, be32_to_cpu(piece->key), be64_to_cpu(piece->va) + offset, data,
			       part, write, depth + 1))
			return false;
		offset = 0;
		data += part;
		size -= part;
	}
	return !size;
}

/* An MR of device memory starts at address 0. Its MKEY says where in the BAR that is. */
static bool memic_io(struct adapter *a, void *mkc, u64 address, void *data, size_t size, bool write)
{
	u64 start = MLX5_GET64(mkc, mkc, start_addr), length = MLX5_GET64(mkc, mkc, len);

	if (address > length || size > length - address || start < BAR_MEMIC ||
	    start + length > BAR_SIZE)
		return false;
	if (write)
		memcpy_toio(a->memic + start - BAR_MEMIC + address, data, size);
	else
		memcpy_fromio(data, a->memic + start - BAR_MEMIC + address, size);
	return true;
}

static bool nested_io(struct adapter *a, u32 key, u64 address, void *data, size_t size,
		      bool write, int depth)
{
	struct object *mkey = find(a, MKEY, key >> 8);
	u64 offset, length;
	void *mkc;
	u32 mode;

	if (!size || key == RESERVED_LKEY)
		return host_io(address, data, size, write);
	if (!mkey || depth > MAX_NESTING)
		return false;
	mkc = mkey->context;
	if (MLX5_GET(mkc, mkc, free) || MLX5_GET(mkc, mkc, mkey_7_0) != (u8)key)
		return false;
	mode = MLX5_GET(mkc, mkc, access_mode_4_2) << 2 | MLX5_GET(mkc, mkc, access_mode_1_0);
	if (mode == MLX5_MKC_ACCESS_MODE_MEMIC)
		return memic_io(a, mkc, address, data, size, write);
	offset = address - MLX5_GET64(mkc, mkc, start_addr);
	length = MLX5_GET64(mkc, mkc, len);
	if (!MLX5_GET(mkc, mkc, length64) && (offset > length || size > length - offset))
		return false;

	switch (mode) {
	case MLX5_MKC_ACCESS_MODE_PA:
		return host_io(address, data, size, write);
	case MLX5_MKC_ACCESS_MODE_MTT:
		if (mkey->buffer.pages)
			return buffer_io(&mkey->buffer, offset, data, size, write);
		return page_list_io(mkey, offset, data, size, write);
	case MLX5_MKC_ACCESS_MODE_KLMS:
	case MLX5_MKC_ACCESS_MODE_KSM:
		return key_list_io(a, mkey, offset, data, size, write,
				   mode == MLX5_MKC_ACCESS_MODE_KSM, depth);
	default:
		return false;
	}
}

/* Checks the key and the range. key_allows() checks the rest. */
bool key_io(struct adapter *a, u32 key, u64 address, void *data, size_t size, bool write)
{
	return nested_io(a, key, address, data, size, write, 0);
}

/* Whether a key is in the PD of @user, a QP or an SRQ, and has the access right. */
bool key_allows(struct adapter *a, u32 key, struct object *user, enum access access)
{
	struct object *mkey = find(a, MKEY, key >> 8);

	if (key == RESERVED_LKEY)
		return access == LOCAL_READ || access == LOCAL_WRITE;
	if (!mkey || mkey->parent[OF_PD] != user->parent[OF_PD])
		return false;
	switch (access) {
	case LOCAL_WRITE:
		return MLX5_GET(mkc, mkey->context, lw);
	case REMOTE_READ:
		return MLX5_GET(mkc, mkey->context, rr);
	case REMOTE_WRITE:
		return MLX5_GET(mkc, mkey->context, rw);
	case ATOMIC:
		return MLX5_GET(mkc, mkey->context, a);
	default:
		return true;
	}
}
