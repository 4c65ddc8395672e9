PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
# Docker ships an unrelated sbx: "make install NAME=sandbox" avoids the clash.
NAME ?= sbx
# .ci/run names the same versions.
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
ACTIONLINT ?= go run github.com/rhysd/actionlint/cmd/actionlint@v1.7.12

export CGO_ENABLED = 0

.PHONY: build bubblewrap demo install test test-hosts test-suites test-agents compat compat-quick race vet lint generate bench soak dist

build:
	go build -buildvcs=auto -ldflags='-s -w' -o bin/sbx ./cmd/sbx

bubblewrap:
	@scripts/install-bubblewrap

demo: bubblewrap build
	@scripts/demo bin/sbx

install: bubblewrap build
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/sbx "$(DESTDIR)$(PREFIX)/bin/$(NAME)"
	ln -sf "$(NAME)" "$(DESTDIR)$(PREFIX)/bin/sbx-shell"
	@case ":$$PATH:" in *":$(PREFIX)/bin:"*) ;; *) echo "Add $(PREFIX)/bin to your PATH." ;; esac

test: bubblewrap
	go test -count=1 -timeout 30m ./...

# The whole integration suite on every kind of host that the tests can make.
test-hosts: bubblewrap
	SBX_TEST_HOSTS=all go test -count=1 -timeout 3h ./integration

# Go's and CPython's own file tests, with the gate and with placeholders.
test-suites: bubblewrap
	go test -tags suites -count=1 -timeout 60m -v -run TestOtherPeoplesSuites ./integration

# Real agents, against a scripted model.
AGENTS_DIR ?= /opt/sbx-agents
test-agents: bubblewrap
	@[ -e "$(AGENTS_DIR)/bin/node" ] || scripts/install-agents "$(abspath $(AGENTS_DIR))"
	SBX_TEST_USER=user SBX_TEST_HOSTS=this SBX_TEST_AGENTS="$(abspath $(AGENTS_DIR))" go test -tags agents -count=1 -timeout 60m -run TestReal ./integration

# Real tools, natively and in the sandbox. TOOL is a regular expression that picks some.
TOOLS_DIR ?= /opt/sbx-compat
COMPAT = SBX_TEST_USER=user SBX_TEST_HOSTS=this SBX_TEST_TOOLS="$(abspath $(TOOLS_DIR))" \
	go test -tags compat -count=1 -timeout 60m -v -run 'TestCompat/$(value TOOL)' ./integration

compat: bubblewrap
	@[ -e "$(TOOLS_DIR)/bin/dotnet" ] || scripts/install-compat-tools "$(TOOLS_DIR)"
	$(COMPAT)

compat-quick: bubblewrap
	@[ -e "$(TOOLS_DIR)/bin/yarn4" ] || scripts/install-compat-tools --quick "$(TOOLS_DIR)"
	SBX_TEST_QUICK=1 $(COMPAT)

race: bubblewrap
	CGO_ENABLED=1 SBX_TEST_RACE=1 SBX_TEST_HOSTS=this go test -race -count=1 -timeout 60m ./...

vet:
	go vet ./...
	GOOS=darwin GOARCH=arm64 go vet ./...

lint: vet
	$(GOLANGCI_LINT) run
	CGO_ENABLED=1 $(GOLANGCI_LINT) run --build-tags generator ./internal/linux/confine/genfilter
	$(ACTIONLINT)

# The seccomp filters need libseccomp's headers.
generate:
	CGO_ENABLED=1 go generate ./...

BENCH ?= .
bench: bubblewrap
	SBX_TEST_USER=user go test -timeout 60m -run '^$$' -bench '$(value BENCH)' -benchtime 1x ./integration

soak: bubblewrap
	SBX_TEST_USER=user SBX_TEST_SOAK=full go test -count=1 -timeout 60m -v -run 'TestSoak|TestGateMatchesTheKernel' ./integration

dist: build
	scripts/dist
