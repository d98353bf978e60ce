//! `perfscope pt decode`

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::{Context, ensure};
use perfscope_format::wording::counted;
use perfscope_pt::{Config, Decoder, Error, Fault, Item, Pieces, Profiler, RawImage, Resume};

use super::TraceArgs;

const PIECE_SIZE: usize = 1 << 18;
const BUFFER_SIZE: usize = 1 << 16;
/// Garbage would give an error for every few bytes.
const MOST_ERRORS_SHOWN: usize = 100;

/// Print the address of each instruction that ran
#[derive(clap::Args)]
#[command(after_help = "Examples:
  perfscope pt decode trace.pt --image ./app:1000:5000:401000 --cpu 6/85/4
  perfscope pt decode trace.pt --image ./app:1000:5000:401000 --count

Errors go to standard error. The exit status is 1 if they left nothing to print.")]
pub(super) struct Args {
    #[command(flatten)]
    trace: TraceArgs,

    /// Code: SIZE bytes from OFFSET in FILE lie at ADDRESS (hexadecimal). Later ones cover earlier ones
    #[arg(long = "image", value_name = "FILE:OFFSET:SIZE:ADDRESS", num_args = 1.., value_parser = parse_image)]
    images: Vec<ImageArg>,

    /// An address range that tracing was limited to (hexadecimal, inclusive)
    #[arg(long = "filter", value_name = "FIRST-LAST", value_parser = parse_filter)]
    filters: Vec<Range<u64>>,

    /// After an error, go on at the next packet with an address, not at the next PSB
    #[arg(long)]
    resume_early: bool,

    /// Print each address once, with how often it ran
    #[arg(long)]
    count: bool,

    /// Also print interrupts, power events, errors and the like, in brackets
    #[arg(long, conflicts_with = "count")]
    events: bool,
}

#[derive(Clone)]
struct ImageArg {
    path: PathBuf,
    offset: u64,
    size: u64,
    address: u64,
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

fn parse_image(text: &str) -> Result<ImageArg, &'static str> {
    let parse = || {
        let [address, size, offset, path] = text.rsplitn(4, ':').collect::<Vec<_>>()[..] else { return None };
        Some(ImageArg { path: path.into(), offset: hex(offset)?, size: hex(size)?, address: hex(address)? })
    };
    parse().ok_or("expected a file and three hexadecimal numbers, such as ./app:1000:5000:401000")
}

fn parse_filter(text: &str) -> Result<Range<u64>, &'static str> {
    match text.split_once('-').map(|(first, last)| (hex(first), hex(last))) {
        Some((Some(first), Some(last))) if first <= last => Ok(first..last.saturating_add(1)),
        _ => Err("expected two hexadecimal addresses, such as 401000-401fff"),
    }
}

impl ImageArg {
    /// The code. A mapping is whole pages, so it may reach past the end of its file.
    fn read(&self) -> anyhow::Result<Vec<u8>> {
        let mut file = File::open(&self.path)?;
        let size = file.metadata()?.len();
        ensure!(self.offset < size, "the offset {:#x} is not within its {size:#x} bytes", self.offset);
        file.seek(SeekFrom::Start(self.offset))?;
        let mut code = Vec::new();
        file.take(self.size).read_to_end(&mut code)?;
        Ok(code)
    }
}

/// The first errors, and how many there were of each kind.
#[derive(Default)]
struct Errors {
    first: Vec<Error>,
    counts: BTreeMap<Fault, u64>,
    unfinished: Option<u64>,
}

impl Errors {
    fn note(&mut self, item: Item) {
        match item {
            Item::Unfinished(ip) => self.unfinished = Some(ip),
            Item::Error(error) => {
                *self.counts.entry(error.fault).or_default() += 1;
                self.first.insert(self.first.partition_point(|earlier| *earlier < error), error);
                self.first.truncate(MOST_ERRORS_SHOWN);
            }
            _ => {}
        }
    }

    fn print(&self, images: &[ImageArg], code: &RawImage) -> io::Result<()> {
        let mut out = io::stderr().lock();
        for error in &self.first {
            match error.ip.and_then(|ip| code.section_at(ip)) {
                Some(section) => writeln!(out, "error: {error} (in {:?})", images[section.id as usize].path)?,
                None => writeln!(out, "error: {error}")?,
            }
        }
        for (fault, count) in &self.counts {
            let remedy = match fault {
                Fault::NoCode => "; give the code with --image",
                Fault::Mismatch | Fault::BadInstruction | Fault::EndlessLoop => {
                    "; check that each --image is the file that ran, at its address"
                }
                Fault::NoPsb => "; check that the file holds raw packets",
                _ => "",
            };
            writeln!(out, "perfscope: {}: {fault}{remedy}", counted(*count, "error"))?;
        }
        self.unfinished
            .map_or(Ok(()), |ip| writeln!(out, "perfscope: the trace ends at {ip:#x} with tracing still on"))
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut code = RawImage::default();
    for image in &args.images {
        code.add(
            image.address,
            image.read().with_context(|| format!("cannot read the image {:?}", image.path))?,
        );
    }
    args.filters.iter().for_each(|range| code.add_filter(range.clone()));
    let mut config = args.trace.config();
    config.resume = if args.resume_early { Resume::NextAddress } else { Resume::NextPsb };

    let mut errors = Errors::default();
    let print = if args.count { print_counts } else { print_path };
    let found_any = print(&args, config, &code, &mut errors)?;
    errors.print(&args.images, &code)?;
    Ok(if found_any || errors.counts.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print_path(args: &Args, config: Config, code: &RawImage, errors: &mut Errors) -> anyhow::Result<bool> {
    let (mut out, mut text) = (io::stdout().lock(), Vec::with_capacity(2 * BUFFER_SIZE));
    let mut decoder = Decoder::new(config, code);
    let mut found_any = false;
    for piece in Pieces::new(args.trace.open()?, PIECE_SIZE) {
        decoder.load(piece.with_context(|| args.trace.cannot_read())?);
        while decoder.step(&mut |item| {
            if let Item::Block(block) = item {
                found_any = true;
                return block.instructions.addresses().for_each(|address| push_address(&mut text, address));
            }
            errors.note(item);
            if let Some(event) = args.events.then(|| describe(item)).flatten() {
                text.extend(format!("[{event}]\n").bytes());
            }
        }) {
            if text.len() >= BUFFER_SIZE {
                out.write_all(&text)?;
                text.clear();
            }
        }
    }
    out.write_all(&text)?;
    Ok(found_any)
}

fn push_address(text: &mut Vec<u8>, address: u64) {
    let digits = (address | 1).ilog2() / 4 + 1;
    let bytes = (address << (64 - 4 * digits)).to_be_bytes();
    let line: [u8; 16] =
        std::array::from_fn(|i| b"0123456789abcdef"[usize::from(bytes[i / 2] >> (4 - i % 2 * 4) & 15)]);
    text.extend_from_slice(&line);
    text.truncate(text.len() - 16 + digits as usize);
    text.push(b'\n');
}

fn describe(item: Item) -> Option<String> {
    Some(match item {
        Item::Begin(ip) => format!("begin at {ip:x}"),
        Item::Interrupt { from, to: Some(to), .. } => format!("interrupt at {from:x} to {to:x}"),
        Item::Interrupt { from, .. } => format!("interrupt at {from:x}"),
        Item::Note { packet, ip: Some(ip) } => format!("{packet} at {ip:x}"),
        Item::Note { packet, .. } => packet.to_string(),
        Item::Error(error) => format!("error: {error}"),
        _ => return None,
    })
}

fn print_counts(args: &Args, config: Config, code: &RawImage, errors: &mut Errors) -> anyhow::Result<bool> {
    let pieces = Mutex::new(Pieces::new(args.trace.open()?, PIECE_SIZE));
    let errors = Mutex::new(errors);
    let count = |_: rayon::BroadcastContext| -> io::Result<_> {
        let mut profiler = Profiler::new(config, code);
        while let Some(piece) = pieces.lock().ok().and_then(|mut pieces| pieces.next()) {
            profiler.add(piece?, |item| {
                if matches!(item, Item::Error(_) | Item::Unfinished(_))
                    && let Ok(mut errors) = errors.lock()
                {
                    errors.note(item);
                }
            });
        }
        Ok(profiler.take_counts())
    };
    let mut runs = Vec::new();
    for counts in rayon::broadcast(count) {
        for count in counts.with_context(|| args.trace.cannot_read())? {
            runs.extend(count.instructions.addresses().map(|address| (address, count.times)));
        }
    }
    runs.sort_unstable();
    let mut out = BufWriter::with_capacity(BUFFER_SIZE, io::stdout().lock());
    for same in runs.chunk_by(|a, b| a.0 == b.0) {
        writeln!(out, "{:x} {}", same[0].0, same.iter().map(|run| run.1).sum::<u64>())?;
    }
    out.flush()?;
    Ok(!runs.is_empty())
}
