//! `--report`: records each function after each stage, and renders one HTML page.

mod listing;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use lanefold::engine::{Remark, RemarkKind, Stats, Step};
use lanefold::ir::{Function, Revision};
use lanefold::lang::RuleId;
use lanefold::{Library, Source};
use serde_json::{Value, json, to_string};

use listing::Listings;

struct FunctionSnapshots {
    name: String,
    /// Each stage's name and line indices. Stages that change nothing are omitted.
    stages: Vec<(String, Vec<usize>)>,
}

pub struct Recorder {
    listings: Listings,
    functions: Vec<FunctionSnapshots>,
    /// The revision of the current function when it was last listed.
    listed_revision: Option<Revision>,
    times: HashMap<RuleId, Duration>,
    last_event_time: Instant,
}

impl Recorder {
    pub fn new() -> Recorder {
        let (listings, functions, listed_revision, times) = Default::default();
        Recorder { listings, functions, listed_revision, times, last_event_time: Instant::now() }
    }

    pub fn begin(&mut self, function: &Function) {
        self.listings.begin_function();
        self.listed_revision = None;
        self.functions.push(FunctionSnapshots { name: function.name.clone(), stages: Vec::new() });
        self.finished("input", function);
    }

    /// Attributes the time since the previous rewrite or stage to the rule of `step`, which includes matching time.
    pub fn rewritten(&mut self, step: &Step) {
        let now = Instant::now();
        *self.times.entry(step.rule).or_default() += now - std::mem::replace(&mut self.last_event_time, now);
        for &op in step.built {
            self.listings.set_creating_rule(op, step.rule);
        }
    }

    pub fn finished(&mut self, stage: &str, function: &Function) {
        if self.listed_revision.replace(function.revision()) != Some(function.revision())
            && let Some(history) = self.functions.last_mut()
        {
            let lines = self.listings.add_listing(function);
            if history.stages.last().is_none_or(|last| last.1 != lines) {
                history.stages.push((stage.into(), lines));
            }
        }
        self.last_event_time = Instant::now();
    }

    pub fn page(&self, library: &Library, input: &Source, stats: &Stats) -> serde_json::Result<String> {
        let fired = stats.rules.iter().filter(|(_, counts)| counts.fired > 0).map(|(&id, _)| id);
        let rules: BTreeSet<_> = fired.chain(self.times.keys().copied()).collect();
        let rule_to_json = |&id: &RuleId| {
            let time = self.times.get(&id).copied().unwrap_or_default();
            let (rule, counts) = (library.rule(id), stats.rules.get(&id).copied().unwrap_or_default());
            json!({
                "name": rule.name.as_str(), "place": library.locate(rule.location), "text": library.rule_text(id),
                "fired": counts.fired, "built": counts.built, "ms": time.as_secs_f64() * 1e3,
            })
        };
        let rule_indices: HashMap<_, _> = rules.iter().zip(0..).collect();
        let lines = self.listings.lines.iter().map(|(text, rule)| (text, rule.and_then(|id| rule_indices.get(&id))));
        let mut loops = collect_loop_remarks(&stats.remarks, input);
        // The large arrays are serialized directly, since a `Value` for each number would be most of the work.
        let format_function = |FunctionSnapshots { name, stages }: &FunctionSnapshots| {
            let [name, stages, loops] =
                [to_string(name)?, to_string(stages)?, to_string(&loops.remove(&**name).unwrap_or_default())?];
            Ok(format!(r#"{{"name":{name},"stages":{stages},"loops":{loops}}}"#))
        };
        let functions = self.functions.iter().map(format_function).collect::<serde_json::Result<Vec<_>>>()?.join(",");
        let (input, rules) = (json!(input.name()), rules.iter().map(rule_to_json).collect::<Value>());
        let lines = to_string(&Vec::from_iter(lines))?;
        let data = format!(r#"{{"input":{input},"rules":{rules},"lines":{lines},"functions":[{functions}]}}"#);
        // Escaping `<` prevents the data from closing its `<script>` element. The script assigns only text content.
        let (before, after) =
            include_str!("page.html").split_once("DATA").expect("the page has a placeholder for the data");
        Ok([before, &data.replace('<', "\\u003c"), &after.replace("SCRIPT", include_str!("page.js"))].concat())
    }
}

/// Groups the loop `remarks` by function, each with its line from the original source if readable, and otherwise from
/// `input`.
fn collect_loop_remarks<'r>(remarks: &'r [Remark], input: &Source) -> HashMap<&'r str, Vec<Value>> {
    let (mut sources, mut loops_by_function) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
    for loop_remarks in Remark::group_by_subject(remarks) {
        let (verdict, notes) = (&loop_remarks[0], &loop_remarks[1..]);
        let source_line = verdict.source.as_ref().and_then(|source_location| {
            let read = |path: &PathBuf| path.is_file().then(|| lanefold::read_source(path).ok())?;
            let source = sources
                .entry(Path::new(&source_location.directory).join(&source_location.file))
                .or_insert_with_key(read);
            let text = source.as_ref()?.line_text(source_location.line as usize)?;
            Some((format!("{}:{}", source_location.file, source_location.line), text.to_owned()))
        });
        let (location, text) = source_line.unwrap_or_else(|| {
            let line = input.position(verdict.span.start).line;
            (format!("{}:{line}", input.name()), input.line_text(line).unwrap_or_default().to_owned())
        });
        loops_by_function.entry(&*verdict.function).or_default().push(json!({
            "place": location, "text": text.trim(), "verdict": verdict.message, "passed": verdict.kind == RemarkKind::Passed,
            "notes": notes.iter().map(|note| &*note.message).collect::<Value>(),
            "costs": verdict.costs.iter().map(|(width, cost)| json!([width.to_string(), cost])).collect::<Value>(),
        }));
    }
    loops_by_function
}
