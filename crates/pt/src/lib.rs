//! Decode and encode Intel Processor Trace.
