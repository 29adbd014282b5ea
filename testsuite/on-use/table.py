"""Hold the table of entry points against cuda.h and a driver's exports.

Usage: table.py TABLE HEADER EXPORTS, where TABLE has the lines "name roles".
"""

import re
import sys
from pathlib import Path

POINTER = r"(const )?void \*\w+|CUdeviceptr \w+"
TYPES = {
    "a": POINTER,
    "r": r"const void \*src\w*|CUdeviceptr src",
    "w": r"void \*dst\w*|CUdeviceptr dst",
    "n": r"size_t (ByteCount|size|bytesize)",
    "t": r"CUmemcpyAttributes \*attr",
    "T": r"CUmemcpyAttributes \*attrs",
    "R": r"CUdeviceptr \*srcs",
    "W": r"CUdeviceptr \*dsts",
    "A": r"CUdeviceptr \*dptrs",
    "N": r"size_t \*sizes",
    "c": r"size_t (count|numOps)",
    "2": r"const CUDA_MEMCPY2D \*\w+",
    "3": r"const CUDA_MEMCPY3D(_PEER)? \*\w+",
    "o": r"CUDA_MEMCPY3D_BATCH_OP \*op",
    "O": r"CUDA_MEMCPY3D_BATCH_OP \*opList",
    "F": r"const CUDA_MEMSET_NODE_PARAMS \*\w+",
    "G": r"CUgraphNodeParams \*\w+",
    "s": r"CUstream \w+",
    "x": r"CUcontext \*?\w+",
    "d": r"CUdevice \w+",
    "-": r"(?!CUdeviceptr \w|CUstream |float|double|(const )?void \*(src|dst)).*",
}
CONCERN = r"cu(Memcpy(?!AtoA)|Mem(set|Host|Prefetch|Discard)|Pointer|Stream(Begin|End|Wait)|Launch)"
NEWER_THAN_THE_DRIVER = "cuStreamBeginRecaptureToGraph"


def read_header(text: str) -> dict[str, list[str]]:
    """Give the parameters of each exported name, legacy ones included."""
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    renamed = dict(re.findall(r"#define (cu\w+) +(?:__CUDA_API_PT..\()?(cu\w+)", text))
    public, _, internal = text.partition("#if defined(__CUDA_API_VERSION_INTERNAL)\n    #undef")
    found = {}
    for part, names in ((public, renamed), (internal, {})):
        for name, parameters in re.findall(r"CUresult CUDAAPI (cu\w+)\s*\(([^;{]*?)\);", part):
            words = re.sub(r"\s*\*\s*", " *", " ".join(parameters.split()))
            found[names.get(name, name)] = [word.strip() for word in words.split(",")]
    return found


def main() -> int:
    table, header, exports = (Path(name).read_text() for name in sys.argv[1:])
    roles = dict(line.split() for line in table.splitlines())
    declared = read_header(header)
    faults = []
    compared = 0
    for name, letters in roles.items():
        parameters = declared.get(re.sub(r"_pt(ds|sz)$", "", name))
        if parameters is None:
            print("not in this header:", name)
            continue
        compared += 1
        if len(parameters) != len(letters) or not all(
            re.fullmatch(TYPES[letter], parameter) for letter, parameter in zip(letters, parameters)
        ):
            faults.append(f"{name} has {parameters}, not {letters}")
    bare = {name.split("_")[0] for name in roles}
    for name in exports.split():
        # One that has a _v2 is of before CUDA 3.2, unless the table has it.
        is_legacy = "_" not in name and name + "_v2" in roles
        if (re.match(CONCERN, name) or name.split("_")[0] in bare) and not is_legacy:
            faults += [] if name in roles else [f"{name} is exported, but not in the table"]
    faults += [
        f"{name} is not exported"
        for name in roles
        if exports and name not in exports.split() and not name.startswith(NEWER_THAN_THE_DRIVER)
    ]
    print(*faults, f"compared {compared} of {len(roles)}", sep="\n")
    return int(bool(faults) or compared < 100)


if __name__ == "__main__":
    sys.exit(main())
