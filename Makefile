# A thin front for CMake. `make` builds, optimised, and installs nothing.
#   BUILD=DIR           the build folder
#   BORINGSSL_ROOT=DIR  an installed BoringSSL, with include/ and lib/; or "packaged" for Debian's
#   TARGETS=...         only these CMake targets
#   OPTIONS=...         more CMake options, such as -DSSL2_TESTS=ON
BUILD ?= build
JOBS ?= $(shell nproc)

.PHONY: all clean
all:
	@scripts/configure "$(BUILD)" -DBORINGSSL_ROOT="$(BORINGSSL_ROOT)" $(OPTIONS)
	@cmake --build "$(BUILD)" -j$(JOBS) $(if $(TARGETS),--target $(TARGETS))

clean:
	rm -rf "$(BUILD)"
