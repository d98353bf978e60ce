//! Count and sample with Linux perf_events.
