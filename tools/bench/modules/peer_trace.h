/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM bench

#if !defined(BENCH_PEER_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define BENCH_PEER_TRACE_H

#include <linux/tracepoint.h>

TRACE_EVENT(bench_reference,
	    TP_PROTO(const void *object, int count, unsigned long site),
	    TP_ARGS(object, count, site),
	    TP_STRUCT__entry(__field(const void *, object)
			     __field(int, count)
			     __field(unsigned long, site)),
	    TP_fast_assign(__entry->object = object;
			   __entry->count = count;
			   __entry->site = site;),
	    TP_printk("%p %d %pS", __entry->object, __entry->count, (void *)__entry->site));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE peer_trace
#include <trace/define_trace.h>
