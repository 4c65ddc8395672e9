name: sbx
arch: ${ARCH}
version: ${VERSION}
section: utils
maintainer: sbx maintainers
license: Apache-2.0
description: OS sandbox for the commands that AI agents run
depends: [bubblewrap]
rpm: {buildhost: localhost}
contents:
  - {src: "${FILES}/sbx", dst: /usr/bin/sbx, expand: true}
  - {src: sbx, dst: /usr/bin/sbx-shell, type: symlink}
  - {src: "${FILES}/sbx.1.gz", dst: /usr/share/man/man1/sbx.1.gz, expand: true}
  - {src: "${FILES}/completions/sbx.bash", dst: /usr/share/bash-completion/completions/sbx, expand: true}
  - {src: "${FILES}/completions/sbx.fish", dst: /usr/share/fish/vendor_completions.d/sbx.fish, expand: true}
  - {src: "${FILES}/completions/_sbx", dst: /usr/share/zsh/vendor-completions/_sbx, expand: true, packager: deb}
  - {src: "${FILES}/completions/_sbx", dst: /usr/share/zsh/site-functions/_sbx, expand: true, packager: rpm}
  - {src: "${FILES}/LICENSE", dst: /usr/share/doc/sbx/copyright, expand: true, packager: deb}
  - {src: "${FILES}/LICENSE", dst: /usr/share/doc/sbx/LICENSE, expand: true, type: license, packager: rpm}
  # rpm removes only the directories that a package names.
  - {dst: /usr/share/doc/sbx, type: dir, packager: rpm}
  - {dst: /usr/share/doc/sbx/docs, type: dir, packager: rpm}
  - {src: "${FILES}/*.md", dst: /usr/share/doc/sbx/, expand: true}
  - {src: "${FILES}/docs/*", dst: /usr/share/doc/sbx/docs/, expand: true}
