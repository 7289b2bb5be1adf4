//! The built-in rules and targets pass the same checks as a user's.

#[test]
fn every_built_in_rule_type_checks() {
    let library = lanefold::library();
    let errors: Vec<_> = library.rules().filter_map(|rule| library.try_rules([rule].into_iter()).err()).collect();
    assert!(errors.is_empty(), "{errors:#?}");
}

#[test]
fn deferred_and_eager_loading_agree() {
    let sources = lanefold_rules::all().map(|(path, text)| lanefold::Source::new(*path, *text));
    let (eager, deferred) = (lanefold::library_from(lanefold::registry(), sources).unwrap(), lanefold::library());
    let summary = |library: &lanefold::Library| -> Vec<_> {
        library
            .rules()
            .map(|id| library.rule(id))
            .map(|rule| (rule.name, rule.is_lowering, rule.tests.len(), rule.only_tested.clone()))
            .collect()
    };
    let changed: Vec<_> = summary(&eager).into_iter().zip(summary(&deferred)).filter(|(a, b)| a != b).collect();
    assert_eq!(changed, []);
    assert_eq!(eager.rules().count(), deferred.rules().count());
}

#[test]
fn user_definition_does_not_shadow_inside_builtin_rules() {
    let mut library = lanefold::library();
    let rules = lanefold::Source::new("mine.rules", "def lanes_of(v) = 1 / 0");
    library.load(rules, &mut |_, _| Err("no imports".into())).unwrap();
    let by_lane = library.rules().filter(|&id| library.rule(id).name.as_str() == "store_by_lane");
    assert_eq!(
        by_lane.map(|id| lanefold::check::test_rule(&library, id, 1, 0).failures.len()).collect::<Vec<_>>(),
        [0]
    );
}

#[test]
fn builtin_definition_names_are_unique() {
    let definition = regex::Regex::new(r"(?m)^\s*def (\w+)").unwrap();
    let mut names = std::collections::HashSet::new();
    for (path, text) in lanefold_rules::all() {
        for name in definition.captures_iter(text).map(|captures| captures[1].to_owned()) {
            assert!(names.insert(name.clone()), "{path} defines `{name}` again");
        }
    }
}
