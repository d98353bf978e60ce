//! The policy applied to a profile, and so to every table, graph and export.

use std::borrow::Cow;

use super::{Addresses, Meaning, StandIn, is_device};
use crate::profile::{Binary, Profile};

impl Addresses {
    /// Replaces the offsets that are kernel or physical addresses by [`StandIn::to_number`], and conceals
    /// those in the profile's text.
    pub fn apply(&self, profile: &mut Profile) {
        if self.are_real() {
            return;
        }
        let addresses = self.on(&profile.about.arch);
        let conceal = |offset: &mut u64, binary: &Binary| {
            let is_secret = binary.kernel || is_device(binary.path.as_bytes());
            let stand_in =
                addresses.conceal(*offset, if is_secret { Meaning::Pointer } else { Meaning::Word });
            *offset = stand_in.map_or(*offset, StandIn::to_number);
        };
        let Profile { about, events, binaries, functions, frames, trust, .. } = profile;
        for frame in frames {
            conceal(&mut frame.offset, &binaries[functions[frame.function.index()].binary.index()]);
        }
        for function in functions {
            conceal(&mut function.offset, &binaries[function.binary.index()]);
        }
        let findings =
            trust.findings.iter_mut().flat_map(|finding| [&mut finding.message, &mut finding.remedy]);
        for text in
            about.command.iter_mut().chain(events.iter_mut().map(|event| &mut event.name)).chain(findings)
        {
            if let Cow::Owned(concealed) = addresses.conceal_in(text) {
                *text = concealed;
            }
        }
    }
}
