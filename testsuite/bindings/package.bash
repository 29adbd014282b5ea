# shellcheck shell=bash
# package.bash - install the Python package around this build's library, into the folder `site'.

# install_package PYTHON
install_package()
{
	unset PINALLOC_PLUGIN_PATH MAKEFLAGS
	rm -rf copy site
	mkdir -p copy/docs
	cp -r "${source:?}"/{bindings,include,configure.ac,pyproject.toml,setup.py} copy
	cp "$source/docs/python.md" copy/docs
	chmod -R u+w copy
	run env PIN_BUILD_TREE="${build:?}" CFLAGS="-Wall -Wextra -Werror -O2" "$1" -m pip install --quiet \
		--no-index --no-deps --no-build-isolation --target site ./copy
	rm -r copy
}
