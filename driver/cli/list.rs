//! The `list` command.

use std::io::Write;

use clap::{Args, ValueEnum};
use lanefold::Library;
use lanefold::engine::stage_name;
use lanefold::ir::text::commas;
use lanefold::lang::{Rule, RuleKind, Stage};

use crate::cli::Outcome;
use crate::cli::options::Rules;

#[derive(Clone, Copy, ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Topic {
    Targets,
    Dialects,
    Ops,
    Rules,
    Passes,
    Facts,
    Types,
    Settings,
}

#[derive(Args)]
pub struct List {
    /// What to show [default: everything]
    topic: Option<Topic>,
    /// Print a Markdown page
    #[arg(long, requires = "topic")]
    markdown: bool,
    #[command(flatten)]
    rules: Rules,
    /// Include MLIR's core dialects
    #[arg(long)]
    mlir: bool,
}

type Row = (String, String);

impl List {
    pub fn run(&self) -> Outcome {
        let (library, mut out) = (self.rules.load(self.mlir)?.library, String::new());
        if let Some(topic) = self.topic.filter(|_| self.markdown) {
            return Ok(std::io::stdout().write_all(render_markdown(topic, &library).as_bytes())?);
        }
        for topic in self.topic.as_ref().map_or(Topic::value_variants(), std::slice::from_ref) {
            let (rows, indent) = (collect_rows(*topic, &library), if self.topic.is_some() { "" } else { "  " });
            let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
            out.extend(self.topic.is_none().then(|| format!("{topic}:\n")));
            out.extend(rows.iter().map(|(name, description)| {
                format!("{indent}{name:width$}  {description}").trim_end().to_owned() + "\n"
            }));
        }
        Ok(std::io::stdout().write_all(out.as_bytes())?)
    }
}

/// Renders `topic` as Markdown. Rules are grouped by file and have no line numbers, so unrelated edits do not change
/// the page.
fn render_markdown(topic: Topic, library: &Library) -> String {
    let format_table = |rows: &mut dyn Iterator<Item = Row>| -> String {
        let format_row = |(name, description): Row| format!("| `{name}` | {} |\n", description.replace('|', "\\|"));
        ["\n| Name | What it is |\n|---|---|\n".to_owned()].into_iter().chain(rows.map(format_row)).collect()
    };
    let body = match topic {
        Topic::Rules => {
            let rules: Vec<_> =
                library.rules().map(|id| library.rule(id)).filter(|rule| rule.kind != RuleKind::Semantics).collect();
            let format_row = |rule: &&Rule| {
                let comment = get_leading_comment(library, rule.location);
                (rule.name.to_string(), format!("Rewrites `{}`. {comment}", format_roots(rule)).trim_end().into())
            };
            let format_section = |rules: &[&Rule]| {
                let file = library.source(rules[0].location.file).name().trim_start_matches(lanefold::BUILT_IN);
                format!("\n## `{file}`\n{}", format_table(&mut rules.iter().map(format_row)))
            };
            rules.chunk_by(|a, b| a.location.file == b.location.file).map(format_section).collect()
        }
        Topic::Ops => format_table(
            &mut collect_rows(topic, library).into_iter().map(|(name, description)| (name, format!("`{description}`"))),
        ),
        _ => format_table(&mut collect_rows(topic, library).into_iter()),
    };
    format!("# The {topic}\n\n`lanefold list {topic} --markdown` writes this page.\n{body}")
}

fn collect_rows(topic: Topic, library: &Library) -> Vec<Row> {
    let ops = library.registry.ops();
    match topic {
        Topic::Targets => library
            .targets()
            .map(|id| library.target(id))
            .map(|target| (target.name.to_string(), get_leading_comment(library, target.location)))
            .collect(),
        Topic::Dialects => {
            let count_ops =
                |dialect: &str| ops.iter().filter(|op| op.name().split('.').next() == Some(dialect)).count();
            library
                .registry
                .dialects()
                .into_iter()
                .map(|dialect| (dialect.into(), format!("{} ops", count_ops(dialect))))
                .collect()
        }
        Topic::Ops => {
            let mut rows: Vec<Row> =
                ops.iter().map(|op| (op.to_string(), op.def().to_string()[op.name().len()..].into())).collect();
            rows.sort();
            rows
        }
        Topic::Rules => {
            let rules = library.rules().map(|id| library.rule(id)).filter(|rule| rule.kind != RuleKind::Semantics);
            rules
                .map(|rule| {
                    (rule.name.to_string(), format!("{}  ({})", format_roots(rule), library.locate(rule.location)))
                })
                .collect()
        }
        Topic::Passes => list_passes(library),
        Topic::Facts => library
            .facts()
            .iter()
            .map(|fact| {
                (
                    format!("{}({})", fact.name, fact.format_parameter_names()),
                    format!("{} [{}] `{}`", fact.about, fact.reach, fact.format_type()),
                )
            })
            .collect(),
        Topic::Types => {
            let split_name = |def: &lanefold::lang::ConstructorDef| {
                (def.name.to_string(), def.to_string()[def.name.as_str().len()..].into())
            };
            library.constructors().iter().map(split_name).collect()
        }
        Topic::Settings => {
            let describe_allowed = |allowed: &[_]| {
                if allowed.is_empty() { String::new() } else { format!("; one of {}", commas(allowed)) }
            };
            library
                .settings()
                .iter()
                .map(|setting| {
                    (
                        setting.name.to_string(),
                        format!("default {}{}", setting.default, describe_allowed(&setting.allowed)),
                    )
                })
                .collect()
        }
    }
}

/// Returns the comment immediately above `location`, joined into one line.
fn get_leading_comment(library: &Library, location: lanefold::lang::Location) -> String {
    let preceding_text = &library.source(location.file).text()[..location.span.start as usize];
    let mut lines: Vec<_> =
        preceding_text.rsplit('\n').skip(1).map_while(|line| line.trim().strip_prefix("//")).collect();
    lines.reverse();
    lines.concat().trim().into()
}

fn format_roots(rule: &Rule) -> String {
    let mut roots = rule.members.iter().filter_map(|&member| rule.root(member));
    let (first, remaining_count) = (commas(roots.by_ref().take(2)), roots.count());
    if remaining_count == 0 { first } else { format!("{first} and {remaining_count} more") }
}

fn list_passes(library: &Library) -> Vec<Row> {
    let describe = |stage: &Stage| match stage {
        Stage::Convert { target: Some(target), .. } => format!("convert to {}", library.target(*target).name),
        Stage::Greedy(sets) => format!("greedy {}", commas(sets)),
        Stage::Egraph(sets) => format!("egraph {}", commas(sets)),
        _ => stage_name(stage),
    };
    let pipelines = library.pipelines().iter().map(|pipeline| {
        (pipeline.name.to_string(), format!("pipeline: {}", commas(pipeline.stages.iter().map(describe))))
    });
    let is_standalone = |set: &lanefold::ir::Symbol| library.pipelines().iter().all(|pipeline| pipeline.name != *set);
    let sets = library
        .rule_sets()
        .into_iter()
        .filter(is_standalone)
        .map(|set| (set.to_string(), "rule set, applied greedily".into()));
    pipelines
        .chain(library.passes().iter().map(|pass| (pass.name.to_string(), pass.description.into())))
        .chain(sets)
        .collect()
}
