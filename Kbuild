# SPDX-License-Identifier: GPL-2.0

helpers := $(addprefix rust/helpers/,cpu.o exports.o params.o probe.o stack.o task.o trace.o verbs.o work.o)

obj-m := rdma_reftrace.o
rdma_reftrace-y := rust/rdma_reftrace.o $(helpers)

ccflags-y := -I$(src)/include -I$(src)/rust/helpers -I$(obj)

# These run inside probe handlers.
ccflags-remove-y := $(CC_FLAGS_FTRACE)

targets += private_generated.h bindings_generated.rs

quiet_cmd_private = GEN     $@
      cmd_private = $(CONFIG_SHELL) $< $(srctree) > $@

$(obj)/private_generated.h: $(src)/scripts/private-types FORCE
	$(call if_changed,private)

bindgen-target-x86 := x86_64-linux-gnu
bindgen-target-arm64 := aarch64-linux-gnu

# libclang does not know all of GCC's flags. These are the ones that shape a type.
bindgen-cflags = -Wp,-MMD,$(depfile) $(NOSTDINC_FLAGS) $(LINUXINCLUDE) $(ccflags-y) \
	-include $(srctree)/include/linux/compiler_types.h \
	$(filter -D% -std=% -fms-% -funsigned-char -fshort-wchar,$(KBUILD_CPPFLAGS) $(KBUILD_CFLAGS)) \
	--target=$(bindgen-target-$(SRCARCH)) -w -fno-builtin -DMODULE -D__BINDGEN__ \
	-DKBUILD_MODNAME='"rdma_reftrace"'

quiet_cmd_bindgen = BINDGEN $@
      cmd_bindgen = $(BINDGEN) $< -o $@ \
	$(shell grep -v '^$(pound)' $(src)/rust/bindings/parameters) -- $(bindgen-cflags)

$(obj)/bindings_generated.rs: $(src)/rust/bindings/bindings.h $(obj)/private_generated.h FORCE
	$(call if_changed_dep,bindgen)

$(addprefix $(obj)/,$(helpers)): $(obj)/private_generated.h
$(obj)/rust/rdma_reftrace.o: $(obj)/bindings_generated.rs

# Kbuild's pattern rule would make these again, in the kernel's tree, at every build.
$(wildcard $(abspath $(objtree))/rust/kernel/generated_*.rs): ;

export REFTRACE_BINDINGS := $(abspath $(obj)/bindings_generated.rs)
