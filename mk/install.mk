# `make install [PREFIX=] [DESTDIR=]`. The programs find each other by lying in one directory, and the images are in
# /var/cache/berth, so nothing installed refers to the source tree.

PREFIX ?= /usr/local
INSTALLED_BIN = $(DESTDIR)$(PREFIX)/bin
INSTALLED_DOCS = $(DESTDIR)$(PREFIX)/share/doc/berth

.PHONY: install uninstall

install: all
	install -D -m 755 -t "$(INSTALLED_BIN)" $(addprefix $(BIN)/,$(PROGRAMS))
	install -D -m 644 -t "$(INSTALLED_DOCS)" LICENSE $(wildcard README.md)
	install -D -m 644 -t "$(INSTALLED_DOCS)/docs" $(wildcard docs/*.md)

uninstall:
	rm -f $(foreach program,$(PROGRAMS),"$(INSTALLED_BIN)/$(program)")
	rm -rf "$(INSTALLED_DOCS)"
	@echo "Your sandboxes (/var/lib/berth) and the images (/var/cache/berth) were kept."
