#!/bin/bash
# io_uring.sh - the io_uring example copies files exactly, within an 8 MiB memlock limit.
set -euo pipefail

example=${abs_top_builddir:?}/examples/io_uring_read
limit_kib=8192

skip() {
	echo "skipped: $*"
	exit 77
}

fail() {
	echo "$*" >&2
	exit 1
}

[ -x "$example" ] || skip "liburing was not found by configure"
ulimit -S -l "$limit_kib" 2>/dev/null || skip "needs a memlock limit of $limit_kib KiB"

# CAP_IPC_LOCK hides the limit.
limited=(setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock)
"${limited[@]}" true 2>/dev/null || limited=(env)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
seq 400000 >"$work/numbers"

run_example() {
	PINALLOC_PLUGINS=none PINALLOC_STRICT=1 "${limited[@]}" "$example" "$@" \
		>"$work/copy" 2>"$work/log"
}

# Nothing, part of a block, exactly one submission, and several with a ragged end.
for size in 0 1000 524288 2500001; do
	head -c "$size" "$work/numbers" >"$work/file"
	status=0
	run_example "$work/file" || status=$?
	[ "$status" != 77 ] || skip "$(cat "$work/log")"
	[ "$status" = 0 ] || fail "status $status for $size bytes: $(cat "$work/log")"
	cmp "$work/file" "$work/copy"
	[ "$(cat "$work/log")" = "read $size bytes into fixed buffers" ] ||
		fail "unexpected messages: $(cat "$work/log")"
done

if run_example "$work/absent"; then
	fail "a missing file was read"
fi
grep "absent: No such file" "$work/log"
