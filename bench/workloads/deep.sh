#!/bin/sh
# Programs that keep frame pointers, so that stacks are whole, deep and varied: about 35 s of CPU in all.
# Run it in the folder that holds `containers-unoptimised`.
set -eu

# Node compiles parts of itself as it goes, and names that code in a map.
javascript() {
    node --perf-basic-prof --logfile=/dev/null --no-logfile-per-isolate -e '
const util = require("util"), assert = require("assert"), zlib = require("zlib"), path = require("path");
const tree = depth => depth ? { name: path.join("a", "..", "b" + depth), parts: [1, 2, 3].map(() => tree(depth - 1)) } : Math.random();
while (process.cpuUsage().user < 12e6) {
    const value = tree(5), text = JSON.stringify(value);
    assert.deepStrictEqual(JSON.parse(zlib.inflateSync(zlib.deflateSync(text))), value);
    util.inspect(value, { depth: null }).split("\n").sort((a, b) => a.localeCompare(b));
}'
}

kernel() {
    for _ in $(seq 5); do find /usr/include /usr/lib -type f -size -8k -exec cat {} + | cksum; done
}

(javascript && kernel) >/dev/null &
./containers-unoptimised 9
wait
