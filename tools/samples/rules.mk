# SPDX-License-Identifier: GPL-2.0

.PHONY: samples guest-samples

samples: modules
	+@$(call kbuild,tools/samples,$(OUT)/tools/samples) \
		KBUILD_EXTRA_SYMBOLS=$(OUT)/Module.symvers modules

guest-files: guest-samples

guest-samples: guest-module
	+@$(call stage-modules,tools/samples)

# The modules that test the same APIs.
include tools/testing/driver-modules/rules.mk
