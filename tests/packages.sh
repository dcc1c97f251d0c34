#!/bin/sh
# The system's packages that `make test` needs. It runs before there is a Python to rely on.
#
#   begin     Stops if something is missing that this user may not install. Else installs what a venv needs.
#   python    Prints the Python to make the venv with, if there is none yet.
#   install   Installs the rest, which takes long enough to run beside pip.
#
# PYTHON is the user's choice of interpreter, if any. SYSTEM_PREFIX stands in for /usr in this script's tests.
set -eu

usr=${SYSTEM_PREFIX:-/usr}

has() { command -v "$1" >/dev/null; }
is_recent() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }
makes_venvs() { is_recent "$1" && "$1" -c 'import ensurepip' 2>/dev/null; }

apt_get() {
    set -- env DEBIAN_FRONTEND=noninteractive apt-get "$@"
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}
may_install() { apt_get --version >/dev/null 2>&1; }
install() {
    echo "Installing for the tests: $*"
    apt_get install -y -qq --no-install-recommends "$@"
}

# Debian's packages have their programs' names. It keeps some off a user's PATH.
missing=
for program in chromium curl git jq kcat openssl; do
    has $program || missing="$missing $program"
done
for program in nats-server pgbouncer; do
    has $program || [ -x "$usr/sbin/$program" ] || missing="$missing $program"
done
has tinyproxy || missing="$missing tinyproxy-bin" # the program without its service
has prometheus && has promtool || missing="$missing prometheus"

# Debian's own Python is an optimized build, which one compiled on the spot may not be.
chosen_python() {
    if [ -n "${PYTHON:-}" ]; then
        echo "$PYTHON"
    elif has apt-get && is_recent "$usr/bin/python3" &&
        { makes_venvs "$usr/bin/python3" || ! makes_venvs python3 || may_install; }; then
        echo "$usr/bin/python3"
    else
        echo python3
    fi
}

# Debian ships Python without the module that puts pip in a venv.
venv_package() {
    python=$(chosen_python)
    if is_recent "$python"; then
        makes_venvs "$python" || "$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])'
    elif ! has "$python" && [ "$python" = python3 ]; then
        echo python3-venv
    else
        echo "Pombo needs Python 3.11 or later: name one with PYTHON=python3.11" >&2
        exit 1
    fi
}

stop() {
    if has apt-get; then
        echo "The tests need packages that only root can install. Run this, and then \`make test\` again:"
        echo
        echo "    sudo apt-get update && sudo apt-get install --no-install-recommends $*"
        echo
    else
        echo "The tests need these on PATH. Install them with your system's package manager: $*"
    fi >&2
    exit 1
}

case $1 in
begin)
    venv=
    [ -e .venv/bin/pip ] || venv=$(venv_package)
    [ -n "$venv$missing" ] || exit 0
    may_install || stop $venv $missing
    apt_get update -qq
    [ -z "$venv" ] || install $venv
    ;;
python) [ -e .venv/bin/pip ] || chosen_python ;;
install)
    [ -z "$missing" ] || install $missing
    for service in nats-server pgbouncer prometheus; do
        case $missing in *$service*)
            echo "Debian may run $service as a service, which the tests do not need: sudo systemctl disable --now $service"
        esac
    done
    ;;
esac
