"""Public recordings from real hardware: their counts, and the same text as perf wherever perf reads them."""

import csv
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from perf_text import fields, first_difference, output, record_counts, rows


@pytest.fixture(scope="module")
def corpus(shared):
    with open(shared / "corpus/INDEX.tsv") as index:
        files = [{**row, "path": shared / "corpus" / row["file"]} for row in csv.DictReader(index, delimiter="\t")]
    assert len(files) >= 85
    return files


def failures(files, check):
    """Every file that fails the check, with the reason."""

    def attempt(file):
        try:
            check(file)
        except AssertionError as error:
            return f"{file['file']}: {str(error)[:600]}"

    assert files
    with ThreadPoolExecutor(2) as pool:
        return "\n".join(filter(None, pool.map(attempt, files)))


def comparable(corpus):
    """Those that perf 6.1 reads. It makes more samples of a hardware trace, and misses hiperf's event names."""
    readable = [file for file in corpus if "6.1" in file["read_by_perf"]]
    return [file for file in readable if "AUX" not in file["features"] and file["recorded_by"] != "hiperf"]


def test_every_file_has_the_counts_in_the_index(perfscope, corpus):
    def check(file):
        for source in [{}, {"stdin": file["path"].read_bytes()}]:
            counts = record_counts(output(perfscope, "report", "--stats", "-i", "-" if source else file["path"], **source))
            assert (counts["SAMPLE"], counts.get("THROTTLE", 0)) == (int(file["sample_records"]), int(file["throttle_records"]))
        for command in [["report", "--stdio", "--header"], ["script"], ["evlist"], ["buildid-list"], ["export", "--format=folded", "-o-"]]:
            output(perfscope, *command, "-i", file["path"])

    assert not (failed := failures(corpus, check)), failed


def test_the_corrupted_file_gets_its_offset(perfscope, corpus):
    [path] = [file["path"] for file in corpus if "corrupted" in file["file"]]
    for flags, status in [([], 0), (["--strict"], 1)]:
        result = subprocess.run([perfscope, "script", *flags, "-i", path], capture_output=True, text=True)
        assert result.returncode == status and "offset 49104" in result.stderr


def test_script_prints_what_perf_prints(perfscope, corpus, tmp_path):
    def check(file):
        # None of the binaries are here, and perf would name some addresses from this machine's.
        arguments = ["script", "-f", "--max-stack=1000", "--symfs", tmp_path, "-F", "-sym,-symoff,-data_src", "-i", file["path"]]
        if "STACK_USER" in file["features"]:
            # perf drops even the first frame of a stack that it cannot unwind.
            arguments.append("-G")
        difference = first_difference(fields(output(perfscope, *arguments)), fields(output("perf", *arguments)))
        assert difference is None, difference

    assert not (failed := failures(comparable(corpus), check)), failed


def test_report_has_the_rows_that_perf_has(perfscope, corpus, tmp_path):
    def check(file):
        arguments = ["report", "--stdio", "-f", "--symfs", tmp_path, "-n", "--sort=comm,dso", "--no-children", "-g", "none", "-i", file["path"]]
        # perf cuts a thread's name to the width of the last that it saw.
        extra = ["--no-branch-stack", "--column-widths=99,99,99,99"]
        ours, theirs = rows(output(perfscope, *arguments)), rows(output("perf", *arguments, *extra))
        assert ours == theirs, (list(ours - theirs)[:3], list(theirs - ours)[:3])

    assert not (failed := failures(comparable(corpus), check)), failed


def test_a_rewrite_keeps_every_record_and_perf_reads_it(perfscope, perf_newest, corpus, tmp_path):
    def check(file):
        copy = tmp_path / file["file"].replace("/", "-")
        output(perfscope, "repair", "-i", file["path"], "-o", copy)
        before, after = (record_counts(output(perfscope, "report", "--stats", "-i", path)) for path in [file["path"], copy])
        stored_otherwise = {"TOTAL", "ATTR", "FEATURE", "EVENT_TYPE", "TRACING_DATA", "BUILD_ID", "COMPRESSED", "COMPRESSED2"}
        assert {name: count for name, count in before.items() if name not in stored_otherwise}.items() <= after.items()
        if "7.3" in file["read_by_perf"] and before["SAMPLE"]:
            assert record_counts(output(perf_newest, "report", "--stats", "-i", copy))["SAMPLE"] == before["SAMPLE"]

    assert not (failed := failures(corpus, check)), failed
