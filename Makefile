build:
	@scripts/build
.PHONY: build
