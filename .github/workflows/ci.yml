name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        goos: [linux, darwin]
        goarch: [amd64, arm64]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Build and vet
        env:
          GOOS: ${{ matrix.goos }}
          GOARCH: ${{ matrix.goarch }}
          CGO_ENABLED: "0"
        run: go build ./... && go vet ./...

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Install bubblewrap and the tools that the tests drive
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y bash-completion bubblewrap cargo dash fish gdb musl-tools openssh-server perl postgresql postgresql-client python3-grpcio python3-httpx ripgrep socat sqlite3 strace zsh
          # The tests make network namespaces of their own.
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install Yarn 1 and 4, and srt
        run: |
          npm install --no-bin-links --ignore-scripts --prefix "$RUNNER_TEMP" yarn@1.22.22 @yarnpkg/cli-dist@4.19.0 @anthropic-ai/sandbox-runtime@0.0.84
          echo "SBX_TEST_NODE_MODULES=$RUNNER_TEMP/node_modules" >> "$GITHUB_ENV"
      - name: Install Claude Code
        if: runner.os == 'Linux'
        run: |
          npm install --prefix "$RUNNER_TEMP/agents" @anthropic-ai/claude-code@2.1.358
          echo "SBX_TEST_AGENTS=$RUNNER_TEMP/agents" >> "$GITHUB_ENV"
      - name: Try the boundary
        run: |
          CGO_ENABLED=0 go install ./cmd/sbx
          sbx doctor
      - name: Test the example policy
        working-directory: examples/policy
        run: |
          sbx test --settings settings.json policy.expect
          sbx test --settings settings.json --platform macos policy.expect
      - name: Run the tests
        env:
          SBX_TEST_HOSTS: this # the other hosts need Debian 12's bubblewrap, which .ci/run fetches
        run: go test ./...

  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Test the example policy in the image
        run: |
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          docker build -t sbx .
          docker run --rm --cap-drop ALL --security-opt no-new-privileges \
            --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined \
            --user "$(id -u):$(id -g)" -v "$PWD/examples/policy:/workspace" \
            sbx sbx test --settings settings.json policy.expect
