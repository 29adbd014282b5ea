# shellcheck shell=bash disable=SC2034 # The tests use the variables.
# selftest-lib.sh - what the tests of `pinalloc selftest` share.

# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"
need_memlock
unset CUDA_VISIBLE_DEVICES

selftest=("$pinalloc" selftest)

mkdir quirky
ln -s "$mocks/quirky-cuda.so" quirky/libcuda.so.1

# with_quirks [NAME=VALUE...] COMMAND... - on the driver of quirky-cuda.h, and no other.
with_quirks()
{
	env LD_LIBRARY_PATH="$work/quirky:$LD_LIBRARY_PATH" QUIRKY_FAKE="$fakes/libcuda.so.1" \
		PINALLOC_PLUGINS=cuda "$@"
}

# ended RESULT PLUGIN [METHOD/CHECK...] - of that plugin's checks, exactly these had the result.
ended()
{
	local found
	found=$(awk -v result="$1" -v plugin="$2" \
		'$1 == result && $2 == plugin { print $3 "/" $4 }' <<<"$output" | sort | xargs)
	[[ $found == "$(printf '%s\n' "${@:3}" | sort | xargs)" ]] ||
		fail "$1 was the result of '$found' for $2, and not of '${*:3}'"
}
