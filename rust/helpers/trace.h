/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rdma_reftrace

#if !defined(_REFTRACE_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _REFTRACE_TRACE_H

#include <linux/tracepoint.h>

/* __assign_str() takes one argument on some kernels, and two on others. */
#define RR_ASSIGN(field) strscpy(__get_str(field), field, __get_dynamic_array_len(field))

/* Each has fields to filter on, and in "text" the rest of its line in debugfs. */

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

#endif /* _REFTRACE_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
