//! `export` and `profile`: what they write, and what they leave alone.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

const OUTPUTS: [&str; 7] = ["a.html", "a.svg", "a.folded", "a.pb.gz", "a.json", "a.pftrace", "a.parquet"];
const SPIN: &str = "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done; echo spun; exit 7";

struct Folder(TempDir);

struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("in.folded", "main;parse 3\r\nmain 0.5\r\n");
        folder
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    /// The words of `line`, then those of `rest` as they are.
    fn run(&self, line: &str, rest: &[&str]) -> Ran {
        let mut command = Command::new(env!("CARGO_BIN_EXE_perfscope"));
        let output = command.args(line.split(' ')).args(rest).current_dir(&self.0).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ran { status: output.status.code().unwrap(), stdout, stderr }
    }
}

#[test]
fn standard_output_holds_the_export_alone() {
    let folder = Folder::new();
    for output in ["", " -o -", " -o /dev/stdout"] {
        let ran = folder.run(&format!("export -i in.folded --format folded{output}"), &[]);
        assert_eq!(ran.stdout, "main 0.5\nmain;parse 3\n");
        assert!(ran.stderr.starts_with("Trust:"));
    }
}

#[test]
fn folded_text_reads_the_same_from_a_file_standard_input_and_any_pipe() {
    let folder = Folder::new();
    let shell = |line: String| {
        let mut shell = Command::new("sh");
        shell.args(["-c", &line, env!("CARGO_BIN_EXE_perfscope")]).current_dir(&folder.0);
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    // The second is shorter than a recording's signature.
    for text in ["main;parse 3\r\nmain 0.5\r\n", "parse 1"] {
        folder.write("in", text);
        for command in ["report -i", "export --format folded -i", "diff in"] {
            let expected = shell(format!("$0 {command} in"));
            assert!(expected.contains("parse"), "{expected}");
            for (feed, input) in [("", "- <in"), ("cat in |", "-"), ("cat in |", "/dev/stdin")] {
                assert_eq!(shell(format!("{feed} $0 {command} {input}")), expected);
            }
        }
    }
}

#[test]
fn a_refusal_names_its_cause_and_leaves_the_output_untouched() {
    let folder = Folder::new();
    folder.write("bad.folded", "main 1\nmain;parse 1,5\n");
    for (line, output, cause) in [
        ("-i bad.folded", "a.html", "line 2"),
        ("-i absent.data", "a.html", "absent.data"),
        ("-i in.folded", "a.pftrace", "time of each sample"),
        ("-i in.folded", "a.txt", "--format"),
        ("-i a.folded", "a.folded", "is the input"),
        ("-i in.folded --event cycles", "a.svg", "weight"),
        ("-i in.folded --label a=b", "a.svg", "--label"),
        ("-i in.folded --label a", "a.parquet", "KEY=VALUE"),
        ("-i in.folded --label a=b --label a=c", "a.parquet", "twice"),
        ("-i in.folded --slice 1", "a.parquet", "--slice"),
    ] {
        folder.write(output, "old 1");
        let ran = folder.run(&format!("export {line} -o {output}"), &[]);
        assert!(ran.status != 0 && ran.stderr.contains(cause), "{line}: {}", ran.stderr);
        assert_eq!(folder.read(output), b"old 1");
    }
    assert!(
        fs::read_dir(&folder.0).unwrap().all(|file| !file
            .unwrap()
            .file_name()
            .to_string_lossy()
            .starts_with('.'))
    );
}

#[test]
fn a_full_disk_is_an_error_in_every_format() {
    let folder = Folder::new();
    for format in ["html", "svg", "folded", "pprof", "firefox", "parquet"] {
        let ran = folder.run("export -i in.folded -o /dev/full --format", &[format]);
        assert!(ran.status == 1 && ran.stderr.contains("No space left"), "{format}: {}", ran.stderr);
    }
}

#[test]
fn an_empty_export_says_why() {
    let folder = Folder::new();
    assert_eq!(folder.run("record -e alignment-faults:u true", &[]).status, 0);
    for output in OUTPUTS {
        let ran = folder.run("export -i perf.data -o", &[output]);
        assert!(
            ran.status == 0 && ran.stderr.contains("period of alignment-faults"),
            "{output}: {}",
            ran.stderr
        );
    }
    assert!(String::from_utf8_lossy(&folder.read("a.html")).contains("period of alignment-faults"));
}

#[test]
fn profile_passes_on_the_workloads_output_and_status() {
    let folder = Folder::new();
    let ran = folder.run("profile -e cpu-clock:u,page-faults:u --keep kept.data sh -c", &[SPIN]);
    assert_eq!((ran.status, ran.stdout.as_str()), (7, "spun\n"), "{}", ran.stderr);
    assert!(ran.stderr.contains("Hottest functions") && ran.stderr.contains("status 7"));
    assert!(String::from_utf8_lossy(&folder.read("profile.html")).contains("data-period"));

    let export = |flags: &str| folder.run(&format!("export -i kept.data --format folded{flags}"), &[]);
    assert!(export("").stderr.contains("give --event: page-faults:u"));
    assert_ne!(export(" --event page-faults").stdout, export("").stdout);
    assert!(export(" --comms absent").stderr.contains("the filters leave out all"));
    for output in OUTPUTS {
        let [first, second] =
            [1, 2].map(|_| (folder.run("export -i kept.data -o", &[output]).status, folder.read(output)));
        assert!(first.0 == 0 && first == second, "{output} differs between runs");
    }
}
