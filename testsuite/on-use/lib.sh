# shellcheck shell=bash disable=SC2034 # The tests use the variables.
# lib.sh - what the tests of libpinalloc-on-use.so share.  They run on the fake driver.

# shellcheck source=../tool/lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"
can_preload || exit 77

sources=$abs_top_srcdir/testsuite/on-use
library=$build/.libs/libpinalloc-on-use.so
export LD_LIBRARY_PATH=$fakes:$LD_LIBRARY_PATH
on_use=(timeout 60 "$pinalloc" run --on-use)

# reports TEXT... - the last command's stderr has each of these.
reports()
{
	output=$errors expect "$@"
}
