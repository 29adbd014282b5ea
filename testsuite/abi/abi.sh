#!/usr/bin/env bash
# abi.sh check|record - hold the built libraries against the records in this folder, or renew those.
# Run it in the build folder.
set -euo pipefail

records=$(dirname "$0")
source=$records/../..
libraries=(libpinalloc libpinalloc-omp libpinalloc-preload headers)
read -ra cc <<<"${CC:-cc}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

die()
{
	echo "$*" >&2
	exit 1
}

# build_headers INCLUDE_FOLDER
build_headers()
{
	"${cc[@]}" -g -shared -fPIC -I"$1" "$records/headers.c" -o "$work/headers.so"
}

# Prints what a library promises: no private symbol or type, and no path.
describe()
{
	local file=.libs/$1.so
	[[ $1 != headers ]] || file=$work/headers.so
	readelf -S "$file" | grep -F .debug_info >/dev/null || die "$file was built without -g"
	abidw --no-corpus-path --no-comp-dir-path --no-show-locs --short-locs --no-architecture \
		--no-elf-needed --no-parameter-names --type-id-style hash --drop-undefined-syms \
		--exported-interfaces-only --suppressions "$work/private" "$file" |
		grep -v "<elf-symbol .*version='PINALLOC_PRIVATE'"
}

list_what_is_private()
{
	local names kind
	names=$(nm -D --defined-only .libs/libpinalloc.so |
		sed -n 's/.* \(.*\)@@PINALLOC_PRIVATE$/\1/p' | paste -sd'|')
	for kind in function variable; do
		printf '[suppress_%s]\n%s = ^(%s)$\ndrop = yes\n' \
			"$kind" name_regexp "$names" "$kind" symbol_name_regexp "$names"
	done
	printf '[suppress_type]\nname = pin_allocator\ndrop = yes\n'
}

# New functions and enumerators pass.
compare()
{
	describe "$1" >"$work/$1.abi"
	abidiff --no-default-suppression --no-added-syms "$records/$1.abi" "$work/$1.abi"
}

# A comparison that has stopped seeing types would pass for ever.
check_that_a_change_shows()
{
	local status=0
	sed 's/int device_count;/long device_count;/' "$source/include/pinalloc-plugin.h" \
		>"$work/pinalloc-plugin.h"
	cp "$source/include/pinalloc.h" "$work"
	build_headers "$work"
	compare headers >"$work/report" || status=$?
	if ((status == 0)) || ! grep -q device_count "$work/report"; then
		die "abidiff missed a widened member of struct pin_offer"
	fi
}

hash abidw abidiff 2>/dev/null || die "abidiff was not found; install abigail-tools"
list_what_is_private >"$work/private"
build_headers "$source/include"
case ${1-} in
record)
	for library in "${libraries[@]}"; do
		describe "$library" >"$work/record"
		cp "$work/record" "$records/$library.abi"
	done
	;;
check)
	for library in "${libraries[@]}"; do
		compare "$library" ||
			die "The ABI of $library has changed.  If it was meant to, run \`make record-abi'."
		echo "$library: compatible"
	done
	check_that_a_change_shows
	;;
*) die "usage: $0 check|record" ;;
esac
