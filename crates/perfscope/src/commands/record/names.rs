//! The stage that makes a recording carry its own names.

use std::sync::mpsc::Sender;

use perfscope_analysis::NameCollector;
use perfscope_events::record::Stage;
use perfscope_events::{Error, Result};
use perfscope_format::{Metadata, Notes, Remark};

/// It goes last, so that it sees the stacks that earlier stages unwound.
pub(super) struct StoreNames {
    collector: Option<NameCollector>,
    /// Hears if the names show broken frame pointers. The file is not told, since its readers judge for themselves.
    broken_chains: Option<Sender<Remark>>,
}

impl StoreNames {
    pub(super) fn new(broken_chains: Option<Sender<Remark>>) -> Self {
        Self { collector: None, broken_chains }
    }
}

impl Stage for StoreNames {
    fn start(&mut self, metadata: &mut Metadata) -> Result<()> {
        self.collector =
            Some(NameCollector::new(metadata).map_err(|error| Error::Invalid(error.to_string()))?);
        Ok(())
    }

    fn batch(&mut self, records: &mut Vec<u8>) -> Result<()> {
        self.collector.iter_mut().for_each(|collector| collector.observe(records));
        Ok(())
    }

    fn finish(&mut self, _: &mut Vec<u8>, metadata: &mut Metadata, _: &mut Notes) -> Result<()> {
        let Some(collector) = &self.collector else { return Ok(()) };
        collector.finish(metadata);
        if let Some(listener) = &self.broken_chains {
            collector.broken_chains().into_iter().for_each(|finding| _ = listener.send(finding.into()));
        }
        Ok(())
    }
}
