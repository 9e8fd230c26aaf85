// SPDX-License-Identifier: GPL-2.0
/* The wrapped half of what compare.c compares. */

#include "../calls.h"
#include "faults.h"

const struct call *const wrapped_calls = calls;
