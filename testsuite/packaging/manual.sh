#!/usr/bin/env bash
# manual.sh - every exported function has a manual page, and every page renders without complaint.
source "${abs_top_srcdir:?}/testsuite/packaging/lib.sh"
need mandoc nm
pages=$build/docs/man

# Leaves the page's text in $output, without styles and on one line.
render()
{
	[[ -f $pages/$1 ]] || fail "there is no page $1"
	run mandoc -T lint -W warning "$pages/$1"
	output=$(mandoc -T ascii -O width=999 "$pages/$1" | sed 's/.\x08//g' | tr -s ' \n' ' ')
	expect " NAME ${1%.*} - "
	[[ $output != *'**'* && $output != *'```'* && $output != *']('* ]] ||
		fail "Markdown is left in $1"
}

exported=$(nm -D --defined-only "$build/.libs/libpinalloc.so" |
	awk '$2 == "T" && $3 ~ /^pin_/ && $3 !~ /PRIVATE/ { sub(/@.*/, "", $3); print $3 }')
[[ $exported == *pin_alloc* ]] || fail "nm shows no pin_alloc"
for function in $exported; do
	render "$function.3"
	expect "$function("
done

render pin_query.3
expect "int pin_query(const void *address, pin_info_t *info);" "} pin_info_t;" "} pin_state_t;" \
	"RETURN VALUE 0 or an error number." "ENOENT no live block" "pin_register(3), "

render pinalloc.1
expect " SYNOPSIS " "--min-size"

render pinalloc.7
expect PINALLOC_MAX pool_size
