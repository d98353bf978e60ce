//! Rewrites a recording so that it is safe to publish, or says what it would give away.
//!
//! It denies by default. Each record and feature that is understood is decoded, has its addresses replaced,
//! and is written anew; everything else is dropped and listed. A recording is read twice: once for its
//! mappings, which decide where addresses go, and once to rewrite it.
//!
//! ```no_run
//! use perfscope_analysis::Recording;
//! use perfscope_analysis::redact::{Details, Redaction};
//! use perfscope_format::Reader;
//!
//! let redaction = Redaction::plan(Reader::open("perf.data")?, Details::default())?;
//! let output = std::fs::File::create_new("public.data")?;
//! let (secrets, _trust) = redaction.write(Recording::open("perf.data")?, output, None)?;
//! secrets.iter().for_each(|secret| println!("{} {}", secret.count, secret.what));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod header;
mod layout;
mod names;
mod records;
mod rewrite;
mod scrubber;
mod secret;
mod stand_ins;
mod survey;
#[cfg(test)]
mod tests;

pub use secret::{Fate, Secret};

use std::path::Path;

use perfscope_format::{Metadata, Reader};

use crate::addresses::Key;
use crate::error::Error;
use layout::Layout;
use scrubber::Scrubber;
use secret::Kind;
use survey::Survey;

/// What to remove besides addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Details {
    /// The host's name.
    pub host_name: bool,
    /// The recorder's command line, which holds the workload's.
    pub command_line: bool,
    /// The folders of binaries, sources and cgroups, unless they are the system's own.
    pub paths: bool,
}

/// Where the addresses of one recording go. Its key lives only here.
pub struct Redaction {
    layout: Layout,
    details: Details,
    /// As it is at the end of the records.
    metadata: Metadata,
    has_parts: bool,
}

impl Redaction {
    /// Reads a recording's mappings, and draws a stand-in for each.
    pub fn plan(mut reader: Reader, details: Details) -> Result<Self, Error> {
        let (survey, has_parts) = (Survey::of(&mut reader)?, reader.has_parts());
        Ok(Self {
            layout: Layout::draw(&survey, random_key()?)?,
            details,
            metadata: reader.metadata().clone(),
            has_parts,
        })
    }
}

/// What redaction would change in a recording, and the details that it would keep.
pub fn check(mut reader: Reader, details: Details) -> Result<Vec<Secret>, Error> {
    // The very code that redacts does the looking, so the two cannot disagree.
    let layout = Layout::draw(&Survey::default(), random_key()?)?;
    let mut scrubber = Scrubber::new(&layout, details, reader.metadata());
    while let Some(block) = reader.next_block()? {
        for raw in block.records() {
            scrubber.record(&raw, block.codec.decode(&raw), |_, _| Ok(()));
        }
    }
    scrubber.header(reader.metadata());
    scrubber.found.count(Kind::Damage, reader.damage().len() as u64);
    Ok(scrubber.found.into_secrets(details))
}

/// The copies of the kernel's memory and symbols that `perf record --kcore` puts in a recording's folder.
pub fn beside_recording(path: &Path) -> Option<Secret> {
    let what = "copy of the kernel's code and symbols, in kcore_dir".into();
    path.join("kcore_dir").exists().then_some(Secret { what, count: 1, fate: Fate::Dropped })
}

fn random_key() -> Result<Key, Error> {
    Key::random().map_err(|error| Error::Request(error.to_string()))
}
