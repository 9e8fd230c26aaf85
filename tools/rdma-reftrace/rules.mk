# SPDX-License-Identifier: GPL-2.0
#
# The rdma-reftrace program.

CARGO ?= cargo
PREFIX ?= /usr/local

CLI_DIR := tools/rdma-reftrace
CLI_TARGET := $(if $(REFTRACE_CARGO_DIR),$(REFTRACE_CARGO_DIR)/cli,$(OUT)/$(CLI_DIR)/target)
CLI := $(CLI_TARGET)/release/rdma-reftrace
CLI_OPTIONS := --locked --manifest-path $(CLI_DIR)/Cargo.toml --target-dir $(CLI_TARGET)
CLI_SHARE := $(DESTDIR)$(PREFIX)/share

.PHONY: tool tool_install bench-tool guest-tool

tool:
	+@$(CARGO) build --release $(CLI_OPTIONS)

# Like modules_install, this builds nothing, so that root needs no cargo.
tool_install:
	install -D -t $(DESTDIR)$(PREFIX)/bin $(CLI)
	$(CLI) man $(CLI_SHARE)/man/man8
	install -d $(CLI_SHARE)/bash-completion/completions $(CLI_SHARE)/zsh/site-functions \
		$(CLI_SHARE)/fish/vendor_completions.d $(DESTDIR)$(PREFIX)/lib/systemd/system
	$(CLI) completions bash >$(CLI_SHARE)/bash-completion/completions/rdma-reftrace
	$(CLI) completions zsh >$(CLI_SHARE)/zsh/site-functions/_rdma-reftrace
	$(CLI) completions fish >$(CLI_SHARE)/fish/vendor_completions.d/rdma-reftrace.fish
	install -m 644 -t $(DESTDIR)$(PREFIX)/lib/systemd/system \
		$(CLI_DIR)/fleet/rdma-reftrace-metrics.service $(CLI_DIR)/fleet/rdma-reftrace-metrics.timer
	install -D -m 644 -t $(CLI_SHARE)/rdma-reftrace $(CLI_DIR)/fleet/alerts.yml

bench-tool:
	+@$(CARGO) bench $(CLI_OPTIONS) --bench scale

guest-files: guest-tool

guest-tool: tool guest-dirs
	@cp -u $(CLI) $(STAGE)/bin/
