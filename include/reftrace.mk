# SPDX-License-Identifier: GPL-2.0
#
# Include this at the end of a driver's Kbuild file:
#
#	reftrace-rust := my_ulp		# only for modules written in Rust
#	include $(REFTRACE_DIR)/include/reftrace.mk
#
# REFTRACE_DISABLE=1	leave only the plain calls, and no dependency on rdma_reftrace
# REFTRACE_DEBUG=1	compile in the data-path messages
# RDMA_DIR=...		build against another RDMA stack

ccflags-y += -I$(REFTRACE_DIR)/include

include $(REFTRACE_DIR)/include/rdma_dir.mk

ifeq ($(REFTRACE_DISABLE),1)
ccflags-y += -DREFTRACE_DISABLE
rustflags-y += --cfg=reftrace_disable
else
KBUILD_EXTRA_SYMBOLS += $(wildcard $(REFTRACE_DIR)/Module.symvers)
endif

ifeq ($(REFTRACE_DEBUG),1)
ccflags-y += -DREFTRACE_DEBUG
rustflags-y += --cfg=reftrace_debug
endif

ifneq ($(reftrace-rust),)

# The reftrace crate is built once here and linked into each module. Its glue is
# built for each, because that is what knows the module's name.
reftrace-extern := --extern=reftrace=$(obj)/libreftrace.rmeta
rustflags-y += $(reftrace-extern)
RUSTFLAGS_REMOVE_libreftrace.o := $(reftrace-extern)
RUSTFLAGS_libreftrace.o := --crate-name=reftrace --emit=metadata=$(obj)/libreftrace.rmeta
export REFTRACE_SRCROOT := $(srcroot)/
clean-files += libreftrace.rmeta

# A module of one file would become a composite of our objects alone.
$(foreach m,$(reftrace-rust),$(if $($(m)-y)$($(m)-objs),, \
	$(error reftrace-rust names $(m), so list its objects in $(m)-y, under other names)))

reftrace-objects := $(foreach m,$(reftrace-rust),$($(m)-y) $($(m)-objs))
reftrace-crates := $(wildcard $(addprefix $(src)/,$(reftrace-objects:.o=.rs)))
$(foreach m,$(reftrace-rust),$(eval $(m)-y += libreftrace.o $(m).glue.o))

# modpost and clean read this file too, and would take the first rule for their goal.
ifneq ($(filter %/Makefile.build,$(MAKEFILE_LIST)),)
$(patsubst $(src)/%.rs,$(obj)/%.o,$(reftrace-crates)): $(obj)/libreftrace.o

# Kbuild's pattern rule would make these again, in the kernel's tree, at every build.
$(wildcard $(abspath $(objtree))/rust/kernel/generated_*.rs): ;

$(obj)/libreftrace.o: $(REFTRACE_DIR)/rust/driver/lib.rs FORCE
	+$(call if_changed_rule,rustc_o_rs)

# Kbuild finds an object's module from the stem, so that must be the whole name.
$(reftrace-rust:%=$(obj)/%.glue.o): $(obj)/%.o: $(REFTRACE_DIR)/rust/driver/glue.c FORCE
	$(call if_changed_rule,cc_o_c)
endif

endif
