//! The stage that makes a recording carry its own names.

use perfscope_analysis::names::NameCollector;
use perfscope_events::record::Stage;
use perfscope_events::{Error, Result};
use perfscope_format::{Metadata, Notes};

/// It goes last, so that it sees the stacks that earlier stages unwound.
#[derive(Default)]
pub(super) struct StoreNames(Option<NameCollector>);

impl Stage for StoreNames {
    fn start(&mut self, metadata: &mut Metadata) -> Result<()> {
        self.0 = Some(NameCollector::new(metadata).map_err(|error| Error::Invalid(error.to_string()))?);
        Ok(())
    }

    fn batch(&mut self, records: &mut Vec<u8>) -> Result<()> {
        self.0.iter_mut().for_each(|collector| collector.observe(records));
        Ok(())
    }

    fn finish(&mut self, _: &mut Vec<u8>, metadata: &mut Metadata, _: &mut Notes) -> Result<()> {
        self.0.iter().for_each(|collector| collector.finish(metadata));
        Ok(())
    }
}
