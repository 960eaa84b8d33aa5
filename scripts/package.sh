#!/usr/bin/env bash
# Builds the wheel, and bnspark-env.tar.gz for `spark-submit --archives`, in dist/ or the directory in $1.
# The archive contains the Python interpreter, bnspark and its dependencies, but not pyspark, which Spark supplies.
# Run it on the executors' Linux release and architecture.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

[ "$(uname)" = Linux ] || exit_with_error "The archive contains this machine's Python. Build it on the executors' Linux release."
dist=$(realpath --canonicalize-missing "${1:-$ROOT/dist}")
build_directory=$(mktemp -d)
trap 'rm -rf "$build_directory"' EXIT
create_venv
cd "$ROOT"

evaluate_python() { "$VENV/bin/python" -c "import sys, sysconfig; print($1)"; }

# Python finds its standard library relative to its executable, so a copy of both is relocatable.
copy_python() {
    local stdlib library
    stdlib=$1/$(evaluate_python 'sys.platlibdir')/python$(evaluate_python 'sysconfig.get_python_version()')
    mkdir -p "$1/bin" "$1/lib" "$stdlib"
    cp --dereference "$VENV/bin/python" "$1/bin/python.bin"
    tar -C "$(evaluate_python 'sysconfig.get_path("stdlib")')" --dereference --exclude ./site-packages \
        --exclude ./test --exclude './config-*' --exclude '*.opt-?.pyc' --exclude ./EXTERNALLY-MANAGED -c . |
        tar -C "$stdlib" -x
    # Copy the shared libraries of this Python installation (libpython, and others under conda), not the system's.
    for library in $(ldd "$VENV/bin/python" "$(evaluate_python 'sysconfig.get_path("stdlib")')"/lib-dynload/*.so |
        awk -v prefix="$(evaluate_python 'sys.base_prefix')/" \
            '$2 == "=>" && ($1 ~ /^libpython/ || prefix != "/usr/" && index($3, prefix) == 1) { print $3 }'); do
        cp --dereference "$library" "$1/lib/"
    done
    cat >"$1/bin/python" <<'LAUNCHER'
#!/bin/sh
home=$(cd "$(dirname "$0")/.." && pwd -P)
export LD_LIBRARY_PATH="$home/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
exec "$home/bin/python.bin" -s "$@"
LAUNCHER
    chmod +x "$1/bin/python"
}

log_info "Building the wheel and compiling its kernels"
run_uv build --wheel --python "$VENV/bin/python" --build-constraints constraints.txt --out-dir "$build_directory/built"

log_info "Packing the environment"
copy_python "$build_directory/env"
packages=$("$build_directory/env/bin/python" -c 'import site; print(site.getsitepackages()[0])')
[[ $packages == "$(realpath "$build_directory")"/* ]] || exit_with_error "This Python is not relocatable. Set PYTHON to another interpreter."
run_uv pip install --python "$VENV" --target "$packages" --constraints constraints.txt "$build_directory"/built/*.whl
# Tests are a third of the files and never run. Precompiled bytecode saves seconds on each new executor.
find "$packages" -type d -name tests -prune -exec rm -rf {} +
"$build_directory/env/bin/python" -m compileall -qq -j 0 "$packages" || true
"$build_directory/env/bin/python" -c 'import bnspark, numba, pyarrow'
# Spark 3.5, which requires Python 3.13 or earlier, imports distutils on every executor.
"$build_directory/env/bin/python" -c 'import sys; sys.version_info >= (3, 14) or __import__("distutils.version")'
tar -C "$build_directory/env" -c . | gzip --fast >"$build_directory/built/bnspark-env.tar.gz"

mkdir -p "$dist"
mv "$build_directory"/built/*.whl "$build_directory/built/bnspark-env.tar.gz" "$dist"
log_info "Built in $dist:"
ls "$dist" >&2
