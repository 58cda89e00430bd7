"""Runs clang-tidy on C++ and CUDA files, with the build's flags translated for Clang.

A header is checked through the sources that include it. If none of those is named, it is checked
through one that is not. So is a source that the build compiles as part of a generated one.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(r'^#include [<"](.+)[>"]', re.MULTILINE)


def parser_flags(command: str) -> Iterator[str]:
    """Yields the flags of a GCC or nvcc command that decide what the source means."""
    words = iter(shlex.split(command))
    for word in words:
        if word in ("-isystem", "-include"):
            yield from (word, next(words))
        elif word.startswith(("-I", "-isystem", "-D", "-U", "-std=", "-m", "-W")):
            yield word


def clang_flags(source: Path, command: str) -> list[str]:
    """Returns the flags with which Clang sees the headers that the build's compiler sees."""
    prefix = Path(os.environ["CONDA_PREFIX"])
    flags = [
        f"--target={os.environ['HOST']}",
        f"--gcc-toolchain={prefix}",
        f"--sysroot={os.environ['CONDA_BUILD_SYSROOT']}",
        "-Wno-unknown-warning-option",
    ]
    cuda = next((prefix / "targets").iterdir())
    # A folder named by both -I and -isystem counts as a system one, whose findings are hidden.
    for folder in (prefix / "include", cuda / "include", cuda / "include/cccl"):
        flags += ["-isystem", str(folder)]
    if source.suffix == ".cu":
        # The host pass parses device functions too, and leaves out only `#ifdef __CUDA_ARCH__`.
        flags += ["-xcuda", "--cuda-host-only", "-nocudalib", f"--cuda-path={cuda}"]
        flags += ["-isystem", str(ROOT / "tools/cuda-shim")]
        flags += [
            "-Wall",
            "-Wextra",
            "-Wno-missing-field-initializers",
            "-Wno-unknown-cuda-version",
        ]
    return [*parser_flags(command), *flags]


def included_headers(source: Path, command: str) -> set[Path]:
    """Returns the project's headers that a source includes, directly or not."""
    folders = [Path(flag[2:]) for flag in parser_flags(command) if flag.startswith("-I")]
    folders = [folder for folder in folders if ".toolchain" not in folder.parts]
    found: set[Path] = set()
    pending = [source]
    while pending:
        file = pending.pop()
        for name in INCLUDE.findall(file.read_text()):
            candidates = ((folder / name).resolve() for folder in (file.parent, *folders))
            header = next((path for path in candidates if path.is_file()), None)
            if header and header not in found:
                found.add(header)
                pending.append(header)
    return found


def choose_sources(files: list[Path], commands: dict[Path, str]) -> list[Path]:
    """Returns compiled sources that cover the files, and names the files that none covers."""
    sources = [file for file in files if file in commands]
    includes = {source: included_headers(source, command) for source, command in commands.items()}
    for file in files:
        if file in commands or any(file in includes[source] for source in sources):
            continue
        users = [source for source in commands if file in includes[source]]
        if users:
            sources.append(min(users, key=lambda source: len(includes[source])))
        else:
            print(f"skipped {file.relative_to(ROOT)}: this configuration does not compile it")
    return sources


def tidy(source: Path, command: str) -> bool:
    """Checks one source, prints its findings in one piece, and returns whether it passed."""
    result = subprocess.run(
        ["clang-tidy", "--quiet", source, "--", *clang_flags(source, command)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    passed = result.returncode == 0
    name = os.path.relpath(source, ROOT)
    print(f"ok {name}" if passed else f"FAILED {name}\n{result.stdout}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build-dir", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()

    # A generated source lies in its folder's twin in the build, and gets that folder's settings.
    for folder in (".", "bench", "tests"):
        shutil.copyfile(ROOT / folder / ".clang-tidy", args.build_dir / folder / ".clang-tidy")

    database = json.loads((args.build_dir / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in database}
    files = [file.resolve() for file in args.files]
    sources = choose_sources([f for f in files if not f.is_relative_to(ROOT / "tools")], commands)
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(lambda source: tidy(source, commands[source]), sources))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
