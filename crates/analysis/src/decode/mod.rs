//! From Intel PT traces to samples.
//!
//! | File | Job |
//! | --- | --- |
//! | `memory` | show the decoder the code of whoever runs |
//! | `path`, `paths` | decode the rings piece by piece, on any core |
//! | `sampler`, `calls`, `functions`, `sample` | make samples of the path, with call stacks |

mod calls;
mod functions;
mod memory;
mod path;
mod paths;
mod sample;
mod sampler;
#[cfg(test)]
mod tests;

pub(crate) use functions::{Functions, Place};
pub(crate) use memory::{END_OF_TIME, Memory};
pub(crate) use sample::{Flags, Made, MadeList, Transfer};
pub(crate) use sampler::Sampler;

use perfscope_format::Sample;

use crate::error::Error;
use crate::recording::Context;
use crate::workers;

/// Gives each sample that the trace makes to one of the `workers`, with its moment.
pub(crate) fn share_samples<W: Send>(
    context: &Context,
    workers: &mut [W],
    count: impl Fn(&mut W, u64, &Sample<'_>) + Sync,
) -> Result<(), Error> {
    let Some(sampler) = Sampler::new(context, false) else { return Ok(()) };
    workers::share(workers, 0..workers.len(), |worker, _| {
        let mut list = MadeList::default();
        while sampler.fill(&mut list, u64::MAX)? {
            for made in list.samples.iter().filter(|made| made.fault.is_none()) {
                count(worker, made.moment, &list.sample(made));
            }
        }
        Ok(())
    })
}
