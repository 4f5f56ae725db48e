# shellcheck shell=bash
# Getting Debian packages without starting a service or touching an installed PostgreSQL.

has_apt() { command -v apt-get >/dev/null; }

can_be_root() { is_root || sudo -n true 2>/dev/null; }

apt_as_root() {
    local command=(env DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l
        apt-get -qq -o DPkg::Lock::Timeout=300 "$@")
    if is_root; then "${command[@]}"; else sudo -n "${command[@]}"; fi >/dev/null
}

# Updates apt's lists at most once a run, and only when something must be fetched.
refresh_package_lists() {
    if [ -z "${refreshed:-}" ] && can_be_root; then
        apt_as_root update || say "Going on with the package lists as they are"
    fi
    refreshed=yes
    is_available dpkg-dev || die "apt has no package lists. As root, run:" "  apt-get update"
}

is_installed() { [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]; }

is_available() { [[ $(apt-cache madison "$1" 2>/dev/null) == *Packages* ]]; }

# Installs those that are missing, or says how to. Only for packages that run no service.
install_packages() {
    local package missing=()
    if ! has_apt; then
        say "This is not Debian. If a step fails, install your system's equivalents of: $*"
        return
    fi
    for package in $(printf '%s\n' "$@" | sort -u); do
        is_installed "$package" || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    can_be_root || die "Some packages are missing. As root, run:" \
        "  apt-get install --no-install-recommends ${missing[*]}"
    say "Installing ${missing[*]}"
    refresh_package_lists
    apt_as_root install -y --no-install-recommends "${missing[@]}"
}

# Usage: unpack_packages DIRECTORY PACKAGE...
# Extracts packages without installing them, so that none of their scripts run, and lists the
# shared libraries that they need in $QUEUE_EXT_HOME/libraries.
unpack_packages() {
    local directory=$1 downloads deb
    shift
    say "Unpacking $* into $directory"
    refresh_package_lists
    downloads=$(mktemp -d)
    (cd "$downloads" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@") ||
        die "Could not download $*. As root, run:" "  apt-get update"
    mkdir -p "$directory"
    for deb in "$downloads"/*.deb; do
        dpkg-deb --extract "$deb" "$directory"
        dpkg-deb --field "$deb" Depends | tr -d ' ' | tr , '\n' |
            sed -E 's/[(|].*//; /^lib/!d; /^libjs-|-dev$/d' >>"$QUEUE_EXT_HOME/libraries"
    done
    rm -r "$downloads"
}
