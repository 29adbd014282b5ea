#!/usr/bin/env bash
# inject-complete.sh - inject.c must be able to fail every system call that the library makes.
set -euo pipefail
export LC_ALL=C
cd "${abs_top_srcdir:?}"

if [[ ${LDFLAGS:-} == *--coverage* ]]; then
	echo "skipped: the code that counts lines makes system calls of its own"
	exit 77
fi

# These cannot fail, or are asked in such a way that nothing depends on their failing.
infallible=(exit_group clock_gettime getpid gettid shmctl sigaltstack uname)

all_calls()
{
	echo '#include <sys/syscall.h>' | ${CC:?} -dM -E - | sed -n 's/^#define SYS_\([^ ]*\) .*/\1/p'
}

calls_through_libc()
{
	nm -D --undefined-only "${abs_top_builddir:?}"/.libs/libpinalloc{,-preload}.so |
		sed -n 's/^ *U \([^@]*\).*/\1/p' | grep -xFf <(all_calls)
}

direct_calls()
{
	grep -rhoP --include='*.[ch]' --exclude-dir=tool '\bSYS_\K[a-z]\w*' src
}

made=$({ calls_through_libc; direct_calls; } | sort -u)
failed=$(sed -n 's/^\t{ "\([a-z0-9_]*\)", E.*/\1/p' testsuite/faults/inject.c)
echo "the library calls: $(xargs <<<"$made")"
grep -qx mmap <<<"$made"
if grep -vxFf <(printf '%s\n' "$failed" "${infallible[@]}") <<<"$made"; then
	echo "add those to the faults in testsuite/faults/inject.c"
	exit 1
fi

for call in $made; do
	grep -q "\`$call\`" docs/preload.md || { echo "docs/preload.md does not list $call"; exit 1; }
done
