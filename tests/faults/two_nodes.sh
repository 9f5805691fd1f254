#!/bin/sh
# Two Ray nodes and the command in "$@". `ray start` contacts outside hosts, so this runs only in a sealed namespace.
set -eu
[ "$(wc -l < /proc/net/route)" -le 1 ] || { echo "There is a route out."; exit 99; }
start() { "$BIN/ray" start --num-cpus=1 --object-store-memory=100000000 --disable-usage-stats "$@" > /dev/null; }

NODE=head start --head --port=6379 --include-dashboard=false --temp-dir="$RAY_FOLDER"
# The second node has its own processes and mounts, so that it can be lost whole, and can lose sight of a folder.
NODE=second unshare --pid --fork --mount-proc --kill-child sh -c '
    mount -t tmpfs none "$HIDDEN"
    "$BIN/ray" start --address=127.0.0.1:6379 --num-cpus=1 --object-store-memory=100000000 > /dev/null
    touch "$CUES/joined"
    until [ -e "$CUES/lose" ]; do sleep 0.1; done' &
until [ -e "$CUES/joined" ]; do sleep 0.1; done
"$@"
