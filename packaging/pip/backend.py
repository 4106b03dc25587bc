"""Builds the package tutti-mpi, for pip (PEP 517) and for `make wheel`.

A wheel is a whole installation, which pip unpacks into the environment's prefix. mpi4py looks for an MPI there.
"""

from __future__ import annotations

import base64
import hashlib
import io
import json
import os
import platform
import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
LICENCES = ["LICENSE-APACHE", "LICENSE-MIT"]


def run(*command: str | Path) -> str:
    """Returns the output of a command that must succeed."""
    try:
        ended = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    except FileNotFoundError:
        sys.exit(f"{command[0]} is not on PATH; building Tutti needs Rust, from https://rustup.rs, and a C compiler")
    if ended.returncode != 0:
        sys.exit(f"{command[0]} {command[1]} ended with status {ended.returncode}")
    return ended.stdout


def workspace() -> Any:
    return json.loads(run("cargo", "metadata", "--no-deps", "--format-version=1"))


def describe() -> tuple[str, bytes]:
    """The start of our files' names, and the package's metadata."""
    crate = next(package for package in workspace()["packages"] if package["name"] == "tutti-abi")
    fields = [
        "Metadata-Version: 2.4",
        "Name: tutti-mpi",
        f"Version: {crate['version']}",
        "Summary: An MPI library and launcher",
        f"License-Expression: {crate['license']}",
        *(f"License-File: {name}" for name in LICENCES),
        "Description-Content-Type: text/markdown",
    ]
    return f"tutti_mpi-{crate['version']}", "\n".join([*fields, "", ""]).encode() + (ROOT / "README.md").read_bytes()


def installed_files(scratch: Path) -> Iterator[tuple[str, bytes]]:
    """Those of an installation, with a stand-in for each symbolic link, which a wheel can't hold."""
    prefix, alias = scratch / "prefix", scratch / "alias"
    # mpi4py's wheel has a module for this ABI, and an extension must share its library.
    run("cargo", "xtask", "install", prefix, "mpich")
    run("rustc", "--edition=2024", "-O", "-Cpanic=abort", "-Cstrip=symbols", "packaging/alias.rs", "-o", alias)
    for path in sorted(path for path in prefix.rglob("*") if path.is_file()):
        name = path.relative_to(prefix).as_posix()
        if path.is_symlink() and name.startswith("bin/"):
            yield name, alias.read_bytes()
        elif path.is_symlink() and name.startswith("lib/"):
            # A copy of a library would hold its own state. Only linkers use these names, and they follow a script.
            yield name, f"INPUT({os.readlink(path)})\n".encode()
        else:
            yield name, path.read_bytes()


def is_elf(data: bytes) -> bool:
    return data.startswith(b"\x7fELF")


def platform_tag(files: dict[str, bytes]) -> str:
    """The binaries need only glibc and libgcc_s, so the newest version of glibc that they name decides it (PEP 600)."""
    binaries = filter(is_elf, files.values())
    minor = max(int(minor) for data in binaries for minor in re.findall(rb"\0GLIBC_2\.(\d+)", data))
    return f"manylinux_2_{minor}_{platform.machine()}"


def record(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(data)}\n"


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    stem, metadata = describe()
    with tempfile.TemporaryDirectory() as scratch:
        files = {f"{stem}.data/data/{name}": data for name, data in installed_files(Path(scratch))}
    tag, info = f"py3-none-{platform_tag(files)}", f"{stem}.dist-info"
    files.update((f"{info}/licenses/{name}", (ROOT / name).read_bytes()) for name in LICENCES)
    files[f"{info}/METADATA"] = metadata
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: tutti\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    files[f"{info}/RECORD"] = "".join([*(record(*file) for file in files.items()), f"{info}/RECORD,,\n"]).encode()

    path = Path(wheel_directory, f"{stem}-{tag}.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if is_elf(data) else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return path.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    stem, metadata = describe()
    path = Path(sdist_directory, f"{stem}.tar.gz")
    with tarfile.open(path, "w:gz") as archive:
        for name in run("git", "ls-files", "-z").split("\0")[:-1]:
            archive.add(ROOT / name, f"{stem}/{name}")
        entry = tarfile.TarInfo(f"{stem}/PKG-INFO")
        entry.size = len(metadata)
        archive.addfile(entry, io.BytesIO(metadata))
    return path.name


if __name__ == "__main__":
    directory = Path(workspace()["target_directory"], "dist")
    directory.mkdir(parents=True, exist_ok=True)
    print(directory / build_wheel(str(directory)))
