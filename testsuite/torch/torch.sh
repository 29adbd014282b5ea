#!/usr/bin/env bash
# torch.sh PYTHON - the package with that Python's PyTorch: a CUDA 12 build, or a CPU build.
source "${abs_top_srcdir:?}/testsuite/packaging/lib.sh"
source "$source/testsuite/bindings/package.bash"
python=${1:?name a Python that has PyTorch, pytest, pip and setuptools}

install_package "$python"
export PYTHONPATH=$work/site XDG_CACHE_HOME=$work/cache PINALLOC_PLUGINS=cuda LD_LIBRARY_PATH=$fakes
export OMP_NUM_THREADS=1 # a forked child has none of its parent's team
if "$python" -B -c 'import sys, torch; sys.exit(not torch.version.cuda)'; then
	export LD_PRELOAD=$fakes/cudart.so
	tests=test_cuda.py
else
	tests=test_direct.py
fi
"$python" -B -m pytest -q -rs -p no:cacheprovider "$source/testsuite/torch/$tests" "${@:2}"
