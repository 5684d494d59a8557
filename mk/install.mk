# `make install [PREFIX=] [DESTDIR=]`. The programs find each other by lying in one directory, and the images are in
# /var/cache/berth, so nothing installed refers to the source tree.

PREFIX ?= /usr/local
INSTALLED_BIN = $(DESTDIR)$(PREFIX)/bin
INSTALLED_DOCS = $(DESTDIR)$(PREFIX)/share/doc/berth
INSTALLED_MANUAL = $(DESTDIR)$(PREFIX)/share/man/man1/berth.1
INSTALLED_BASH = $(DESTDIR)$(PREFIX)/share/bash-completion/completions/berth
INSTALLED_ZSH = $(DESTDIR)$(PREFIX)/share/zsh/site-functions/_berth

# Installs at $(2) what `berth $(1)` prints.
install_printed = install -D -m 644 /dev/null "$(2)" && $(BIN)/berth $(1) >"$(2)"

.PHONY: install uninstall

install: all
	install -D -m 755 -t "$(INSTALLED_BIN)" $(addprefix $(BIN)/,$(PROGRAMS))
	install -D -m 644 -t "$(INSTALLED_DOCS)" LICENSE $(wildcard *.md)
	install -D -m 644 -t "$(INSTALLED_DOCS)/docs" $(wildcard docs/*.md docs/*.svg)
	install -D -m 644 -t "$(INSTALLED_DOCS)/docs/images" $(wildcard docs/images/*)
	$(call install_printed,manual,$(INSTALLED_MANUAL))
	$(call install_printed,completion bash,$(INSTALLED_BASH))
	$(call install_printed,completion zsh,$(INSTALLED_ZSH))

uninstall:
	rm -f $(foreach program,$(PROGRAMS),"$(INSTALLED_BIN)/$(program)")
	rm -f "$(INSTALLED_MANUAL)" "$(INSTALLED_BASH)" "$(INSTALLED_ZSH)"
	rm -rf "$(INSTALLED_DOCS)"
	@echo "Your sandboxes (/var/lib/berth) and the images (/var/cache/berth) were kept."
