//! Guessing the command that tests a project.

use std::path::Path;

/// A file, a text that it must have, and the command that it suggests. A project's own entry point comes before its language's.
const SIGNS: [(&str, &str, &str); 14] = [
    ("Makefile", "\ncheck:", "make check"),
    ("Makefile", "\ntest:", "make test"),
    ("justfile", "\ntest:", "just test"),
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("pnpm-lock.yaml", "", "pnpm test"),
    ("yarn.lock", "", "yarn test"),
    ("package.json", "\"test\"", "npm test"),
    ("uv.lock", "pytest", "uv run pytest"),
    ("pyproject.toml", "pytest", "python3 -m pytest"),
    ("pytest.ini", "", "python3 -m pytest"),
    ("gradlew", "", "./gradlew test"),
    ("pom.xml", "", "mvn test"),
    ("mix.exs", "", "mix test"),
];

/// The command, and the file that suggests it.
pub fn propose_check(root: &Path) -> Option<(&'static str, &'static str)> {
    let text = |file: &str| {
        std::fs::read(root.join(file)).ok().map(|bytes| {
            format!(
                "\n{}",
                String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')
            )
        })
    };
    // `npm init` writes a test script that only fails.
    let has_npm_test = text("package.json")
        .is_some_and(|text| text.contains("\"test\"") && !text.contains("no test specified"));
    let fits = |(file, sign, command): &&(&str, &str, &str)| {
        let is_of_node = ["pnpm ", "yarn ", "npm "]
            .iter()
            .any(|tool| command.starts_with(tool));
        text(file).is_some_and(|text| text.contains(sign)) && (has_npm_test || !is_of_node)
    };
    SIGNS
        .iter()
        .find(fits)
        .map(|(file, _, command)| (*command, *file))
}

/// The command that installs exactly the packages of the project's lock file, if `check` does not do so itself.
pub fn propose_set_up(root: &Path, check: &str) -> Option<&'static str> {
    let (lock_file, command) = match check.split(' ').next()? {
        "npm" => ("package-lock.json", "npm ci"),
        "pnpm" => ("pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
        "yarn" => ("yarn.lock", "yarn install --frozen-lockfile"),
        _ => return None,
    };
    root.join(lock_file).exists().then_some(command)
}
