//! Every sample is in a file or is counted as lost, and every file has the mappings that it needs.

use std::sync::mpsc::{self, Receiver, Sender};

use perfscope_format::Notes;
use perfscope_format::record::{Comm, Lost, Mmap, Task, Text, misc};

use super::*;

fn write_sample(event: &ScriptedEvent, time: u64) {
    assert!(event.write(&encoded(event, &Record::Sample(sample(event, time)), 0, time)));
}

fn write_mapping(event: &ScriptedEvent, pid: i32, path: &str, time: u64) {
    let mmap = Mmap {
        pid,
        tid: pid,
        address: time << 12,
        length: 4096,
        path: Text(path.as_bytes()),
        ..Mmap::default()
    };
    assert!(event.write(&encoded(event, &Record::Mmap(mmap), CpuMode::User as u16, time)));
}

/// Holds up the writer, from the first batch after the preamble until the channel closes.
struct Stall(Option<Receiver<()>>);

impl Hooks for Stall {
    fn stages(&mut self) -> Vec<Box<dyn Stage>> {
        vec![Box::new(Stall(self.0.take()))]
    }
}

impl Stage for Stall {
    fn start(&mut self, _: &mut Metadata) -> Result<()> {
        Ok(())
    }

    fn batch(&mut self, _: &mut Vec<u8>) -> Result<()> {
        self.0.iter().for_each(|gate| _ = gate.recv());
        Ok(())
    }

    fn finish(&mut self, _: &mut Vec<u8>, _: &mut Metadata, _: &mut Notes) -> Result<()> {
        Ok(())
    }
}

/// The samples, the mappings, and the sums of the two kinds of record of loss.
fn census(path: PathBuf) -> [u64; 4] {
    let mut counts = [0; 4];
    read(path, |record| match record {
        Record::Sample(_) => counts[0] += 1,
        Record::Mmap(_) => counts[1] += 1,
        Record::Lost(report) => counts[2] += report.lost,
        Record::LostSamples(total) => counts[3] += total,
        _ => {}
    });
    counts
}

#[test]
fn a_stalled_writer_costs_counted_samples_and_no_mapping() {
    let (kernel, folder) = (Scripted::new(), tempfile::tempdir().unwrap());
    let recorder =
        open(kernel, Settings { backlog_limit: 2000, ..settings(kernel, "cpu-clock,faults") }).unwrap();
    let (gate, stall) = mpsc::channel();
    gate.send(()).unwrap();
    let running = Running::start(recorder, Output::file(folder.path().join("data")), Stall(Some(stall)));
    let events = events_on(kernel, Some(1));
    for round in 1..=20 {
        write_mapping(&side_band(kernel, 0), PID, "/lib/plugin", round);
        for event in &events[..2] {
            assert!(
                events[0].write(&encoded(event, &Record::Sample(sample(event, round)), 0, round).repeat(5))
            );
        }
        running.settle();
    }
    drop(gate);
    let summary = running.stop();
    assert!(
        summary.samples > 0 && summary.lost > 100 && summary.samples + summary.lost == 200,
        "{summary:?}"
    );
    assert!(kinds(&summary.remarks).contains(&"shed_samples"));
    // One of the mappings is the kernel's.
    assert_eq!(census(summary.path.unwrap()), [summary.samples, 22, summary.lost, summary.lost]);
}

#[test]
fn loss_that_the_kernel_never_reported_is_counted_once_and_blamed_rightly() {
    for (pages, in_reports, remarks) in
        [(1, 42, &["lost_mappings"][..]), (64, 30, &["missed_samples", "lost_mappings"])]
    {
        let (kernel, folder) = (Scripted::new(), tempfile::tempdir().unwrap());
        let recorder =
            open(kernel, Settings { ring_pages: Some(pages), ..settings(kernel, "cpu-clock:u") }).unwrap();
        let running = Running::start(recorder, Output::file(folder.path().join("data")), ());
        let (clock, side_band) = (events_on(kernel, Some(0))[0].clone(), side_band(kernel, 0));
        assert!(clock.write(&encoded(&clock, &Record::Lost(Lost { id: clock.id, lost: 30 }), 0, 1)));
        *clock.reading.lock().unwrap() = vec![0, clock.id, 42];
        *side_band.reading.lock().unwrap() = vec![0, side_band.id, 3];
        let summary = running.stop();
        assert_eq!((summary.lost, &kinds(&summary.remarks)[..]), (42, remarks));
        assert_eq!(census(summary.path.unwrap())[2..], [in_reports, 42]);
    }
}

struct Rotations(Sender<PathBuf>);

impl Hooks for Rotations {
    fn rotated(&mut self, path: &Path) {
        self.0.send(path.to_owned()).unwrap();
    }
}

#[test]
fn each_file_of_a_rotation_stands_alone() {
    let (kernel, folder) = (Scripted::new(), tempfile::tempdir().unwrap());
    let mut output = Output::file(folder.path().join("data"));
    output.rotation = Some(Rotation::default());
    let (sender, rotated) = mpsc::channel();
    let running =
        Running::start(open(kernel, settings(kernel, "cpu-clock:u")).unwrap(), output, Rotations(sender));
    let (clock, side) = (events_on(kernel, Some(0))[0].clone(), [0, 1].map(|cpu| side_band(kernel, cpu)));
    let say =
        |cpu: usize, record, misc, time| assert!(side[cpu].write(&encoded(&side[cpu], &record, misc, time)));
    let task = |pid| Task { pid, tid: pid, parent_pid: PID, parent_tid: PID, time: 0 };

    // Process 2 stays a copy of its parent, 3 becomes another program, and 4 ends. 3's fork is drained late.
    say(0, Record::Fork(task(2)), 0, 1);
    say(0, Record::Fork(task(4)), 0, 2);
    say(1, Record::Comm(Comm { pid: 3, tid: 3, name: Text(b"other") }), misc::COMM_EXEC, 4);
    running.settle();
    say(0, Record::Fork(task(3)), 0, 3);
    write_mapping(&side[1], 3, "/bin/other", 5);
    say(0, Record::Cgroup(perfscope_format::record::Cgroup { id: 9, path: Text(b"/late") }), 0, 5);
    say(1, Record::Exit(task(4)), 0, 6);
    for time in 7..10 {
        write_sample(&clock, time);
        running.settle();
    }
    running.remote.send(Command::Rotate);
    write_sample(&clock, 10);
    let summary = running.stop();

    let mut known = Vec::new();
    read(summary.path.clone().unwrap(), |record| match record {
        Record::Comm(comm) => known.push(format!("{} {}", comm.pid, comm.name.to_str())),
        Record::Cgroup(cgroup) => known.push(cgroup.path.to_str().into()),
        Record::Mmap(mmap) => known.push(format!("{} {}", mmap.pid, mmap.path.to_str())),
        _ => {}
    });
    assert_eq!(
        known,
        ["2 app", "2 /bin/app", "3 other", "3 /bin/other", "4242 app", "4242 /bin/app", "/late"]
    );
    assert_eq!([rotated.recv().unwrap(), summary.path.unwrap()].map(|path| census(path)[0]), [3, 1]);
}

/// Holds the writer up after each file, until it is let go.
struct SlowEnd(Sender<()>, Receiver<()>);

impl Hooks for SlowEnd {
    fn rotated(&mut self, _: &Path) {
        _ = (self.0.send(()), self.1.recv());
    }
}

#[test]
fn switches_do_not_queue_behind_a_slow_writer() {
    let (kernel, folder) = (Scripted::new(), tempfile::tempdir().unwrap());
    let mut output = Output::file(folder.path().join("data"));
    output.rotation =
        Some(Rotation { interval: Some(std::time::Duration::from_nanos(1)), ..Rotation::default() });
    let ((held, is_held), (hold, released)) = (mpsc::channel(), mpsc::channel());
    let running =
        Running::start(open(kernel, settings(kernel, "cpu-clock")).unwrap(), output, SlowEnd(held, released));
    is_held.recv().unwrap();
    for time in 1..=5 {
        write_sample(&events_on(kernel, Some(0))[0], time);
        running.settle();
    }
    running.remote.send(Command::Stop);
    drop(hold);
    let summary = running.stop();
    assert_eq!((folder.path().read_dir().unwrap().count(), summary.samples), (2, 5));
    assert!(kinds(&summary.remarks).contains(&"late_switch"));
}

#[test]
fn only_the_newest_files_are_kept() {
    let (kernel, folder) = (Scripted::new(), tempfile::tempdir().unwrap());
    let mut output = Output::file(folder.path().join("data"));
    output.rotation = Some(Rotation { keep: Some(2), ..Rotation::default() });
    let running = Running::start(open(kernel, settings(kernel, "cpu-clock")).unwrap(), output, ());
    for samples in 1..=5 {
        running.remote.send(Command::Rotate);
        (0..samples).for_each(|_| write_sample(&events_on(kernel, Some(0))[0], samples));
    }
    running.stop();
    let mut paths: Vec<_> = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    assert_eq!(paths.into_iter().map(|path| census(path)[0]).collect::<Vec<_>>(), [4, 5]);
}
