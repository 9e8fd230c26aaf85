# SPDX-License-Identifier: GPL-2.0
#
# Usage: make -f freestanding.mk SRCARCH=x86|arm64 FOLDER=DIR [RUSTC=...] [BINDGEN=...]
#
# Builds DIR/SRCARCH.o: all the module's Rust code with its own core library. It needs
# no kernel, and links with our C helpers into a module for any of them.

RUSTC ?= rustc
BINDGEN ?= bindgen

top := $(realpath $(dir $(realpath $(lastword $(MAKEFILE_LIST))))/..)
library := $(shell $(RUSTC) --print sysroot 2>/dev/null)/lib/rustlib/src/rust/library

ifeq ($(and $(wildcard $(library)/core/src/lib.rs),$(shell command -v $(BINDGEN))),)
$(error building from source needs rustc 1.85 or later, rust-src and bindgen; the packages need none of them)
endif

# The kernel's own build does the same: a kernel's code needs unstable options.
export RUSTC_BOOTSTRAP := 1

# $(call option,NAME,NEW,OLD) is NEW if this rustc has the option NAME.
options := $(shell $(RUSTC) -Chelp; $(RUSTC) -Zhelp)
option = $(if $(filter $(1)=val $(1),$(options)),$(2),$(3))

# What any kernel's configuration can ask for, all at once. Frame pointers are for kernels
# that unwind by them, and the padding is for call depth tracking.
old-retpolines := +retpoline-external-thunk,+retpoline-indirect-branches,+retpoline-indirect-calls
flags-x86 := --target=x86_64-unknown-none -Ccode-model=kernel -Cno-redzone=y \
	$(call option,retpoline-external-thunk,-Zretpoline-external-thunk,-Ctarget-feature=$(old-retpolines)) \
	-Zfunction-return=thunk-extern -Zcf-protection=branch -Zpatchable-function-entry=16,16 \
	$(call option,jump-tables,-Cjump-tables=n,-Zno-jump-tables) -Zplt=yes
flags-arm64 := --target=aarch64-unknown-none-softfloat -Zbranch-protection=bti,pac-ret -Zfixed-x18

flags := $(flags-$(SRCARCH)) -Cpanic=abort -Copt-level=2 -Ccodegen-units=1 -Cdebuginfo=1 \
	-Crelocation-model=static -Cforce-frame-pointers=y -Cforce-unwind-tables=n \
	-Zfunction-sections=n -Zdwarf-version=4 -Csymbol-mangling-version=v0 --sysroot=/dev/null \
	--remap-path-prefix=$(library)/=

# Another compiler, or other flags, get another core.
work := $(FOLDER)/$(SRCARCH)-$(firstword $(shell (echo '$(flags)'; $(RUSTC) -vV) | cksum))
core-edition := $(shell sed -n 's/^edition = "\(.*\)"/\1/p' $(library)/core/Cargo.toml)

.DELETE_ON_ERROR:

# An older rustc warns of the retpoline features. make lint is what looks at our own code.
$(FOLDER)/$(SRCARCH).o: $(shell find $(top)/rust -name '*.rs') $(work)/bindings_generated.rs \
		$(work)/libcompiler_builtins.rlib
	@echo '  RUSTC   $@'
	REFTRACE_BINDINGS=$(work)/bindings_generated.rs $(RUSTC) $(flags) -Awarnings -L$(work) \
		--edition=2021 --crate-name=rdma_reftrace --crate-type=staticlib -Clto=fat \
		--remap-path-prefix=$(top)/= --emit=obj=$@ --out-dir=$(work) $(top)/rust/freestanding.rs

$(work)/bindings_generated.rs: $(top)/scripts/bindings $(top)/include/rdma/reftrace_types.h \
		$(wildcard $(top)/rust/helpers/*.h)
	mkdir -p $(@D)
	BINDGEN='$(BINDGEN)' sh $< $(SRCARCH) $@

$(work)/libcore.rlib:
	@echo '  RUSTC   $@'
	mkdir -p $(@D)
	$(RUSTC) $(flags) --edition=$(core-edition) --crate-name=core --crate-type=rlib -Awarnings \
		--cfg=no_fp_fmt_parse -o $@ $(library)/core/src/lib.rs

# rustc insists on this crate. We use no floating point and no 128-bit division, so it is empty.
$(work)/libcompiler_builtins.rlib: $(work)/libcore.rlib
	echo '#![feature(compiler_builtins)] #![compiler_builtins] #![no_std]' | $(RUSTC) $(flags) \
		-L$(work) --crate-name=compiler_builtins --crate-type=rlib -Awarnings -o $@ -
