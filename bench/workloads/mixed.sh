#!/bin/sh
# Several unlike programs, about 35 s of CPU in all. Run it in the folder that holds `containers`.
set -eu
here=$(dirname "$0")

compile() {
    g++ -O2 -c "$here/containers.cc" -o /dev/null
    for _ in $(seq 60); do echo 'int main(void) { return 0; }' | gcc -x c - -o empty; done
}

interpret() {
    python3 -c '
import ast, collections, difflib, inspect, json, re, time
source = inspect.getsource(difflib)
while time.process_time() < 8:
    names = collections.Counter(re.findall(r"\w+", ast.dump(ast.parse(source))))
    json.loads(json.dumps(sorted(names.items())))'
}

query() {
    sqlite3 :memory: 'create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < 900000)
        select i, hex(randomblob(8)) as h, i % 1000 as g from n;
        create index by_h on t(h); select count(*) from t a join t b using (h); select g, max(h) from t group by g'
}

files() {
    tar -cf - /usr/include 2>&1 | gzip -1 | sha256sum
    find /usr/include -type f -exec cat {} + | sort | uniq | wc
}

(compile && query) >/dev/null &
(interpret && files) >/dev/null
wait
./containers 5
