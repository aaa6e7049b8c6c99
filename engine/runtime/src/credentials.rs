//! Recognising a credential by its name, its shape, or its place in an address.

use std::ops::Range;

const NAME_PARTS: &str = "SECRET PASSWORD PASSWD PASSPHRASE CREDENTIAL API_KEY ACCESS_KEY PRIVATE_KEY _TOKEN_ OP_SESSION BW_SESSION";
const NAME_ENDINGS: &str = "TOKEN KEY _PASS _PWD _PAT _AUTH _JWT _DSN _HEADERS COOKIE AUTHORIZATION";
const CERTAIN_ENDINGS: &str = "SECRET PASSWORD PASSWD PASSPHRASE TOKEN _PASS _PWD _PAT API_KEY APIKEY ACCESS_KEY SECRET_KEY PRIVATE_KEY";
const TOKEN_PREFIXES: &str = "sk- sk_live_ ghp_ gho_ ghs_ github_pat_ glpat- xox hf_ npm_ pypi- AKIA AIza -----BEGIN \
    whsec_ https://hooks.slack.com/ https://discord.com/api/webhooks/";
/// Longer than a locale such as `sk-SK`.
const SHORTEST_TOKEN: usize = 12;

/// Whether a variable or a parameter of this name usually holds a credential.
pub fn is_credential_name(name: &str) -> bool {
    let capitals = name.to_ascii_uppercase();
    NAME_PARTS.split(' ').any(|part| capitals.contains(part))
        || NAME_ENDINGS.split(' ').any(|ending| capitals.ends_with(ending))
}

/// Whether the name certainly denotes a credential, unlike `SORT_KEY` or `AWS_SECRET_REGION`.
pub fn is_certain_name(name: &str) -> bool {
    let capitals = name.to_ascii_uppercase();
    CERTAIN_ENDINGS
        .split(' ')
        .any(|ending| capitals.ends_with(ending))
}

/// Whether the value begins as the tokens of well-known services do.
pub fn is_token(value: &str) -> bool {
    let mut prefixes = TOKEN_PREFIXES.split(' ').chain(["Bearer "]);
    value.len() >= SHORTEST_TOKEN && prefixes.any(|prefix| value.starts_with(prefix))
}

/// Where a password is in a URL or a connection string.
pub struct Password {
    /// The password itself.
    pub value: Range<usize>,
    /// The password with the parameter name or punctuation that identifies it.
    pub in_context: Range<usize>,
    /// The range to remove so that the rest is still a valid address.
    pub removable: Range<usize>,
}

/// The passwords in `address`, from first to last.
pub fn passwords_in(address: &str) -> Vec<Password> {
    let mut found = Vec::from_iter(login_of(address).or_else(|| login_of_dsn(address)));
    let lower = address.to_ascii_lowercase();
    let is_connection_string = lower.contains(';')
        && ["password", "pwd", "key="]
            .iter()
            .any(|name| lower.contains(name));
    if !address.contains("://") && !lower.contains("password=") && !is_connection_string {
        return found;
    }
    let mut start = found.first().map_or(0, |login| login.in_context.end);
    // Only a semicolon ends a parameter that has spaces around its `=`.
    let is_spaced = is_connection_string && lower.contains(" = ");
    let delimiters: &[char] = if is_spaced { &[';'] } else { &['?', '&', ';', ' '] };
    for parameter in address[start..].split_inclusive(delimiters) {
        let bare = parameter.trim_end_matches(delimiters).trim_end();
        if let Some((name, value)) = bare
            .split_once('=')
            .map(|(name, value)| (name.trim(), value.trim_start()))
            && !name.contains(['*', '('])
            && (is_credential_name(name) || name.eq_ignore_ascii_case("pwd"))
        {
            let end = start + bare.len();
            let value = end - value.len()..end;
            let removable = start..start + parameter.len();
            found.push(Password {
                value,
                in_context: start..end,
                removable,
            });
        }
        start += parameter.len();
    }
    found
}

/// The password in a URL's user info. In an HTTP URL, a user name without a password may be a token, and the
/// path may contain an `@`.
fn login_of(url: &str) -> Option<Password> {
    let (scheme, rest) = url.split_once("://")?;
    let start = url.len() - rest.len();
    let is_http = scheme.ends_with("http") || scheme.ends_with("https");
    let end = rest
        .find(|c| c == ' ' || c == '?' || (c == '/' && is_http))
        .unwrap_or(rest.len());
    let at = start + rest[..end].rfind('@')?;
    let value = match url[start..at].find(':') {
        Some(colon) => start + colon + 1..at,
        None => is_http.then_some(start..at)?,
    };
    let removable = if is_http {
        start..at + 1
    } else {
        value.start - 1..at
    };
    Some(Password {
        in_context: value.start - 1..at + 1,
        value,
        removable,
    })
}

/// The password in an address without `://`, such as `user:password@tcp(host)/name`, `user:password@host:3306/name` or
/// `jdbc:oracle:thin:user/password@host`.
fn login_of_dsn(dsn: &str) -> Option<Password> {
    let (login, host) = dsn.rsplit_once('@')?;
    let port = host
        .split('/')
        .next()?
        .split_once(':')
        .map(|(_, port)| port.parse::<u16>());
    let is_host = ["tcp(", "tcp4(", "tcp6(", "unix(", "(", "/"]
        .iter()
        .any(|start| host.starts_with(start));
    let user = if dsn.starts_with("jdbc:oracle:") {
        login.find('/')?
    } else if is_host || matches!(port, Some(Ok(_))) {
        login.find(':').filter(|colon| !login[..*colon].contains('/'))?
    } else {
        return None;
    };
    (!login.contains("://") && !login.contains(char::is_whitespace)).then(|| Password {
        value: user + 1..login.len(),
        in_context: user..login.len() + 1,
        removable: user..login.len(),
    })
}
