/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rdma_reftrace

#if !defined(_REFTRACE_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _REFTRACE_TRACE_H

#include <linux/tracepoint.h>

/* __assign_str() takes one argument on some kernels, and two on others. */
#define RR_ASSIGN(field) strscpy(__get_str(field), field, __get_dynamic_array_len(field))

/* These have fields to filter on, and in "text" the rest of its line in debugfs. */

TRACE_EVENT_FN(reftrace_event,
	TP_PROTO(const char *category, const char *event, u64 serial, const char *text),
	TP_ARGS(category, event, serial, text),
	TP_STRUCT__entry(__string(category, category)
			 __string(event, event)
			 __field(u64, serial)
			 __string(text, text)),
	TP_fast_assign(RR_ASSIGN(category);
		       RR_ASSIGN(event);
		       __entry->serial = serial;
		       RR_ASSIGN(text);),
	TP_printk("%s %s%s", __get_str(category), __get_str(event), __get_str(text)),
	events_wanted, events_unwanted
);

TRACE_EVENT(reftrace_message,
	TP_PROTO(const char *category, const char *level, u64 serial, const char *text),
	TP_ARGS(category, level, serial, text),
	TP_STRUCT__entry(__string(category, category)
			 __string(level, level)
			 __field(u64, serial)
			 __string(text, text)),
	TP_fast_assign(RR_ASSIGN(category);
		       RR_ASSIGN(level);
		       __entry->serial = serial;
		       RR_ASSIGN(text);),
	TP_printk("%s %s%s", __get_str(category), __get_str(level), __get_str(text))
);

TRACE_EVENT(reftrace_finding,
	TP_PROTO(const char *category, const char *type, u64 number, const char *text),
	TP_ARGS(category, type, number, text),
	TP_STRUCT__entry(__string(category, category)
			 __string(type, type)
			 __field(u64, number)
			 __string(text, text)),
	TP_fast_assign(RR_ASSIGN(category);
		       RR_ASSIGN(type);
		       __entry->number = number;
		       RR_ASSIGN(text);),
	TP_printk("finding %llu: %s %s%s", __entry->number, __get_str(type), __get_str(category),
		  __get_str(text))
);

/*
 * A process has made an object, and is still in the system call that did so. It makes no text.
 * The tool reads these fields by their position.
 */
TRACE_EVENT(reftrace_birth,
	TP_PROTO(const struct rr_birth *birth),
	TP_ARGS(birth),
	TP_STRUCT__entry(__field(u64, serial)
			 __field(u64, pinned)
			 __field(u32, slot)
			 __field(u32, owner)
			 __array(char, category, 12)
			 __field(u32, tenant)
			 __field(u64, runs)
			 __field(u8, burst)),
	TP_fast_assign(__entry->serial = birth->serial;
		       __entry->pinned = birth->pinned;
		       __entry->slot = birth->slot;
		       __entry->owner = birth->pid;
		       memcpy(__entry->category, birth->category, sizeof(__entry->category));
		       __entry->tenant = birth->tenant;
		       __entry->runs = birth->runs;
		       __entry->burst = birth->is_burst;),
	TP_printk("%s serial=%llu pid=%u pinned=%llu", __entry->category, __entry->serial,
		  __entry->owner, __entry->pinned)
);

/* The kernel has destroyed an object, because its process ended or closed the device. */
TRACE_EVENT(reftrace_reclaim,
	TP_PROTO(u64 serial, const char *text),
	TP_ARGS(serial, text),
	TP_STRUCT__entry(__field(u64, serial)
			 __string(text, text)),
	TP_fast_assign(__entry->serial = serial;
		       RR_ASSIGN(text);),
	TP_printk("%s", __get_str(text))
);

#endif /* _REFTRACE_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
