# SPDX-License-Identifier: GPL-2.0

.PHONY: guest-released-samples

guest-files: guest-released-samples

guest-released-samples: guest-module
	+@$(call stage-modules,tools/testing/released)
