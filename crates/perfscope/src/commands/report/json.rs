//! The tables as JSON. docs/report.md lists the keys.

use std::io::{self, Write};

use perfscope_analysis::profile::{Event, Profile};
use perfscope_analysis::table::{Branch, Column, Figure, Key, Row, Table};
use serde_json::{Map, Value, json};

use super::graph_text::function_text;
use super::plan::{Plan, percent};

/// Rows are written one by one, so that a long table is never in memory twice.
pub(super) fn write(plan: &Plan, profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    write!(out, "{{\"events\":[")?;
    for (number, table) in plan.tables(profile).enumerate() {
        let event = &profile[table.events()[0]];
        let (name, samples, period) =
            (json!(event.name), event.unfiltered.0, period(event.unfiltered.1, event));
        write!(
            out,
            "{}\n{{\"name\":{name},\"samples\":{samples},\"period\":{period},\"rows\":[",
            comma(number)
        )?;
        let graphs = plan.graphs(&table, table.rows());
        for (number, row) in table.rows().iter().enumerate() {
            let mut object = row_object(plan, &table, event, row);
            object.extend(
                graphs.get(number).map(|graph| ("call_graph".into(), branches(profile, event, graph))),
            );
            write!(out, "{}\n{}", comma(number), Value::Object(object))?;
        }
        write!(out, "]}}")?;
    }
    writeln!(out, "],\n\"lost_samples\":{},\"trust\":{}}}", profile.about.lost_samples, json!(profile.trust))
}

fn comma(position: usize) -> &'static str {
    if position == 0 { "" } else { "," }
}

fn period(value: u64, event: &Event) -> Value {
    if event.decimals == 0 { value.into() } else { (value as f64 / 10f64.powi(event.decimals.into())).into() }
}

fn row_object(plan: &Plan, table: &Table<'_>, event: &Event, row: &Row) -> Map<String, Value> {
    let (totals, profile) = (table.totals(row)[0], table.profile());
    let share = |figure| Value::from(percent(totals.get(figure), event.unfiltered.1));
    let mut fields = vec![
        ("overhead", share(Figure::Overhead)),
        ("overhead_sys", share(Figure::Kernel)),
        ("overhead_us", share(Figure::User)),
        ("samples", totals.samples.into()),
        ("period", period(totals.period, event)),
    ];
    if plan.cumulative {
        fields.extend([
            ("overhead_children", share(Figure::Children)),
            ("period_children", period(totals.children_period, event)),
        ]);
    }
    for key in plan.keys() {
        let text = table.text(row, key);
        match (key, table.function(row).map(|function| &profile[function])) {
            (Key::Symbol, Some(function)) => {
                fields.extend([
                    ("symbol", json!(function.name)),
                    ("inlined", function.inlined.into()),
                    ("kernel", profile[function.binary].kernel.into()),
                ]);
                fields.extend(function.name.is_none().then(|| ("address", text[4..].into())));
            }
            _ => fields.extend(
                circumstance(key, &text).unwrap_or_else(|| vec![(Column::Key(key).name(), text.into())]),
            ),
        }
    }
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The fields of a key whose text holds a number.
pub(super) fn circumstance(key: Key, text: &str) -> Option<Vec<(&'static str, Value)>> {
    let number = |text: &str| text.trim().parse().unwrap_or(Value::Null);
    Some(match key {
        Key::Thread => {
            text.split_once(':').map(|(tid, name)| vec![("tid", number(tid)), ("comm", name.into())])?
        }
        Key::Process => vec![("pid", number(text))],
        Key::Cpu => vec![("cpu", json!(text.parse::<u32>().ok()))],
        Key::Time => vec![("time", number(text))],
        _ => return None,
    })
}

fn branches(profile: &Profile, event: &Event, graph: &[Branch]) -> Value {
    let object = |branch: &Branch| {
        let functions: Vec<String> =
            branch.functions.iter().map(|&function| function_text(profile, function)).collect();
        let mut object = json!({"functions": functions, "samples": branch.total.0, "period": period(branch.total.1, event)});
        object["branches"] = branches(profile, event, &branch.branches);
        object
    };
    graph.iter().map(object).collect()
}
