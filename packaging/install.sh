#!/bin/sh
# Usage: [DESTDIR=...] [BINDIR=...] ./install.sh [PG_CONFIG]
# Copies the built queue_ext that lies beside this script into the PostgreSQL that PG_CONFIG names.
# The program queue-ext goes into BINDIR, by default beside that PostgreSQL's own programs.

set -eu

here=$(cd "$(dirname "$0")" && pwd)
pg_config=${1:-${PG_CONFIG:-pg_config}}

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

# Usage: put FILE DIRECTORY [MODE]
# Replaces a file by renaming, since overwriting a library crashes the servers that have it loaded.
put() {
    destination=$2/$(basename "$1")
    install -m "${3:-644}" "$1" "$destination.$$"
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
programs=${DESTDIR:-}${BINDIR:-$("$pg_config" --bindir)}
for directory in "$libraries" "$extensions" "$programs"; do
    if ! mkdir -p "$directory" 2>/dev/null || [ ! -w "$directory" ]; then
        fail "You cannot write to $directory. As root, run:" \
            "  ${BINDIR:+BINDIR=$BINDIR }$here/install.sh $(command -v "$pg_config")"
    fi
done

put "$here/bin/queue-ext" "$programs" 755
# The control files go last: they are what makes the new version visible.
put "$here/lib/queue_ext.so" "$libraries"
for file in "$here"/extension/*.sql "$here"/extension/*.control; do
    put "$file" "$extensions"
done
echo "Installed queue_ext in $libraries"
echo "Installed queue-ext in $programs"
if [ -z "${DESTDIR:-}" ] && ! cmp -s "$(command -v queue-ext)" "$programs/queue-ext"; then
    echo "That queue-ext is not on PATH. Add its directory, or install with BINDIR=/usr/local/bin."
fi
