//! The catalogue of events, with what only the command adds: vendors' names and uprobe functions.

mod arm;
mod functions;
mod intel;
mod tables;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;
pub(crate) use functions::extent_of;
use perfscope_events::Catalogue;

const TABLES_VARIABLE: &str = "PERFSCOPE_EVENT_TABLES";

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct CatalogueArgs {
    /// Take event names from this JSON table or folder of tables, Intel's or Arm's [env: PERFSCOPE_EVENT_TABLES]
    #[arg(long, value_name = "PATH")]
    event_tables: Option<PathBuf>,
}

impl CatalogueArgs {
    pub(crate) fn catalogue(&self) -> anyhow::Result<Catalogue> {
        let mut catalogue = Catalogue::new();
        catalogue.find_functions_with(functions::offset_of);
        let from_environment = || std::env::var_os(TABLES_VARIABLE).filter(|path| !path.is_empty());
        if let Some(path) = self.event_tables.clone().or_else(|| from_environment().map(PathBuf::from)) {
            let loaded = tables::load(&path, &tables::Processor::of_this_machine(catalogue.pmus()))
                .with_context(|| format!("cannot use the event tables in {}", path.display()))?;
            for event in &loaded.events {
                catalogue.define(&event.name, &event.pmu, &event.terms, &event.description);
            }
            if let Some(warning) = loaded.warning {
                writeln!(io::stderr(), "perfscope: {warning}")?;
            }
        }
        Ok(catalogue)
    }
}
