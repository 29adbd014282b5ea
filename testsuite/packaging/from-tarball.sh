#!/usr/bin/env bash
# from-tarball.sh - the tarball, built out of tree with a multiarch libdir, installs a movable tree.
source "${abs_top_srcdir:?}/testsuite/packaging/installed.sh"

mkdir -p source/build
tar -xzf "${TARBALL:?}" -C source --strip-components=1
libdir=lib/$("${cc[@]}" -print-multiarch)
libdir=${libdir%/}
cd source/build
install_from .. --libdir="$work/prefix/$libdir"
check_moved_tree "$libdir"
