# shellcheck shell=bash
# Setup functions that the other scripts source. Each is idempotent and fast when repeated.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=$ROOT/.venv
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/bnspark

log_info() { echo "==> $*" >&2; }
exit_with_error() { echo "error: $*" >&2; exit 1; }
has_command() { command -v "$1" >/dev/null; }

run_as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_debian_packages() {
    log_info "Installing $*"
    run_as_root apt-get update -qq >&2 &&
        run_as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

# install_from_conda_forge PREFIX PACKAGE
install_from_conda_forge() {
    local conda
    for conda in micromamba mamba conda; do
        has_command "$conda" || continue
        log_info "Installing $2 in $1"
        "$conda" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "$2" >&2 && return
    done
    return 1
}

# Prints the path of the interpreter $1, or fails if it is older than Python 3.13.
check_python() {
    "$1" -c 'import sys; sys.exit(1) if sys.version_info < (3, 13) else print(sys.executable)' 2>/dev/null
}

# A pyenv shim runs only if PYENV_VERSION selects its version.
find_installed_python() { PYENV_VERSION=$1 check_python "python$1"; }

find_python() {
    local required_version
    required_version=$(cat "$ROOT/.python-version")
    if [ -n "${PYTHON:-}" ]; then check_python "$PYTHON"; else find_installed_python "$required_version" || check_python python3; fi ||
        exit_with_error "bnspark needs Python $required_version. Install it, or set PYTHON to its path."
}

# Prints the path of a Python of version $1, for a library that supports no later one. Installs it if missing.
ensure_python_version() {
    local home=$CACHE/python$1
    find_installed_python "$1" || check_python "$home/bin/python" || {
        install_from_conda_forge "$home" "python=$1" && check_python "$home/bin/python"
    } || { create_venv && run_uv python install --no-bin "$1" && "$VENV/bin/uv" python find --system "$1"; }
}

create_venv() {
    if [ -e "$VENV/bin/python" ] && ! check_python "$VENV/bin/python" >/dev/null; then
        exit_with_error "The Python in $VENV is too old. Remove that directory and rerun to recreate it."
    fi
    [ -x "$VENV/bin/uv" ] && return
    local python
    python=$(find_python)
    if ! "$python" -c 'import ensurepip' 2>/dev/null && has_command apt-get; then
        install_debian_packages python3-venv
    fi
    log_info "Creating $VENV"
    "$python" -m venv "$VENV"
    "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check uv >&2
}

# Runs uv with pip's configured package index and the system certificates.
run_uv() {
    local index
    index=${PIP_INDEX_URL:-$("$VENV/bin/python" -m pip config get global.index-url 2>/dev/null || true)}
    env UV_SYSTEM_CERTS=1 UV_COMPILE_BYTECODE=1 \
        ${index:+"UV_INDEX_URL=${UV_INDEX_URL:-$index}"} "$VENV/bin/uv" --quiet "$@" >&2
}

# Spark 3.5 and Spark 4 both run on Java 17; Spark 4 also on later ones.
select_java_home() {
    local version
    version=$("$1/bin/java" -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p')
    [ "${version:-0}" -ge 17 ] && export JAVA_HOME=$1
}

find_java() {
    local home on_path
    on_path=$(java -XshowSettings:properties -version 2>&1 | sed -n 's/^ *java.home = //p')
    for home in "${JAVA_HOME:-}" "$on_path" "$VENV/java/lib/jvm" /usr/lib/jvm/* \
        {/opt/homebrew,/usr/local}/opt/openjdk@17; do
        [ -n "$home" ] && [ -x "$home/bin/java" ] && select_java_home "$home" && return
    done
    return 1
}

install_java() {
    install_from_conda_forge "$VENV/java" openjdk=17 && return
    if has_command apt-get; then
        install_debian_packages openjdk-17-jre-headless || install_debian_packages default-jre-headless
    elif has_command dnf; then
        run_as_root dnf install -y java-21-openjdk-headless >&2
    elif has_command brew; then
        brew install openjdk@17 >&2
    fi
}

# Installs bnspark with the extra $1 and Java, activates both in this shell, and binds Spark to loopback.
set_up_environment() {
    create_venv
    log_info "Installing bnspark[$1] in $VENV"
    # The build compiles the kernels, which takes a minute or two. Only the same version of numba can load them.
    (cd "$ROOT" && run_uv pip install --python "$VENV" --constraints constraints.txt \
        --build-constraints constraints.txt --editable ".[$1]")
    find_java || { install_java || true; find_java; } ||
        exit_with_error "Spark needs Java 17 or later, and it could not be installed. Install it, or set JAVA_HOME."
    export PATH=$VENV/bin:$JAVA_HOME/bin:$PATH
    export PYSPARK_PYTHON=$VENV/bin/python PYSPARK_DRIVER_PYTHON=$VENV/bin/python SPARK_LOCAL_IP=127.0.0.1
    unset SPARK_HOME SPARK_CONF_DIR SPARK_REMOTE HADOOP_CONF_DIR  # These refer to another Spark installation.
}
