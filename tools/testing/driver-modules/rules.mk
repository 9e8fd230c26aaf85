# SPDX-License-Identifier: GPL-2.0

.PHONY: guest-driver-modules

guest-files: guest-driver-modules

guest-driver-modules: guest-module
	+@$(call stage-modules,tools/testing/driver-modules)
