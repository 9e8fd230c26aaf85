# SPDX-License-Identifier: GPL-2.0
#
# The module is one Rust object and the C helpers. Documentation/design.rst says why the
# object can be built in two ways. FREESTANDING=1 asks for the second where both would work.

hook-helpers := hook_caller hook_claims hook_fprobe hook_ftrace hook_kprobe hook_misses \
	hook_pool hook_sites hook_thunks
helpers := blocked cgroup clock cpu dump exports files $(hook-helpers) layout lock log memory \
	modules open_files params stack stack_step task trace traps verbs work

has-metadata := $(and $(CONFIG_RUST),$(wildcard $(objtree)/rust/libkernel.rmeta))
packaged-object := $(wildcard $(src)/freestanding/$(SRCARCH).o_shipped)
rust-for-linux := $(if $(FREESTANDING)$(packaged-object),,$(has-metadata))

obj-m := rdma_reftrace.o
rdma_reftrace-y := $(helpers:%=rust/helpers/%.o)
rdma_reftrace-$(CONFIG_X86_64) += rust/helpers/hook_bodies.o rust/helpers/saving.o
ifdef rust-for-linux
rdma_reftrace-y += rust/rdma_reftrace.o
else
helpers += entry
rdma_reftrace-y += rust/helpers/entry.o rust/freestanding_object.o
rdma_reftrace-$(CONFIG_X86_64) += rust/helpers/thunks.o
OBJECT_FILES_NON_STANDARD_thunks.o := y
endif

ccflags-y := -I$(src)/include -I$(src)/rust/helpers -I$(obj)
ccflags-y += $(if $(filter -std=gnu89,$(KBUILD_CFLAGS)),-std=gnu11)
# For tests: use the hooks of an older kernel.
ccflags-y += $(if $(REFTRACE_NO_FPROBE),-DREFTRACE_NO_FPROBE)
asflags-y := $(filter -I% -D%,$(ccflags-y))

# These run inside probe handlers.
ccflags-remove-y := $(CC_FLAGS_FTRACE)
# Every hook passes through these, whose only arrays are copies of registers.
hook-flags := -fno-stack-protector $(if $(CONFIG_INIT_STACK_NONE),,\
	$(call cc-option,-ftrivial-auto-var-init=uninitialized))
$(foreach name,fprobe ftrace kprobe thunks,$(eval CFLAGS_rust/helpers/hook_$(name).o := $(hook-flags)))
# It takes a thunk fewer instructions to keep a value on the stack than in a register it must save.
ifdef CONFIG_X86_64
CFLAGS_rust/helpers/hook_thunks.o += $(call cc-option,$(addprefix -ffixed-,rbx r12 r13 r14 r15))
endif
# A thunk's frame stays on the stack under its function, where KASAN's red zones would triple it.
KASAN_SANITIZE_hook_thunks.o := n
KASAN_SANITIZE_rust/helpers/hook_thunks.o := n

include $(src)/include/rdma_dir.mk

# modpost and clean read this file too, and would take the first rule for their goal.
ifneq ($(filter %/Makefile.build,$(MAKEFILE_LIST)),)

features := $(shell sed -n 's/^.ifdef TRY_//p' $(src)/rust/helpers/features.c)
targets += private_generated.h usable_generated.h features_generated.h $(features:%=%_generated.h)

quiet_cmd_private = GEN     $@
      cmd_private = $(CONFIG_SHELL) $< '$(RDMA_DIR)' > $@

$(obj)/private_generated.h: $(src)/scripts/private-types \
		$(wildcard $(RDMA_DIR)/drivers/infiniband/core/cache.c) FORCE
	$(call if_changed,private)

try-compile = $(CC) $(filter-out -Wp$(comma)%,$(c_flags)) -fsyntax-only $<

# Headers that do not compile at all must stop the build here. Otherwise every feature would
# count as absent, and would still do so after the headers had been mended.
quiet_cmd_usable = TRY     the RDMA headers
      cmd_usable = $(try-compile) -include rdma/ib_verbs.h; touch $@

$(obj)/usable_generated.h: $(src)/rust/helpers/features.c $(obj)/private_generated.h \
		$(objtree)/include/generated/autoconf.h $(RDMA_DIR:%=%/Module.symvers) FORCE
	$(call if_changed,usable)

quiet_cmd_feature = TRY     $*
      cmd_feature = if $(try-compile) -DTRY_$* 2>/dev/null; then \
	echo '$(pound)define HAVE_$*'; fi > $@

$(features:%=$(obj)/%_generated.h): $(obj)/%_generated.h: $(src)/rust/helpers/features.c \
		$(obj)/usable_generated.h FORCE
	$(call if_changed,feature)

quiet_cmd_features = GEN     $@
      cmd_features = cat $(real-prereqs) > $@

$(obj)/features_generated.h: $(features:%=$(obj)/%_generated.h) FORCE
	$(call if_changed,features)

$(helpers:%=$(obj)/rust/helpers/%.o) $(obj)/rust/helpers/hook_bodies.o: $(obj)/features_generated.h

ifdef rust-for-linux

targets += bindings_generated.rs

quiet_cmd_bindings = BINDGEN $@
      cmd_bindings = BINDGEN='$(BINDGEN)' $(CONFIG_SHELL) $< $(SRCARCH) $@

$(obj)/bindings_generated.rs: $(src)/scripts/bindings $(src)/include/rdma/reftrace_types.h \
		$(wildcard $(src)/rust/helpers/*.h) FORCE
	$(call if_changed,bindings)

$(obj)/rust/rdma_reftrace.o: $(obj)/bindings_generated.rs

# Kbuild's pattern rule would make these again, in the kernel's tree, at every build.
$(wildcard $(abspath $(objtree))/rust/kernel/generated_*.rs): ;

export REFTRACE_BINDINGS := $(abspath $(obj)/bindings_generated.rs)

else

# The freestanding object has no type hashes, so the first indirect call into it would oops.
ifneq ($(CONFIG_CFI)$(CONFIG_CFI_CLANG),)
$(error this kernel checks indirect calls (CONFIG_CFI): build rdma_reftrace from source, with the kernel's own rustc)
endif

ifdef packaged-object
rust-object := $(packaged-object)
else
rust-folder := $(abspath $(or $(FREESTANDING_DIR),$(obj)/freestanding))
rust-object := $(rust-folder)/$(SRCARCH).o

# None of the kernel's variables is meant for it. Builds for several kernels can share the folder.
$(rust-object): FORCE
	$(Q)mkdir -p $(rust-folder)
	$(Q)MAKEFLAGS= flock $(rust-folder) $(MAKE) -s -f $(src)/scripts/freestanding.mk \
		SRCARCH=$(SRCARCH) FOLDER=$(rust-folder) \
		RUSTC='$(or $(RUSTC),rustc)' BINDGEN='$(or $(BINDGEN),bindgen)'
endif

# objtool makes the unwinder's tables, and lists the thunks for the kernel to patch.
# Kbuild's own rule for a shipped object leaves it out. Older kernels' command lacks the ';'.
quiet_cmd_rust_object = COPY    $@
      cmd_rust_object = cp $< $@ $(if $(filter-out ;,$(firstword $(cmd_objtool))),;) $(cmd_objtool)

targets += rust/freestanding_object.o

$(obj)/rust/freestanding_object.o: $(rust-object) FORCE
	$(call if_changed,rust_object)

endif
endif
