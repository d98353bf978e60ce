"""report -b and script -F brstack, on 8 million branch entries of SQLite's true path."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, Case, run

QUERY = """create table t(a integer primary key, b text); create index i on t(b);
with recursive n(x) as (select 1 union all select x + 1 from n where x < 25000)
insert into t select x, printf('%x', x * 2654435761 % 1000003) from n;
select substr(b, 1, 2), count(*) from t group by 1 order by 2 desc limit 3;"""
SAMPLES, DEPTH = 250_000, 32


def recording(bench: Bench) -> Path:
    def make(path: Path) -> None:
        tools, trace = bench.folder / "branch-tools", bench.folder / "branch-trace"
        shutil.copytree(bench.shared / "tools/pt-recorder", tools, dirs_exist_ok=True)
        run(["chmod", "-R", "u+w", tools])
        run(["make", "-C", tools])
        run([tools / "ptrecord.py", "-o", trace, "--", "sqlite3", ":memory:", QUERY])
        period = json.loads((trace / "truth.json").read_text())["instructions"] // SAMPLES
        run([bench.perf, "inject", "-i", trace / "perf.data", "-o", path, f"--itrace=i{period}il{DEPTH}", "--strip"])

    return bench.cached("branches.data", make)


def cases(bench: Bench) -> Iterator[Case]:
    path = recording(bench)
    yield bench.beside_perf("`report -b`", "report", "--stdio", "-b", "-i", path)
    yield bench.beside_perf("`script -F ip,brstack`", "script", "-F", "ip,brstack", "-i", path)
