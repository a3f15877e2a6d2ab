# A thin front for CMake. Each target first installs what it needs; see docs/building.md.
.PHONY: all test demo install package reference lint sanitize bench clean
.NOTPARALLEL:

all:
	@tools/setup/build

test:
	@tools/setup/build tests
	ctest --test-dir build --output-on-failure --no-tests=error --parallel 2

demo: all
	build/bin/flowrun graphs/encodec.toml

install: all
	cmake --install build $(if $(PREFIX),--prefix "$(PREFIX)")

package: all
	cd build && cpack

reference: all
	build/bin/flowrun --reference >docs/reference.md
	build/bin/flowrun --schema >docs/graph.schema.json

lint:
	@tools/lint

sanitize:
	@tools/sanitize

bench: all
	@tools/bench/run $(ARGS)

clean:
	rm -rf build build-lint build-wheel build-address build-thread
