# A thin front for CMake. `make` builds, optimised, and installs nothing.
# `make package` also puts a .deb and a tarball into BUILD/packages. `make docs` writes EDoc into BUILD/edoc.
#   BUILD=DIR             the build folder
#   BORINGSSL_ROOT=DIR    a built BoringSSL, with include/ and lib/
#   BORINGSSL_SOURCE=DIR  a BoringSSL source tree. With neither, Debian's source is fetched. Each is built once.
#   TARGETS=...           only these CMake targets
#   OPTIONS=...           more CMake options, such as -DSSL2_TESTS=ON
BUILD ?= build
JOBS ?= $(shell nproc)

.PHONY: all package docs clean
all:
	@scripts/configure "$(BUILD)" -DBORINGSSL_ROOT="$(BORINGSSL_ROOT)" -DBORINGSSL_SOURCE="$(BORINGSSL_SOURCE)" $(OPTIONS)
	@cmake --build "$(BUILD)" -j$(JOBS) $(if $(TARGETS),--target $(TARGETS))

package: all
	@cpack --config "$(BUILD)/CPackConfig.cmake"

docs:
	@scripts/edoc.escript "$(BUILD)/edoc"

clean:
	rm -rf "$(BUILD)"
