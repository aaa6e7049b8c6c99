//! "Did you mean" hints for unknown names.

/// Suggests the name in `known` that is closest to `given`, or lists `known` if none is close.
pub fn suggest<S: AsRef<str>>(given: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<S> = known.into_iter().collect();
    let given = given.chars().take(100).collect::<String>().to_lowercase();
    let similarity = |name: &S| strsim::jaro_winkler(&given, &name.as_ref().to_lowercase());
    let best = known
        .iter()
        .max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    match best {
        None => "there are none".to_owned(),
        Some(best) if similarity(best) > 0.8 => format!("did you mean `{}`?", best.as_ref()),
        Some(_) => {
            let listed: Vec<_> = known
                .iter()
                .take(30)
                .map(|name| format!("`{}`", name.as_ref()))
                .collect();
            format!("use one of {}", listed.join(", "))
        }
    }
}
