# SPDX-License-Identifier: GPL-2.0
#
# The rdma-reftrace program.

CARGO ?= cargo
PREFIX ?= /usr/local

# To build for another machine, set CARGO_TARGET to its Rust target, such as
# aarch64-unknown-linux-gnu. CLI_LINKER is that machine's C compiler.
CLI_LINKER ?= $(subst -unknown-,-,$(CARGO_TARGET))-gcc
CLI_CROSS = $(if $(CARGO_TARGET),--target $(CARGO_TARGET) \
	--config 'target.$(CARGO_TARGET).linker="$(CLI_LINKER)"') \
	$(if $(GUEST_SYSROOT),--config 'target.$(CARGO_TARGET).rustflags=["--sysroot=$(GUEST_SYSROOT)/usr"]')

CLI_DIR := tools/rdma-reftrace
CLI_TARGET := $(if $(REFTRACE_CARGO_DIR),$(REFTRACE_CARGO_DIR)/cli,$(OUT)/$(CLI_DIR)/target)
CLI := $(CLI_TARGET)/$(addsuffix /,$(CARGO_TARGET))static/rdma-reftrace
CLI_SOURCES := $(addprefix $(CLI_DIR)/,Cargo.toml Cargo.lock rules.mk) \
	$(shell find $(CLI_DIR)/src rust/shared -name '*.rs' -o -name '*.js')
CLI_OPTIONS := --locked --manifest-path $(CLI_DIR)/Cargo.toml --target-dir $(CLI_TARGET)
CLI_SHARE := $(DESTDIR)$(PREFIX)/share

.PHONY: tool tool_install bench-tool guest-tool

tool: $(CLI)

# The program is linked statically, so that it starts whatever C library the host has.
# Only the last step gets the flag, so the dependencies are shared with cargo test. That
# links a dynamic program into release/, which is why this one has a folder of its own.
#
# Two builds may run at once. Cargo's own lock ends before the mv, so the folder is locked
# too. Cargo does not inherit that lock, which a compiler cache's daemon would keep.
$(CLI): $(CLI_SOURCES)
	+@mkdir -p $(@D) && exec 9<$(@D) && flock 9 && \
	$(CARGO) rustc --release $(CLI_OPTIONS) $(CLI_CROSS) --bin rdma-reftrace -- \
		-C target-feature=+crt-static --emit link=$@.new 9<&- && \
	mv $@.new $@

# Like modules_install, this builds nothing, so that root needs no cargo.
tool_install:
	install -D -t $(DESTDIR)$(PREFIX)/bin $(CLI)
	$(CLI) man $(CLI_SHARE)/man/man8
	$(CLI) man --reports Documentation/findings.rst $(CLI_SHARE)/man/man7
	install -d $(CLI_SHARE)/bash-completion/completions $(CLI_SHARE)/zsh/site-functions \
		$(CLI_SHARE)/fish/vendor_completions.d $(DESTDIR)$(PREFIX)/lib/systemd/system
	$(CLI) completions bash >$(CLI_SHARE)/bash-completion/completions/rdma-reftrace
	$(CLI) completions zsh >$(CLI_SHARE)/zsh/site-functions/_rdma-reftrace
	$(CLI) completions fish >$(CLI_SHARE)/fish/vendor_completions.d/rdma-reftrace.fish
	install -m 644 -t $(DESTDIR)$(PREFIX)/lib/systemd/system \
		$(addprefix $(CLI_DIR)/fleet/rdma-reftrace-,agent.service metrics.service metrics.timer)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib/udev/rules.d $(CLI_DIR)/fleet/90-rdma-reftrace.rules
	install -D -m 644 -t $(CLI_SHARE)/rdma-reftrace $(addprefix $(CLI_DIR)/fleet/,alerts.yml dashboard.json)

bench-tool:
	+@$(CARGO) bench $(CLI_OPTIONS) --bench scale

guest-files: guest-tool

guest-tool: tool guest-dirs
	@cp -u $(CLI) $(STAGE)/bin/
