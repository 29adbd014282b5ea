#!/usr/bin/env bash
# run.sh COMMAND... - run a command under gVisor, with no network.  What it writes to files is
# thrown away.
set -euo pipefail

options=(--network=none --ignore-cgroups)
((EUID == 0)) || options+=(--rootless)

# The sandbox starts with a memlock limit of 64 KiB, whatever ours is.  Its output goes through a
# pipe because it would write to a file at offsets of its own, over what others have written.
runsc "${options[@]}" 'do' /usr/bin/prlimit --memlock=$((8 << 20)) "$@" </dev/null 2>&1 | cat
