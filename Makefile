# Settings of your own go in Makefile.overrides.mk, which git ignores.
-include Makefile.overrides.mk
include Makefile.core.mk
