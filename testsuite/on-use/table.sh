#!/usr/bin/env bash
# table.sh - the table of entry points agrees with cuda.h, and with the real library's exports.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/on-use/lib.sh"
need python3

header=${TEST_CUDA_H:-${CUDA_HOME:-/usr/local/cuda}/include/cuda.h}
[[ -f $header ]] || { echo "skipped: there is no $header"; exit 77; }
: >exports
if [[ -n ${TEST_LIBCUDA-} ]]; then
	nm -D --defined-only "$TEST_LIBCUDA" | awk '{ print $3 }' >exports
else
	echo "skipped in part: TEST_LIBCUDA names no real library"
fi
printf '#define ROW(name, handler, roles, more) name roles;\nENTRIES(ROW)\n' |
	${CC:-cc} -E -P -include "$abs_top_srcdir/src/on-use/table.h" - | tr -d '"\n' | tr ';' '\n' >table
python3 "$sources/table.py" table "$header" exports
