"""Build the C library with its Makefile, and put it, its plugins and command in the package."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

TOP = Path(__file__).resolve().parent
SONAME = "libpinalloc.so.0"
NO_REGENERATION = ["ACLOCAL=:", "AUTOCONF=:", "AUTOHEADER=:", "AUTOMAKE=:"]


def build_library(work: Path) -> Path:
    """Work on a copy, since the tree may have been configured in place.  Gives the build folder."""
    source = work / "source"
    leftovers = shutil.ignore_patterns(
        ".*", "build", "build-[!a]*", "config.h", "config.status", "Makefile", "*.o", "*.l[ao]"
    )
    shutil.copytree(TOP, source, ignore=leftovers)
    if not (source / "configure").exists():
        subprocess.run(["autoreconf", "--install"], cwd=source, check=True)
    options = ["--quiet", "--disable-static", "--disable-dependency-tracking"]
    subprocess.run(["sh", "configure", *options], cwd=source, check=True)
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    # Or libtool would make this temporary folder the run path of what it links.
    settings = os.environ | {"LT_SYS_LIBRARY_PATH": str(source / ".libs")}
    subprocess.run(
        ["make", jobs, *NO_REGENERATION, "for-python"], cwd=source, env=settings, check=True
    )
    return source


class BuildWithLibrary(build_ext):
    def build_extension(self, ext: Extension) -> None:
        package = Path(self.get_ext_fullpath(ext.name)).resolve().parent
        with tempfile.TemporaryDirectory() as work:
            # The tests name a tree that is built already.
            built = Path(os.environ.get("PIN_BUILD_TREE") or build_library(Path(work)))
            for folder, files in {
                "lib": [built / ".libs" / SONAME, *built.glob(".libs/libpinalloc-*.so")],
                "lib/pinalloc": list(built.glob("plugins/.libs/pinalloc-*.so")),
                "bin": [built / ".libs/pinalloc"],
                "include": [TOP / "include/pinalloc.h"],
            }.items():
                (package / folder).mkdir(parents=True, exist_ok=True)
                for file in files:
                    shutil.copy(file, package / folder)
        ext.extra_objects = [str(package / "lib" / SONAME)]
        super().build_extension(ext)

    def copy_extensions_to_source(self) -> None:
        """For `pip install --editable`."""
        super().copy_extensions_to_source()
        for folder in ("lib", "bin", "include"):
            built = Path(self.build_lib, "pinalloc", folder)
            shutil.copytree(built, TOP / "bindings/python/pinalloc" / folder, dirs_exist_ok=True)


class SdistWithConfigure(sdist):
    """So that installing from it needs no Autotools."""

    def run(self) -> None:
        subprocess.run(["autoreconf", "--install"], cwd=TOP, check=True)
        super().run()


setup(
    version=re.findall(r"AC_INIT\(\[pinalloc\], \[(.*)\]\)", (TOP / "configure.ac").read_text())[0],
    cmdclass={"build_ext": BuildWithLibrary, "sdist": SdistWithConfigure},
    ext_modules=[
        Extension(
            "pinalloc._core",
            ["bindings/python/core.c", "bindings/python/segment.c"],
            depends=["bindings/python/core.h"],
            include_dirs=["include", numpy.get_include()],
            # The loader takes a library of that soname that the process has already.
            runtime_library_dirs=["$ORIGIN/lib"],
        )
    ],
)
