//! Why a profile has nothing to show.

use perfscope_format::RecordType;

use crate::profile::Profile;
use crate::recording::Census;
use crate::trust::Finding;

pub(super) fn why_empty(profile: &Profile, census: &Census) -> Option<Finding> {
    if !profile.entries.is_empty() {
        return None;
    }
    let (reason, remedy) = if profile.trust.samples > 0 {
        let reason = format!("the filters leave out all {} that were recorded", profile.trust.samples);
        (reason, "Widen the filters; `perfscope report --sort comm,pid,dso` lists what there is.")
    } else if census.lost() > 0 || profile.trust.is_damaged() {
        ("any that were taken are lost".into(), "Mend the loss or the damage, and record again.")
    } else if census.records.contains_key(&RecordType::AUXTRACE) {
        (
            "the recording holds a hardware trace, and none were made from it".into(),
            "Choose what to make of the trace with --itrace.",
        )
    } else {
        let events: Vec<_> = profile.events.iter().map(|event| event.name.as_str()).collect();
        let reason = format!(
            "the workload ended or slept before one sampling period of {} had passed",
            if events.is_empty() { "any event".into() } else { events.join(" or ") }
        );
        (
            reason,
            "Record for longer, sample more often (-F, -c), or see waiting with `perfscope profile --wall`.",
        )
    };
    Some(Finding::new("no_samples", format!("There are no samples: {reason}."), remedy))
}
