//! The tables of `report`, for the profiles that `top` makes one after another.

use std::io::{self, Write};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use perfscope_analysis::profile::Profile;
use perfscope_analysis::{Detail, Filter};

use super::graph_style::Shape;
use super::plan::Plan;
use super::text::Text;
use super::{Args, browser};
use crate::commands::top::Ending;

pub(crate) struct Live {
    plan: Plan,
}

impl Live {
    pub(crate) fn new(sort: Option<String>, has_stacks: bool) -> anyhow::Result<Self> {
        Ok(Self { plan: Plan::new(&Args { sort, ..Args::default() }, has_stacks)? })
    }

    pub(crate) fn detail(&self) -> Detail {
        browser::detail(&self.plan)
    }

    pub(crate) fn browse(&self, profiles: Receiver<Profile>, interval: Duration) -> anyhow::Result<Ending> {
        Ok(browser::watch(&self.plan, &profiles, interval)?)
    }

    pub(crate) fn print(&self, profile: &Profile, rows: usize, out: &mut impl Write) -> io::Result<()> {
        let mut plan = self.plan.clone();
        (plan.graph.shape, plan.most_rows) = (Shape::None, rows);
        Text { plan: &plan, filter: &Filter::default(), separator: None, quiet: false }
            .write(profile, out)?;
        out.flush()
    }
}
