#!/bin/bash
# Seeds both targets' corpora, in the given folder or fuzz/corpus, from the protocol crate's fixtures.
set -euo pipefail

here=$(dirname "$0")
corpus=${1:-$here/corpus}
mkdir -p "$corpus/http" "$corpus/sse"

for fixture in "$here"/../protocol/tests/fixtures/*/*; do
    name=$(basename "$(dirname "$fixture")")-$(basename "$fixture")
    size=$(wc -c <"$fixture")
    cp "$fixture" "$corpus/sse/$name"
    printf 'HTTP/1.0 200 OK\r\n\r\n' | cat - "$fixture" >"$corpus/http/close-$name"
    printf 'HTTP/1.1 200 OK\r\nKeep-Alive: timeout=5, max=9\r\nContent-Length: %d\r\n\r\n' "$size" |
        cat - "$fixture" >"$corpus/http/sized-$name"
    {
        printf 'HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x;a=b\r\n' "$size"
        cat "$fixture"
        printf '\r\n0\r\nTrailer: 1\r\n\r\n'
    } >"$corpus/http/chunked-$name"
done
