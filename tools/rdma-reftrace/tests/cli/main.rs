// SPDX-License-Identifier: GPL-2.0

//! The host tests. They are one program, because each program takes seconds to link.

mod alerts;
mod blame_site;
mod blind;
mod check;
mod clear;
mod compare;
mod debuginfo;
mod exercise;
mod fleet;
mod jobs;
mod kernel_log;
mod live;
mod manual;
mod pictures;
mod ports;
mod programs;
mod properties;
mod prose;
mod prose_of_faults;
mod readers;
mod redact;
mod saved;
mod snapshots;
mod support;
mod why;
