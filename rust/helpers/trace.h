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

/* The tool reads the fields of these two by their position. */

/* A process has made an object, and is still in the system call that did so. It makes no text. */
TRACE_EVENT(reftrace_birth,
	TP_PROTO(const char *category, u64 serial, u32 slot, u32 pid, u64 pinned),
	TP_ARGS(category, serial, slot, pid, pinned),
	TP_STRUCT__entry(__field(u64, serial)
			 __field(u64, pinned)
			 __field(u32, slot)
			 __field(u32, owner)
			 __array(char, category, 12)),
	TP_fast_assign(__entry->serial = serial;
		       __entry->pinned = pinned;
		       __entry->slot = slot;
		       __entry->owner = pid;
		       strscpy_pad(__entry->category, category, sizeof(__entry->category));),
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
