//! Finding the logins in the text of git's settings. Comments count too, since an old token may still work.

use std::ops::Range;

use gatefold::internal::is_token;

/// A user name of this length is a token, unless it is an email address.
const LONG_NAME: usize = 32;
/// GitHub's word in a password's place, when the token is the user name.
const NO_PASSWORD: &str = "x-oauth-basic";
/// How the names of settings end whose value is a login, such as `github.token` and `sendemail.smtpPass`.
const LOGIN_SETTINGS: [&str; 4] = ["token", "password", "pass", "secret"];
/// What the names of HTTP headers with a login contain.
const LOGIN_HEADERS: [&str; 6] = ["auth", "token", "key", "secret", "password", "cookie"];
/// A shorter value is more likely a switch, such as `true`.
const SHORTEST_VALUE: usize = 8;
const LONGEST_PLACEHOLDER: usize = "YOUR_ACCESS_TOKEN".len();
const QUOTES: [char; 3] = ['"', '\'', '\\'];

pub(crate) fn logins_in(settings: &str) -> Vec<&str> {
    let (mut found, mut section) = (Vec::new(), String::new());
    for line in settings.lines() {
        let line = line.trim_start_matches(['\u{feff}', ' ', '\t', '#', ';']);
        if line.starts_with('[') {
            section = line.to_ascii_lowercase();
        }
        let (name, value) = line.split_once('=').unwrap_or_default();
        let (name, value) = (
            name.trim_matches([' ', '\t', '\'']).to_ascii_lowercase(),
            unquoted(value),
        );
        let is_alias = section.starts_with("[alias") || name.starts_with("alias.");
        if !is_alias && LOGIN_SETTINGS.iter().any(|ending| name.ends_with(ending)) {
            found.extend(Some(value).filter(|value| may_be_login(value)));
        }
        // A proxy's address needs no scheme.
        let proxy = Some(value).filter(|value| name.ends_with("proxy") && !value.contains("://"));
        found.extend(line.split("://").skip(1).chain(proxy).flat_map(in_address));
        // What a credential helper prints.
        let printed = line
            .split("password=")
            .skip(1)
            .map(|rest| rest.trim_start_matches(QUOTES));
        let printed =
            printed.filter_map(|rest| rest.split(|c| QUOTES.contains(&c) || " \t;".contains(c)).next());
        found.extend(printed.filter(|value| may_be_login(value)));
        if line.to_ascii_lowercase().contains("extraheader") {
            found.extend(in_headers(line));
        }
    }
    found.retain(|login| !login.is_empty() && !is_placeholder(login));
    found
}

/// `settings` with a placeholder for each login.
pub(crate) fn without_logins(settings: &str) -> String {
    let mut ranges = Vec::from_iter(
        logins_in(settings)
            .into_iter()
            .map(|login| range_of(login, settings)),
    );
    ranges.sort_by_key(|range| range.start);
    let (mut cleaned, mut done) = (String::new(), 0);
    for range in ranges {
        if let Some(between) = settings.get(done..range.start) {
            cleaned.extend([between, "HIDDEN"]);
        }
        done = done.max(range.end);
    }
    cleaned + &settings[done..]
}

/// The number of the first line with a login, counted from 1.
pub(crate) fn line_of_login(settings: &str) -> Option<usize> {
    let start = range_of(logins_in(settings).first()?, settings).start;
    Some(settings[..start].matches('\n').count() + 1)
}

/// `part` is a slice of `whole`.
fn range_of(part: &str, whole: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// A setting's value, without its quotes and its comment.
fn unquoted(value: &str) -> &str {
    let value = value.trim();
    let inside = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => value[1..].split(quote).next(),
        _ => value.split(['#', ';']).next(),
    };
    inside.unwrap_or_default().trim_end_matches([' ', '\t', '\\'])
}

fn may_be_login(value: &str) -> bool {
    // These begin a command or a path.
    value.len() >= SHORTEST_VALUE && !value.starts_with(['!', '/', '~'])
}

/// Whether it is a shell's variable or command, or a word such as `PASSWORD` in an example.
fn is_placeholder(login: &str) -> bool {
    login.starts_with(['$', '`', '<'])
        || (login.len() <= LONGEST_PLACEHOLDER && login.chars().all(|c| c.is_ascii_uppercase() || c == '_'))
}

/// `rest` is what follows a URL's scheme.
fn in_address(rest: &str) -> impl Iterator<Item = &str> {
    let authority = rest.split(['/', ' ', '"']).next().unwrap_or_default();
    let login = authority.rsplit_once('@').unwrap_or_default().0;
    let (name, password) = login.split_once(':').unwrap_or((login, ""));
    let is_email = name.contains('@') || name.contains("%40");
    let is_name_secret = is_token(name) || password == NO_PASSWORD || (name.len() >= LONG_NAME && !is_email);
    let name = is_name_secret.then_some(name);
    name.into_iter()
        .chain((password != NO_PASSWORD).then_some(password))
}

fn in_headers(line: &str) -> impl Iterator<Item = &str> {
    let mut pieces = line.split(':').peekable();
    std::iter::from_fn(move || Some((pieces.next()?, *pieces.peek()?))).filter_map(|(before, after)| {
        let name = before
            .rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '-')
            .next()?
            .to_ascii_lowercase();
        let value = after.split(QUOTES).next()?.split(" #").next()?.trim();
        // The first word of `Bearer TOKEN` is no secret.
        let scheme = value
            .split_once(' ')
            .filter(|(scheme, _)| scheme.chars().all(char::is_alphabetic));
        let login = scheme.map_or(value, |(_, login)| login.trim_start());
        LOGIN_HEADERS
            .iter()
            .any(|word| name.contains(word))
            .then_some(login)
    })
}
