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
	printf '[suppress_type]\nname = %s\ndrop = yes\n' pin_allocator pin_segment
}

enumerators()
{
	sed -n 's/^ *<enumerator \(.*\)\/>$/\1/p' "$1" | sort -u
}

# New functions and enumerators pass.  abidiff overlooks an enumerator that takes a fellow's value.
compare()
{
	describe "$1" >"$work/$1.abi"
	abidiff --no-default-suppression --no-added-syms "$records/$1.abi" "$work/$1.abi" || return
	! comm -23 <(enumerators "$records/$1.abi") <(enumerators "$work/$1.abi") |
		sed 's/^/no longer holds: /' | grep .
}

# check_that_a_change_shows NAME SED_SCRIPT.  A comparison that has gone blind would pass for ever.
check_that_a_change_shows()
{
	local header
	for header in pinalloc.h pinalloc-plugin.h; do
		sed "$2" "$source/include/$header" >"$work/$header"
	done
	build_headers "$work"
	if compare headers >"$work/report" || ! grep -q "$1" "$work/report"; then
		die "abidiff missed a change to $1"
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
	check_that_a_change_shows device_count 's/int device_count;/long device_count;/'
	check_that_a_change_shows PIN_PLUGIN_ABI 's/define PIN_PLUGIN_ABI .*/define PIN_PLUGIN_ABI 0/'
	check_that_a_change_shows PIN_RANGE_LOST 's/PIN_RANGE_LOST 0x4u/PIN_RANGE_LOST 0x8u/'
	check_that_a_change_shows PIN_ATV_DEFAULT 's/DEFAULT UINTPTR_MAX/DEFAULT (UINTPTR_MAX - 1)/'
	check_that_a_change_shows pinalloc_plugin 's/"pinalloc_plugin"/"renamed"/'
	;;
*) die "usage: $0 check|record" ;;
esac
