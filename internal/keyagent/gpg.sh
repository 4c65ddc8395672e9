#!/bin/sh
# git's gpg.program in a sandbox, where the user's keys are hidden.

# Other keys, such as those that a test suite makes, need no help.
[ "${GNUPGHOME:-$HOME/.gnupg}" = @HIDDEN@ ] || exec gpg "$@"

[ "$2" != -bsau ] || exec @ASK@ sign "$3"

# A signature is anybody's data, so it is checked in here, against a copy of the public keys.
home=$(mktemp -d "${TMPDIR:-/tmp}/gpg.XXXXXX") || exit
trap 'rm -rf "$home"' EXIT
@ASK@ keys '' </dev/null >"$home/pubring.gpg" || exit
@ASK@ trust '' </dev/null | gpg --homedir "$home" --no-autostart --import-ownertrust 2>/dev/null
gpg --homedir "$home" --no-autostart --batch --check-trustdb </dev/null 2>/dev/null
gpg --homedir "$home" --no-autostart "$@"
