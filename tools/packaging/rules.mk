# SPDX-License-Identifier: GPL-2.0
#
# Installing from source, and the packages.

PREFIX ?= /usr/local
INSTALL_MOD_DIR ?= updates

PKG_DIR := tools/packaging
PKG_VERSION = $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' tools/rdma-reftrace/Cargo.toml)
PKG_ROOT = $(or $(INSTALL_MOD_PATH),$(DESTDIR))
PKG_MODULE = $(PKG_ROOT)/lib/modules/$(KERNEL_RELEASE)/$(INSTALL_MOD_DIR)/rdma_reftrace
PKG_SHARE = $(DESTDIR)$(PREFIX)/share
PKG_HOOKS = /etc/initramfs-tools/hooks
PKG_DRACUT = $(DESTDIR)/usr/lib/dracut/modules.d/90rdma-reftrace
PKG_OPTIONS = $(DESTDIR)/etc/modprobe.d/rdma-reftrace.conf

# $(call install-sources,PATHS,DIR) copies what is under PATHS, but nothing that was built there.
install-sources = find $(1) -type f \( -name '*.[ch]' -o -name '*.rs' -o -name '*.mk' \
	-o -name '*.S' \) -exec sh -c 'install -D -m 644 "$$1" "$$0/$$1"' $(2) {} \;

.PHONY: install uninstall api_install boot_install dracut_install dkms_install deb rpm dist

# The tool is built only if it is absent, so that after make tool root needs no cargo.
install:
	+@[ -e $(CLI) ] || $(MAKE) O=$(OUT) tool
	+@$(MAKE) O=$(OUT) INSTALL_MOD_PATH=$(PKG_ROOT) modules_install
	+@$(MAKE) O=$(OUT) tool_install api_install boot_install
	install -m 644 $(OUT)/Module.symvers $(PKG_MODULE).symvers
	$(PKG_SHARE)/rdma-reftrace/openibd-hook link '$(abspath $(DESTDIR))'

api_install:
	$(call install-sources,include rust/driver,$(PKG_SHARE)/rdma-reftrace)
	install -D -t $(PKG_SHARE)/rdma-reftrace/scripts $(addprefix scripts/,find-stack kbuild rust-kdir)
	install -t $(PKG_SHARE)/rdma-reftrace $(PKG_DIR)/openibd-hook $(PKG_DIR)/save-snapshot
	install -m 644 $(PKG_DIR)/driver.mk $(PKG_SHARE)/rdma-reftrace/Makefile
	install -D -t $(PKG_SHARE)/rdma-reftrace/drgn tools/drgn/reftrace-snapshot
	install -D -m 644 -t $(PKG_SHARE)/rdma-reftrace/drgn/reftrace_dump tools/drgn/reftrace_dump/*.py

dracut_install:
	install -D $(PKG_DIR)/dracut-module $(PKG_DRACUT)/module-setup.sh

boot_install: dracut_install
	install -D $(PKG_DIR)/initramfs-hook $(DESTDIR)$(PKG_HOOKS)/rdma-reftrace
	[ -e $(PKG_OPTIONS) ] || install -D -m 644 $(PKG_DIR)/modprobe.conf $(PKG_OPTIONS)

# The Rust object is built here, so that a host needs only a C compiler. Its sources go with it.
PKG_OBJECTS = $(or $(FREESTANDING_DIR),$(OUT)/freestanding)
dkms_install: source = $(DESTDIR)/usr/src/rdma-reftrace-$(PKG_VERSION)
dkms_install:
	$(call install-sources,include rust,$(source))
	install -m 644 -t $(source) Makefile Kbuild COPYING
	install -D -t $(source)/scripts \
		$(addprefix scripts/,bindings check-kernel find-stack kbuild private-types rust-kdir)
	install -t $(source)/scripts $(PKG_DIR)/keep-symvers
	install -m 644 -t $(source)/scripts scripts/freestanding.mk
	sed 's/.MODULE_VERSION./$(PKG_VERSION)/' $(PKG_DIR)/dkms.conf >$(source)/dkms.conf
	mkdir -p $(PKG_OBJECTS)
	for arch in x86 arm64; do \
		flock $(PKG_OBJECTS) $(MAKE) -s -f scripts/freestanding.mk SRCARCH=$$arch FOLDER=$(PKG_OBJECTS) && \
		install -D -m 644 $(PKG_OBJECTS)/$$arch.o $(source)/freestanding/$$arch.o_shipped || exit; \
	done

uninstall:
	hook=$(PKG_SHARE)/rdma-reftrace/openibd-hook; [ ! -e $$hook ] || $$hook unlink '$(abspath $(DESTDIR))'
	rm -f $(PKG_MODULE).ko $(PKG_MODULE).ko.* $(PKG_MODULE).symvers
	rm -f $(DESTDIR)$(PREFIX)/bin/rdma-reftrace $(DESTDIR)$(PKG_HOOKS)/rdma-reftrace \
		$(DESTDIR)$(PREFIX)/lib/systemd/system/rdma-reftrace-* \
		$(DESTDIR)$(PREFIX)/lib/udev/rules.d/90-rdma-reftrace.rules \
		$(PKG_SHARE)/man/man8/rdma-reftrace.8 $(PKG_SHARE)/man/man8/rdma-reftrace-*.8 \
		$(PKG_SHARE)/man/man7/rdma-reftrace-reports.7 \
		$(PKG_SHARE)/bash-completion/completions/rdma-reftrace \
		$(PKG_SHARE)/zsh/site-functions/_rdma-reftrace \
		$(PKG_SHARE)/fish/vendor_completions.d/rdma-reftrace.fish
	rm -rf $(PKG_SHARE)/rdma-reftrace $(PKG_DRACUT)
	@if cmp -s $(PKG_DIR)/modprobe.conf $(PKG_OPTIONS); then rm $(PKG_OPTIONS); \
	elif [ -e $(PKG_OPTIONS) ]; then echo 'Keeping $(PKG_OPTIONS), which you have edited.'; fi
	$(if $(PKG_ROOT),,depmod $(KERNEL_RELEASE))

deb rpm dist:
	@mkdir -p $(OUT)/dist
	@tools/vm/build --kernel 6.12 --dir $(OUT)/dist -- $(CURDIR)/$(PKG_DIR)/build-$@ $(PKG_VERSION)
