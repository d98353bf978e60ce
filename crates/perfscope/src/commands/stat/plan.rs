//! Turns the flags into the events to open, for each cgroup.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::ensure;
use perfscope_events::EventGroup;
use perfscope_format::AttrFlags;

use super::Args;
use crate::options::cgroup;

/// The two events of each ratio are a group, so that it holds under multiplexing.
const DEFAULT: &str =
    "context-switches,cpu-migrations,page-faults,{cycles,instructions}:W,{branches,branch-misses}:W";
const DETAILS: [&str; 3] = [
    "{L1-dcache-loads,L1-dcache-load-misses}:W,{LLC-loads,LLC-load-misses}:W",
    "{L1-icache-loads,L1-icache-load-misses}:W,{dTLB-loads,dTLB-load-misses}:W,{iTLB-loads,iTLB-load-misses}:W",
    "{L1-dcache-prefetches,L1-dcache-prefetch-misses}:W",
];
/// Times that `stat` measures itself. Each holds its place in the list as an event that counts nothing.
const OWN_TIMES: [&str; 3] = ["duration_time", "user_time", "system_time"];

pub(super) struct Plan {
    pub sets: Vec<Set>,
}

pub(super) struct Set {
    /// The name as given, and its folder.
    pub cgroup: Option<(String, PathBuf)>,
    pub groups: Vec<EventGroup>,
}

impl Plan {
    pub(super) fn new(args: &Args) -> anyhow::Result<Self> {
        ensure!(args.repeat == 1 || !args.target.command.is_empty(), "-r needs a command to repeat");
        ensure!(args.repeat == 1 || args.interval_print.is_none(), "-r and -I do not go together");
        ensure!(!args.no_aggr || args.is_system_wide(), "-A shows each CPU, so it needs -a or -C");
        ensure!(!args.per_thread || args.is_attached(), "--per-thread needs -p or -t");
        ensure!(!args.append || args.output.is_some() || args.log_fd.is_some(), "--append needs -o FILE");
        let groups = groups(args)?;
        let set = |name: &String, groups| {
            let cgroup = (!name.is_empty()).then(|| cgroup::folder(name)).transpose()?;
            anyhow::Ok(Set { cgroup: cgroup.map(|folder| (name.clone(), folder)), groups })
        };
        let sets = match (&args.cgroup[..], &args.for_each_cgroup[..]) {
            ([], []) => vec![Set { cgroup: None, groups }],
            ([], names) | (names @ [_], _) => {
                names.iter().map(|name| set(name, groups.clone())).collect::<anyhow::Result<_>>()?
            }
            (names, _) => in_turn(names, groups)?
                .into_iter()
                .map(|(n, groups)| set(n, groups))
                .collect::<anyhow::Result<_>>()?,
        };
        Ok(Self { sets })
    }
}

fn groups(args: &Args) -> anyhow::Result<Vec<EventGroup>> {
    if args.null {
        return Ok(Vec::new());
    }
    let mut lists: Vec<_> = args.event.iter().map(String::as_str).collect();
    if lists.is_empty() {
        lists = vec![if args.is_system_wide() { "cpu-clock" } else { "task-clock" }, DEFAULT];
    }
    lists.extend(DETAILS.iter().take(args.detailed.into()));
    let mut catalogue = args.catalogue.catalogue()?;
    OWN_TIMES.iter().for_each(|name| catalogue.define(name, "software", "config=9", ""));
    let mut groups = catalogue.parse(&lists.join(","))?;
    for event in groups.iter_mut().flat_map(|group| &mut group.events) {
        if (args.all_user || args.all_kernel) && !event.privilege_given {
            let other = if args.all_user { AttrFlags::EXCLUDE_KERNEL } else { AttrFlags::EXCLUDE_USER };
            (event.attr.flags, event.privilege_given) = (event.attr.flags | other, true);
        }
        if args.no_merge {
            event.family.clone_from(&event.name);
        }
    }
    Ok(groups)
}

/// Pairs the first written event with the first cgroup, and so on.
fn in_turn(names: &[String], groups: Vec<EventGroup>) -> anyhow::Result<Vec<(&String, Vec<EventGroup>)>> {
    let written: BTreeSet<_> =
        groups.iter().flat_map(|group| &group.events).map(|event| event.position).collect();
    let (given, wanted) = (names.len(), written.len());
    ensure!(given == wanted, "-G names {given} cgroups for {wanted} events: give one, or one for each");
    let mut sets: Vec<(_, Vec<_>)> = Vec::new();
    for group in groups {
        let name_at = |position| &names[written.range(..position).count()];
        let name = name_at(group.events[0].position);
        ensure!(
            group.events.iter().all(|e| name_at(e.position) == name),
            "a group's events must share a cgroup"
        );
        match sets.last_mut().filter(|(last, _)| *last == name) {
            Some((_, set)) => set.push(group),
            None => sets.push((name, vec![group])),
        }
    }
    Ok(sets)
}
