# shellcheck shell=bash
# lib.sh - what asan.sh and valgrind.sh share: each bug of misbehave.c must be reported.
# shellcheck source=../packaging/lib.sh
source "${abs_top_srcdir:?}/testsuite/packaging/lib.sh"

bugs=(overrun overrun-after-shrinking use-after-free use-after-hold use-after-destroy)
need_memlock

# build_program FLAG...
build_program()
{
	"${cc[@]}" "$@" -I"$source/include" "$source/testsuite/checkers/misbehave.c" \
		-L"$build/.libs" -Wl,-rpath,"$build/.libs" -lpinalloc -o misbehave
}

# check_reports REPORT SIZES [CHECKER...] - the report must follow the bug, and nothing else.
check_reports()
{
	local report=$1 sizes=$2 bug size
	for size in $sizes; do
		run "${@:3}" ./misbehave none "$size"
		[[ $output == "set up" ]] || fail "a correct program was reported"
		for bug in "${bugs[@]}"; do
			! output=$("${@:3}" ./misbehave "$bug" "$size" 2>&1) ||
				fail "$bug of $size bytes went unnoticed"
			[[ $output == "set up"*"$report"* ]] ||
				fail "$bug of $size bytes gave: $output"
			echo "$bug of $size bytes was reported"
		done
	done
}
