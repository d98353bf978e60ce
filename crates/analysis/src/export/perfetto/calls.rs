//! Every call as a slice of a Perfetto timeline.

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::{Timeline, Track};
use crate::decode::{Functions, Made, MadeList, Place, Sampler, Transfer};
use crate::error::Error;
use crate::trace::{Branches, Errors, Itrace};

use crate::interner::Interner;
use crate::recording::{Context, Recording};
use crate::timeline::NameIndex;
use crate::trust::{Finding, Trust};

/// Marks wait for the next time, but no more than this many.
const MOST_WAITING: usize = 1 << 16;

impl Recording {
    /// Writes every call of an Intel PT trace as a Perfetto timeline, with a track for each thread.
    ///
    /// The trace gives the time only now and then. Calls in between are spread by their instructions.
    pub fn call_timeline(self, out: impl Write) -> Result<Trust, Error> {
        let errors = Some(Errors { overflows: true, losses: true });
        let timeless = self.itrace.as_ref().is_some_and(|itrace| itrace.timeless);
        let itrace = Itrace { branches: Some(Branches::All), errors, timeless, ..Itrace::default() };
        let (context, census) = self.with_itrace(itrace).read(true, |_, _| Ok(()))?;
        if context.filter.looks_at_code() {
            return Err(Error::Request(
                "a timeline of calls can be filtered by thread, CPU and time only".into(),
            ));
        }
        let mut trust = Trust::of_records(&context.metadata, &census);
        let mut writer = Writer {
            context: &context,
            out: Timeline::new(out),
            labels: Interner::default(),
            named: FxHashMap::default(),
        };
        let (mut rows, mut list, mut start) = (FxHashMap::<_, Row>::default(), MadeList::default(), None);
        if let (Some(pt), Some(sampler)) = (&context.traces.pt, Sampler::new(&context, true)) {
            let mut functions = Functions::new(&context, pt);
            while sampler.fill(&mut list, u64::MAX)? {
                for made in &mut list.samples {
                    made.time = pt.settings.clock.map_or(made.instructions, |_| made.time);
                    start.get_or_insert(made.time);
                    let row = rows
                        .entry((made.pid, made.tid, if made.tid > 0 { -1 } else { made.cpu }))
                        .or_default();
                    row.take(made, &mut functions, &mut writer).map_err(Error::Write)?;
                }
            }
            trust.findings.extend(pt.settings.clock.is_none().then(|| {
                let message =
                    "The trace has no time, so the timeline shows one instruction as one nanosecond.";
                Finding::new("trace_without_time", message, "Record with `tsc` and `mtc`.")
            }));
        }
        trust.samples = 0;
        context.amend(&mut trust);
        let mut rows: Vec<_> = rows.into_iter().collect();
        rows.sort_unstable_by_key(|(thread, _)| *thread);
        let finish = || {
            rows.iter_mut().try_for_each(|(_, row)| row.close(&mut writer))?;
            writer.out.trust(start.unwrap_or(0), &trust)?;
            writer.out.finish()
        };
        finish().map_err(Error::Write)?;
        Ok(trust)
    }
}

struct Writer<'a, W> {
    context: &'a Context,
    out: Timeline<W>,
    labels: Interner<String>,
    /// The label of each name's number.
    named: FxHashMap<u32, u32>,
}

impl<W> Writer<'_, W> {
    fn label(&mut self, place: Place, functions: &Functions<'_>) -> u32 {
        let Self { context, labels, named, .. } = self;
        match place.name.zip(functions.name(place)) {
            Some((number, name)) => {
                *named.entry(number).or_insert_with(|| labels.intern(context.names.display(name).into()))
            }
            // A kernel address would give the kernel's place away.
            None if context.timeline.is_kernel(place.binary) || place.offset >> 63 != 0 => {
                labels.intern(context.describe(place.binary).name)
            }
            None => labels.intern(format!("{}+{:#x}", context.describe(place.binary).name, place.offset)),
        }
    }
}

#[derive(Clone, Copy)]
enum Mark {
    Begin(u32),
    End,
    Instant(u32),
}

/// A thread's track.
#[derive(Default)]
struct Row {
    /// The track and the name that it has; no track if the filter leaves the thread out.
    track: Option<(Option<Track>, Option<NameIndex>)>,
    /// The function of each open slice, outermost first.
    open: Vec<Place>,
    /// The calls below the outermost slice, which began before what is shown.
    hidden_depth: usize,
    /// Whether the innermost slice stands for code that is not traced.
    is_away: bool,
    /// The marks since the time last moved, each with its distance in instructions.
    waiting: Vec<(u64, Mark)>,
    /// The first sample at that time.
    since: Made,
    distance: u64,
    was_away: bool,
    written_time: u64,
}

impl Row {
    fn take(
        &mut self,
        made: &Made,
        functions: &mut Functions<'_>,
        writer: &mut Writer<'_, impl Write>,
    ) -> io::Result<()> {
        let name = functions.enter(made.pid, made.tid, made.moment).name;
        if self.track.is_none_or(|(_, known)| known != name) {
            self.close(writer)?;
            let text = writer.context.timeline.thread_name(name, made.tid);
            let is_kept = writer.context.filter.keeps_thread(made.pid, made.tid, &text);
            let track = is_kept.then(|| writer.out.thread(made.pid, made.tid, &text)).transpose()?;
            (self.track, self.since) = (Some((track, name)), made.clone());
        }
        if made.cpu == self.since.cpu {
            self.distance = made.instructions.saturating_sub(self.since.instructions);
        }
        if (made.time, made.cpu) != (self.since.time, self.since.cpu) || self.waiting.len() >= MOST_WAITING {
            self.write(Some(made.time.saturating_sub(self.since.time)), writer)?;
            self.since = made.clone();
        }
        if std::mem::take(&mut self.is_away) {
            self.mark(Mark::End);
        }
        if let Some(fault) = made.fault {
            self.close_from(0);
            self.mark(Mark::Instant(writer.labels.intern(format!("Trace error: {fault}"))));
        } else if made.flags.ends_trace {
            let label =
                if made.flags.transfer == Transfer::Syscall { "[system call]" } else { "[not traced]" };
            self.mark(Mark::Begin(writer.labels.intern(label.into())));
            (self.is_away, self.was_away) = (true, true);
        } else {
            self.arrive(made, functions, writer);
        }
        Ok(())
    }

    /// Makes the innermost slice that of the function which a branch went to.
    fn arrive(&mut self, made: &Made, functions: &mut Functions<'_>, writer: &mut Writer<'_, impl Write>) {
        let (place, depth) = (functions.at(made.addr), made.depth as usize);
        self.hidden_depth = if self.open.is_empty() { depth } else { self.hidden_depth.min(depth) };
        let level = depth - self.hidden_depth;
        // Another function at the same depth is a tail call, or a return to a caller that was never seen.
        let stays = self.open.get(level).is_some_and(|open| open.shares_function(place));
        self.close_from(level + usize::from(stays));
        while self.open.len() <= level {
            self.open.push(place);
            self.mark(Mark::Begin(writer.label(place, functions)));
        }
    }

    fn close_from(&mut self, level: usize) {
        while self.open.len() > level {
            self.open.pop();
            self.mark(Mark::End);
        }
    }

    fn mark(&mut self, mark: Mark) {
        self.waiting.push((self.distance, mark));
    }

    fn close(&mut self, writer: &mut Writer<'_, impl Write>) -> io::Result<()> {
        if std::mem::take(&mut self.is_away) {
            self.mark(Mark::End);
        }
        self.close_from(0);
        self.write(None, writer)
    }

    /// Writes the marks that wait, spread over the nanoseconds that passed.
    fn write(&mut self, passed: Option<u64>, writer: &mut Writer<'_, impl Write>) -> io::Result<()> {
        let distance = std::mem::take(&mut self.distance);
        // Time that went by elsewhere is not the instructions' own, so they get at most a nanosecond each.
        let limit = if std::mem::take(&mut self.was_away) { distance } else { u64::MAX };
        let span = passed.unwrap_or(0).min(limit);
        let Some((Some(track), _)) = self.track else {
            self.waiting.clear();
            return Ok(());
        };
        for (own_distance, mark) in self.waiting.drain(..) {
            let offset = u128::from(span) * u128::from(own_distance) / u128::from(distance.max(1));
            self.written_time = self.written_time.max(self.since.time.saturating_add(offset as u64));
            match mark {
                Mark::Begin(label) => writer.out.begin(track, self.written_time, &writer.labels[label])?,
                Mark::End => writer.out.end(track, self.written_time)?,
                Mark::Instant(label) => {
                    writer.out.instant(track, self.written_time, &writer.labels[label])?
                }
            }
        }
        Ok(())
    }
}
