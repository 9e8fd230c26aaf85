# SPDX-License-Identifier: GPL-2.0
"""Build roots, kernels and QEMU guests behind tools/vm/run and tools/vm/build."""
