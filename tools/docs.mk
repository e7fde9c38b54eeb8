# The manual. Its reference is read from the source, so the extension need not be built.
DOCS := .venv-docs

.PHONY: docs pictures

docs: $(DOCS)/.base
	PATH="$(abspath $(DOCS))/bin:$$PATH" NO_MKDOCS_2_WARNING=1 mkdocs build --strict
	@echo "Open build/site/index.html."

pictures: $(MAIN)/.built
	$(BIN)/python tools/docs/draw_plans.py

$(DOCS)/.base: requirements/docs.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	@touch $@
