//! Finding the logins in the text of git's settings. Comments count too, since an old token may still work.

use std::ops::Range;

use gatefold::internal::is_token;

/// A user name of this length is a token, if it has only letters and digits, and some of each.
const SHORTEST_TOKEN: usize = 20;
/// So is any of this length, unless it is an email address.
const LONG_NAME: usize = 32;
/// GitHub's word in a password's place, when the token is the user name.
const NO_PASSWORD: &str = "x-oauth-basic";
/// How the names of settings end whose value is a login, such as `github.token` and `sendemail.smtpPass`.
const LOGIN_SETTINGS: [&str; 4] = ["token", "password", "pass", "secret"];
/// What the names of HTTP headers with a login contain.
const LOGIN_HEADERS: [&str; 7] = ["auth", "token", "key", "secret", "password", "cookie", "api"];
/// Git's switches, and what examples have in a login's place.
const NO_LOGINS: &str = "true false yes no on off 0 1 password pass pwd token secret";
const LONGEST_PLACEHOLDER: usize = "YOUR_ACCESS_TOKEN".len();
const SHORTEST_ASSIGNED: usize = 8;
const QUOTES: [char; 3] = ['"', '\'', '\\'];

pub(crate) fn logins_in(settings: &str) -> Vec<&str> {
    let (mut found, mut section, mut is_continued) = (Vec::new(), String::new(), false);
    for line in settings.lines() {
        let line = line.trim_start_matches(['\u{feff}', ' ', '\t', '#', ';']);
        if line.starts_with('[') {
            section = line.to_ascii_lowercase();
        }
        let (name, value) = setting_in(line);
        // An alias and `core.askPass` name programs.
        let is_program =
            section.starts_with("[alias") || name.starts_with("alias.") || name.ends_with("askpass");
        let is_login = !is_program && LOGIN_SETTINGS.iter().any(|ending| name.ends_with(ending));
        let own = match name.ends_with("extraheader") {
            _ if is_continued => Some(unquoted(line)),
            true => in_header(value),
            false => (is_login && !is_command_or_path(value)).then_some(value),
        };
        is_continued = own.is_some() && line.ends_with('\\');
        found.extend(own);
        // A proxy's address needs no scheme.
        let proxy = Some(value).filter(|value| name.ends_with("proxy") && !value.contains("://"));
        found.extend(line.split("://").skip(1).chain(proxy).flat_map(in_address));
        found.extend(assigned_in(value));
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

/// The name in lower case, and the value.
pub(super) fn setting_in(line: &str) -> (String, &str) {
    let (name, value) = line.split_once('=').unwrap_or_default();
    (
        name.trim_matches([' ', '\t', '\'']).to_ascii_lowercase(),
        unquoted(value),
    )
}

/// A value, without its comment and the quotes around it.
fn unquoted(value: &str) -> &str {
    let comments = [" #", " ;", "\t#", "\t;"]
        .into_iter()
        .flat_map(|start| value.match_indices(start));
    let closing_quote = value.rfind('"').filter(|_| value.trim_start().starts_with('"'));
    let end = comments
        .map(|(at, _)| at)
        .filter(|at| Some(*at) > closing_quote)
        .min();
    value[..end.unwrap_or(value.len())].trim_matches(|c: char| c.is_whitespace() || QUOTES.contains(&c))
}

fn is_command_or_path(value: &str) -> bool {
    (value.starts_with('!') && value.contains(' '))
        || (value.starts_with(['/', '~']) && value[1..].contains('/'))
}

/// Whether it is a shell's variable or command, or a word such as `PASSWORD` in an example.
fn is_placeholder(login: &str) -> bool {
    let is_capitals = |word: &str| word.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    ["${", "$(", "`", "<"]
        .iter()
        .any(|start| login.starts_with(start))
        || login
            .strip_prefix('$')
            .is_some_and(|name| name.len() == 1 || is_capitals(&name.to_uppercase()))
        || (login.len() <= LONGEST_PLACEHOLDER && is_capitals(login))
        || NO_LOGINS.split(' ').any(|word| login.eq_ignore_ascii_case(word))
}

/// `rest` is what follows a URL's scheme.
fn in_address(rest: &str) -> impl Iterator<Item = &str> {
    let authority = rest.split(['/', ' ', '"']).next().unwrap_or_default();
    let login = authority.rsplit_once('@').unwrap_or_default().0;
    let (name, password) = login.split_once(':').unwrap_or((login, ""));
    let is_random = name.len() >= SHORTEST_TOKEN
        && name.chars().all(char::is_alphanumeric)
        && name.contains(char::is_numeric);
    let is_long = name.len() >= LONG_NAME && !name.contains('@') && !name.contains("%40");
    let name = (is_token(name) || is_random || is_long || password == NO_PASSWORD).then_some(name);
    name.into_iter()
        .chain((password != NO_PASSWORD).then_some(password))
}

/// What follows `password=` in a credential helper, `token=` in a URL, or `extraheader=` in an alias.
fn assigned_in(value: &str) -> Vec<&str> {
    let after = |name: &'static str| {
        value
            .split(name)
            .skip(1)
            .map(|rest| rest.trim_start_matches(QUOTES))
    };
    let words = after("password=").chain(after("token="));
    let words = words.filter_map(|rest| rest.split(|c| QUOTES.contains(&c) || " \t;&".contains(c)).next());
    let headers = after("extraheader=").chain(after("extraHeader="));
    let headers = headers.filter_map(|rest| in_header(rest.split(QUOTES).next()?));
    // A shorter one is more likely part of a command, such as `printf`'s `%s`.
    words
        .filter(|word| word.len() >= SHORTEST_ASSIGNED)
        .chain(headers)
        .collect()
}

fn in_header(header: &str) -> Option<&str> {
    let (name, value) = header.split_once(':')?;
    let (name, value) = (name.to_ascii_lowercase(), value.trim());
    // The first word of `Bearer TOKEN` is no secret.
    let scheme = value
        .split_once(' ')
        .filter(|(scheme, _)| scheme.chars().all(char::is_alphabetic));
    let login = scheme.map_or(value, |(_, login)| login.trim_start());
    LOGIN_HEADERS
        .iter()
        .any(|word| name.contains(word))
        .then_some(login)
}
