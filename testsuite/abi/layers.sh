#!/usr/bin/env bash
# layers.sh - in the core, no file calls or includes upward, and none names a vendor.
set -euo pipefail
export LC_ALL=C
layers=(base target region heap engine api)
status=0

complain()
{
	echo "$1"
	status=1
}

# "caller callee" for each pair of the core's objects.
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
# Messages ask the settings whether to be quiet, and the settings complain and start the trace.
# Each side does so only after the settings have been read.
grep -v '^base/settings base/\(diag\|trace\)$' <<<"$pairs" | tsort >/dev/null ||
	complain "those files call each other in a cycle"

cd "$abs_top_srcdir/src"
for ((i = 0; i < ${#layers[@]}; i++)); do
	for above in "${layers[@]:i+1}" omp on-use preload tool; do
		! grep "^${layers[i]}/.* $above/" <<<"$pairs" || complain "that is a call upward"
		! grep -rn "#include \"$above/" "${layers[i]}" || complain "that is an include upward"
	done
done
! grep -rniE 'cuda|nvidia|rocr|rocm|\<(hsa|hip|amd)\>' "${layers[@]}" || complain "that is a vendor"
! grep -rnE '#include "(target|region|heap|engine|api)/' omp on-use preload tool | grep -v api/frontend.h ||
	complain "a front end goes past api/frontend.h"
exit "$status"
