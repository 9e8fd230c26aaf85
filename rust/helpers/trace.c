// SPDX-License-Identifier: GPL-2.0
/* Tracepoints, which only C can define. */

#include "hook.h"

/* Every birth and death asks, and Rust can test a variable where it cannot test a static key. */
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

void rr_agent_points(struct rr_agent_points *points)
{
#ifdef CONFIG_EVENT_TRACING
	points->birth = event_reftrace_birth.event.type;
	points->reclaim = event_reftrace_reclaim.event.type;
	points->offset = offsetof(struct trace_event_raw_reftrace_birth, serial);
#endif
}

bool rr_tracing_births(void)
{
	return trace_reftrace_birth_enabled();
}

void rr_trace_birth(const struct rr_birth *birth)
{
	rr_hook_may_fault();
	trace_reftrace_birth(birth);
}

bool rr_tracing_reclaims(void)
{
	return trace_reftrace_reclaim_enabled();
}

void rr_trace_reclaim(u64 serial, const char *line)
{
	trace_reftrace_reclaim(serial, line);
}
