#!/usr/bin/env bash
# headers.sh - each public header compiles alone, and twice, as strict C99 and C++17.
source "${abs_top_srcdir:?}/testsuite/packaging/lib.sh"

strict=(-fsyntax-only -pedantic-errors -Wall -Wextra -Wshadow -Wundef -Wconversion -Wcast-qual
	-Werror -I"$source/include")

for header in pinalloc.h pinalloc-plugin.h; do
	printf '#include <%s>\n' "$header" "$header" >user.c
	run "${cc[@]}" -std=c99 -Wstrict-prototypes "${strict[@]}" user.c
	run "${cxx[@]}" -std=c++17 -Wold-style-cast "${strict[@]}" -x c++ user.c
done

cat >user.cpp <<'END'
#include <pinalloc.hpp>
#include <pinalloc.hpp>
template class pinalloc::allocator<double>;
END
run "${cxx[@]}" -std=c++17 -Wold-style-cast "${strict[@]}" user.cpp
run "${cxx[@]}" -std=c++17 -fno-rtti "${strict[@]}" user.cpp
