#!/usr/bin/env bash
# embedding.sh - the static library inside a shared runtime: hidden, small, quiet, and safe to close.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/packaging/lib.sh"
need nm size
need_memlock
[[ -e $build/libpinalloc.a ]] || skip "the static library was not built"
[[ ${CFLAGS-} != *-fsanitize=* ]] || skip "a sanitizer adds data and threads of its own"
read -ra flags <<<"${CFLAGS-} ${LDFLAGS-} -Wall -Wextra -Werror -D_GNU_SOURCE -pthread"

run "${cc[@]}" "${flags[@]}" -shared -fPIC -fvisibility=hidden -Wl,-z,defs -I"$source/include" \
	"$source/examples/embedded_runtime.c" "$build/libpinalloc.a" -ldl -o libruntime.so
run nm -D libruntime.so
! grep -w 'pin_.*' <<<"$output" || fail "the runtime exports or imports those"
run size libruntime.so
(($(awk 'END { print $2 + $3 }' <<<"$output") < 256 * 1024)) || fail "it has too much data"

run "${cc[@]}" "${flags[@]}" "$source/examples/embedded_program.c" -L. -lruntime -Wl,-rpath,"$work" -o program
wanted='a block: direct
a locked table: direct
the table again: staged
a child'\''s block: direct
after the shutdown the block has 7
a block after a restart: direct'
# Each of these would show if it were obeyed.
hostile=(env PINALLOC_MAX=0 PINALLOC_STATS=1 PINALLOC_DEBUG=1 PINALLOC_TRACE=trace PINALLOC_DECAY=1ms
	PINALLOC_PLUGINS=cuda PINALLOC_NO_SUCH=1)
run "${hostile[@]}" ./program
[[ $output == "$wanted" && ! -e trace ]] || fail "that is not all that it should have done"

if strace -o /dev/null true 2>/dev/null; then
	run strace -f -o calls "${hostile[@]}" ./program
	! grep -E 'CLONE_THREAD|libnuma|libcuda|pinalloc-' calls || fail "it started a thread or loaded a library"
else
	echo "skipped in part: strace is absent or cannot trace"
fi

cp libruntime.so libother.so
run "${cc[@]}" "${flags[@]}" "$source/testsuite/packaging/unloader.c" -ldl -o unloader
run ./unloader ./libruntime.so ./libother.so
expect survived
