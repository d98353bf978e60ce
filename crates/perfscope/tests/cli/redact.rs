//! `redact`: what it writes, and what it leaves alone.

use std::fs::{self, File};
use std::process::Command;

use perfscope_format::record::{Mmap, Text};
use perfscope_format::{
    Attr, Codec, CpuMode, Endian, Event, EventType, Metadata, Record, Sample, SampleId, SampleType, Writer,
};
use tempfile::TempDir;

const KERNEL: u64 = 0xffff_ffff_9a12_3456;

/// A folder with `in.data`, which has the kernel's mapping and one sample in it.
fn folder() -> TempDir {
    let mut attr = Attr::new(EventType::SOFTWARE, 0);
    (attr.sample_type, attr.sample_period) = (SampleType::IP | SampleType::TID, 1);
    let metadata = Metadata::new(Endian::NATIVE, vec![Event::new("cpu-clock", attr, vec![1])]);
    let (mut sample, mut records) = (Sample::default(), Vec::new());
    (sample.ip, sample.mode) = (KERNEL, CpuMode::Kernel);
    let (address, path) = (KERNEL & !0xff_ffff, Text(b"[kernel.kallsyms]_text"));
    let image = Mmap { pid: -1, tid: 0, address, length: 1 << 24, offset: address, file: None, path };
    Codec::new(&metadata)
        .encode(&Record::Mmap(image), CpuMode::Kernel as u16, &SampleId::default(), &mut records)
        .unwrap();
    Codec::new(&metadata).encode_sample(&sample, &mut records).unwrap();
    let folder = TempDir::new().unwrap();
    let mut writer =
        Writer::file(File::create(folder.path().join("in.data")).unwrap(), &metadata, None).unwrap();
    writer.write(&records).unwrap();
    writer.finish(&metadata).unwrap();
    folder
}

/// The status of a line of shell in which `$P` is the command, and all that it printed.
fn shell(folder: &TempDir, line: &str) -> (i32, String) {
    let mut command = Command::new("sh");
    let output =
        command.args(["-c", line]).env("P", env!("CARGO_BIN_EXE_perfscope")).current_dir(folder).output();
    let output = output.unwrap();
    (output.status.code().unwrap(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

#[test]
fn check_fails_before_redaction_and_passes_after_it() {
    let folder = folder();
    let (status, text) = shell(&folder, "$P redact --check -i in.data");
    // The sample's, and the start and the offset of the mapping.
    assert!(status == 1 && text.contains(" 3  kernel addresses"), "{text}");
    for redact in [
        "$P redact -i in.data -o out.data",
        "cat in.data | $P redact -z -i - -o - >out.data",
        "cat in.data | $P redact -i /dev/stdin -o /dev/stdout | cat >out.data",
        "touch out.data && ln -s out.data link && $P redact -i in.data -o link && rm link",
    ] {
        let then = "$P redact --check -i out.data && $P script -F ip -i out.data && rm out.data";
        let (status, text) = shell(&folder, &format!("{redact} && {then}"));
        assert!(status == 0 && text.contains(" c0de") && !text.contains("9a123456"), "{redact}: {text}");
    }
}

#[test]
fn the_input_is_never_the_output() {
    let folder = folder();
    let before = fs::read(folder.path().join("in.data")).unwrap();
    assert_eq!(
        shell(&folder, "ln in.data hard && ln -s in.data soft && mkdir parts && ln in.data parts/data").0,
        0
    );
    for flags in [
        "in.data -o ./in.data",
        "in.data -o hard",
        "in.data -o soft",
        "- -o in.data <in.data",
        "parts -o parts/data",
        "in.data -o - >>in.data",
    ] {
        let (status, text) = shell(&folder, &format!("$P redact -i {flags}"));
        assert!(status == 1 && text.contains("is the input"), "{flags}: {text}");
    }
    assert_eq!(fs::read(folder.path().join("in.data")).unwrap(), before);
}

#[test]
fn a_failure_leaves_the_old_output_and_nothing_else() {
    let folder = folder();
    assert_eq!(shell(&folder, "echo old >out.data && head -c -9 in.data >cut.data").0, 0);
    for line in
        ["$P redact --strict -i cut.data -o out.data", "ulimit -f 0; $P redact -i in.data -o out.data; exit"]
    {
        assert_ne!(shell(&folder, line).0, 0, "{line}");
        assert_eq!(shell(&folder, "cat out.data; ls -A").1, "old\ncut.data\nin.data\nout.data\n");
    }
}

#[test]
fn text_shows_real_addresses_unless_asked_not_to() {
    let folder = folder();
    for command in ["script", "report --stdio"] {
        for (flag, shown) in
            [("", "ffffffff9a123456"), ("--addresses hashed", "hash:"), ("--addresses hidden", "hidden")]
        {
            let (_, text) = shell(&folder, &format!("$P {command} -i in.data {flag}"));
            assert!(
                text.contains(shown) && text.contains("9a123456") == flag.is_empty(),
                "{command}: {text}"
            );
        }
    }
}
