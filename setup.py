"""Builds each cext/NAME.pyx into salcodec._kernels.NAME. Everything else is in pyproject.toml."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# No -march: cext/simd.pxd adds AVX2 versions that are chosen at load time.
FLAGS = (
    ["/O2"]
    if sys.platform == "win32"
    else ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing", "-fno-wrapv"]
)
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
}

extensions = [
    Extension(f"salcodec._kernels.{source.stem}", [source.as_posix()], extra_compile_args=FLAGS)
    for source in sorted(Path("cext").glob("*.pyx"))
]
setup(
    ext_modules=cythonize(extensions, build_dir="build", include_path=["cext"], compiler_directives=DIRECTIVES),
    options={"build_ext": {"parallel": os.process_cpu_count()}},
)
