//! The trust summary: whatever was lost, throttled, denied or guessed, with the remedy.

use std::fmt;

use serde::Serialize;

/// How far the figures of a recording can be trusted. Its `Display` is the summary that commands print.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Trust {
    /// The number of samples that were read.
    pub samples: u64,
    /// What is amiss; empty when all is well.
    pub findings: Vec<Finding>,
}

/// One thing that is amiss.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// A stable name for programs to match, such as `lost_samples`.
    pub kind: &'static str,
    /// The part of the whole that it affects, from 0 to 1, where that is known.
    pub share: Option<f64>,
    /// What happened, with the share in words.
    pub message: String,
    /// What to do about it.
    pub remedy: String,
}

impl Finding {
    /// A finding whose share is unknown.
    pub fn new(kind: &'static str, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { kind, share: None, message: message.into(), remedy: remedy.into() }
    }

    /// Sets the share, from 0 to 1.
    pub fn with_share(self, share: f64) -> Self {
        Self { share: Some(share), ..self }
    }
}

impl fmt::Display for Trust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Trust: {} samples", self.samples)?;
        if self.findings.is_empty() {
            return write!(f, "; nothing lost, throttled or unresolved.");
        }
        write!(f, ", with these reservations:")?;
        self.findings
            .iter()
            .try_for_each(|finding| write!(f, "\n  - {}\n    Remedy: {}", finding.message, finding.remedy))
    }
}
