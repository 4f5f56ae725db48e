#!/bin/sh
# Usage: [DESTDIR=...] ./install.sh [PG_CONFIG]
# Copies the built queue_ext that lies beside this script into the PostgreSQL that PG_CONFIG names.

set -eu

here=$(cd "$(dirname "$0")" && pwd)
pg_config=${1:-${PG_CONFIG:-pg_config}}

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

# Replaces a file by renaming, since overwriting a library crashes the servers that have it loaded.
put() {
    destination=$2/$(basename "$1")
    install -m 644 "$1" "$destination.$$"
    mv -f "$destination.$$" "$destination"
}

server=$("$pg_config" --version) || fail "Give the path of your server's pg_config: $0 PG_CONFIG"
major=$(cat "$here/PG_MAJOR")
case $server in
    "PostgreSQL $major"[!0-9]*) ;;
    *) fail "This queue_ext is built for PostgreSQL $major, but $pg_config is from $server." ;;
esac
case $server in
    "PostgreSQL 15."[1-9]*) ;;
    "PostgreSQL 15"*)
        fail "queue_ext needs PostgreSQL 15.1 or later, but $pg_config is from $server." \
            "Update the server to the latest 15.x, which keeps its data directory."
        ;;
esac

libraries=${DESTDIR:-}$("$pg_config" --pkglibdir)
extensions=${DESTDIR:-}$("$pg_config" --sharedir)/extension
for directory in "$libraries" "$extensions"; do
    if ! mkdir -p "$directory" 2>/dev/null || [ ! -w "$directory" ]; then
        fail "You cannot write to $directory. As root, run:" \
            "  $here/install.sh $(command -v "$pg_config")"
    fi
done

# The control file goes last: it is what makes the new version visible.
put "$here/lib/queue_ext.so" "$libraries"
for file in "$here"/extension/*.sql "$here/extension/queue_ext.control"; do
    put "$file" "$extensions"
done
echo "Installed queue_ext in $libraries"
