// SPDX-License-Identifier: GPL-2.0
/* Tracepoints, which only C can define. */

#include "helpers.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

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
