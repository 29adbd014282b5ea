#!/usr/bin/env bash
# layers.sh - no file calls or includes upward, and the core knows no vendor and no client.
set -euo pipefail
export LC_ALL=C
core=(base target region heap engine api)
layers=("${core[@]}" segment malloc)
status=0

complain()
{
	echo "$1"
	status=1
}

# "caller callee" for each pair of the library's objects.
calls()
{
	cd "${abs_top_builddir:?}/src"
	for layer in "${layers[@]}"; do
		for source in "${abs_top_srcdir:?}/src/$layer"/*.c; do
			name=$(basename "$source" .c)
			object=$layer/.libs/libpinalloc_la-$name.o
			[[ -e $object ]] || object=$layer/.libs/$name.o
			nm -gP "$object" | sed "s,^,$layer/$name ,"
		done
	done | awk '$3 == "U" { wanted[$1 " " $2] } $3 !~ /^[Uwv]$/ { home[$2] = $1 }
		END { for (pair in wanted) { split(pair, p, " "); if (p[2] in home) print p[1], home[p[2]] } }' |
		sort -u
}

pairs=$(calls)
grep -qx 'api/alloc engine/request' <<<"$pairs" || complain "the calls could not be read"
tsort <<<"$pairs" >/dev/null || complain "those files call each other in a cycle"

cd "$abs_top_srcdir/src"
for ((i = 0; i < ${#layers[@]}; i++)); do
	for above in "${layers[@]:i+1}" omp on-use preload tool; do
		! grep "^${layers[i]}/.* $above/" <<<"$pairs" || complain "that is a call upward"
		! grep -rn "#include \"$above/" "${layers[i]}" || complain "that is an include upward"
	done
done
! grep -rniE 'cuda|nvidia|rocr|rocm|\<(hsa|hip|amd)\>' "${core[@]}" segment || complain "that is a vendor"
! grep -rnE '#include "(target|region|heap|engine|api|segment|malloc)/' omp on-use preload tool |
	grep -vE '"(api/frontend|malloc/malloc|malloc/use)\.h"' ||
	complain "a front end goes past the headers that are meant for it"

# The core reserves a pool's index and an owner's number for the client, and only counts past them.
! grep -rnE 'PIN_(POOL|OWNER)_CLIENT' "${core[@]}" |
	grep -vE '^heap/(map\.h|state\.h|client\.h|pool\.[ch]):' ||
	complain "the core asks whether that is the client's"
! grep -rnE '[=!]= *PIN_(POOL|OWNER)_CLIENT' "${core[@]}" || complain "that asks whose pool it is"
! grep -rnE '\<(\w+_mallocs?|mallocs?_\w+|\w+_mallocs?_\w+|\w*on_use\w*)\>' -i "${core[@]}" |
	grep -vE 'VALGRIND_|SANITIZER_|PIN_WAIT_' || complain "that name belongs in malloc/"

archive=$abs_top_builddir/libpinalloc.a
[[ -e $archive ]] || archive=$abs_top_builddir/.libs/libpinalloc.a
if [[ -e $archive ]]; then
	defined() { nm -gP --defined-only "$@" 2>/dev/null | awk 'NF > 2 { print $1 }' | sort -u; }
	! comm -12 <(defined "$archive") <(defined "$abs_top_builddir"/src/malloc/.libs/*.o) | grep . ||
		complain "the static library has those names of malloc/"
fi
exit "$status"
