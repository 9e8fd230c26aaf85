// SPDX-License-Identifier: GPL-2.0
/* Tracepoints, which only C can define. */

#include "glue.h"

/* Every get and put asks, and Rust can test a variable where it cannot test a static key. */
bool rr_tracing_events __read_mostly;

static int events_wanted(void)
{
	WRITE_ONCE(rr_tracing_events, true);
	return 0;
}

static void events_unwanted(void)
{
	WRITE_ONCE(rr_tracing_events, false);
}

#define CREATE_TRACE_POINTS
#include "trace.h"

bool rr_tracing_messages(void)
{
	return trace_reftrace_message_enabled();
}

void rr_trace_event(const char *category, const char *event, u64 serial, const char *line)
{
	trace_reftrace_event(category, event, serial, line);
}

void rr_trace_message(const char *category, const char *level, u64 serial, const char *line)
{
	trace_reftrace_message(category, level, serial, line);
}

void rr_trace_finding(const char *category, const char *type, u64 number, const char *line)
{
	trace_reftrace_finding(category, type, number, line);
}
