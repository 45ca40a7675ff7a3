//! Recognises the files that hold secrets, which agents get only with the `secrets` grant.

use std::ffi::OsStr;
use std::path::Path;

use super::disk;

/// Files that are withheld whatever is in them. So is `.env.*`, unless it is a template.
pub const NAMES: [&str; 10] =
    [".env", ".npmrc", ".pypirc", ".netrc", "_netrc", ".git-credentials", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
pub const TEMPLATE_WORDS: [&str; 7] = ["example", "examples", "sample", "template", "tmpl", "tpl", "dist"];
const KEY_STORES: [&str; 5] = ["p12", "pfx", "ppk", "jks", "keystore"];
const MAX_KEY_FILE: u64 = 64 << 10;
pub const MAX_GIT_CONFIG: u64 = 1 << 20;

pub const EXPLANATION: &str = "it is withheld because it holds secrets; the `secrets` grant would show it";

/// `path` is absolute, with no link in it.
pub fn holds_secrets(path: &Path) -> bool {
    let Some(name) = path.file_name() else { return false };
    if has_secret_name(name) {
        // A Python environment is often a folder named `.env`.
        return !path.is_dir();
    }
    if is_git_config(path) {
        return config_without_logins(path).is_some();
    }
    may_be_key(name) && disk::read(path, MAX_KEY_FILE).is_ok_and(|bytes| has_private_key(&bytes))
}

pub fn has_secret_name(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    match name.strip_prefix(".env.") {
        Some(rest) => !rest.split(['.', '-', '_']).any(|word| TEMPLATE_WORDS.contains(&word)),
        None => NAMES.contains(&name.as_str()) || name.rsplit_once('.').is_some_and(|it| KEY_STORES.contains(&it.1)),
    }
}

/// Source code that mentions a key is not worth opening, and must not be withheld.
pub fn may_be_key(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    match name.trim_start_matches('.').rsplit_once('.') {
        None | Some((_, "pem" | "key" | "p8" | "asc" | "priv")) => true,
        Some((stem, "json" | "txt")) => ["key", "account", "credential"].iter().any(|word| stem.contains(word)),
        Some(_) => false,
    }
}

/// Whether the text has the opening line of a private key, followed by a body.
fn has_private_key(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).split("-----BEGIN ").skip(1).any(|block| {
        let Some((kind, body)) = block.split_once("-----") else { return false };
        let body = body.trim_start_matches(['\r', '\n']).trim_start_matches("\\n");
        kind.contains("PRIVATE KEY") && body.starts_with(|c: char| c.is_ascii_alphanumeric())
    })
}

fn is_git_config(path: &Path) -> bool {
    (path.ends_with("config") || path.ends_with("config.worktree")) && path.iter().any(|part| part == ".git")
}

/// The text of a git configuration file with its logins taken out, if it has any.
pub fn config_without_logins(path: &Path) -> Option<String> {
    let text = String::from_utf8_lossy(&disk::read(path, MAX_GIT_CONFIG).ok()?).into_owned();
    let clean = without_logins(&text);
    (clean != text).then_some(clean)
}

fn without_logins(config: &str) -> String {
    let is_login = |line: &&str| {
        let key = line.split_once('=').map_or("", |(key, _)| key).trim().to_lowercase();
        ["extraheader", "pass", "password", "token", "secret"].iter().any(|ending| key.ends_with(ending))
            || (key == "helper" && line.contains("password"))
    };
    config.split_inclusive('\n').filter(|line| !is_login(line)).map(without_url_login).collect()
}

/// Over HTTP even a lone user name is often a token. Over SSH it is not.
fn without_url_login(line: &str) -> String {
    let Some((before, rest)) = line.split_once("://") else { return line.to_owned() };
    let authority = &rest[..rest.find('/').unwrap_or(rest.len())];
    match authority.rsplit_once('@') {
        Some((login, _)) if login.contains(':') || !before.ends_with("ssh") => {
            format!("{before}://{}", &rest[login.len() + 1..])
        }
        _ => line.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn examples_and_templates_are_not_secret() {
        for name in [".env", ".ENV", ".env.local", ".env.production.local", ".npmrc", "id_ed25519", "store.p12"] {
            assert!(has_secret_name(name.as_ref()), "{name}");
        }
        for name in [".env.example", ".env.local.sample", ".env.template", "id_rsa.pub", "env.js", ".environment"] {
            assert!(!has_secret_name(name.as_ref()), "{name}");
        }
    }

    #[test]
    fn logins_are_taken_out_of_a_git_configuration() {
        let config = "[remote \"a\"]\n\turl = https://x:tok@example.com/a@b\n\turl = ssh://git@example.com/a\n\
                      [url \"https://tok@example.com/\"]\n[http]\n\textraHeader = AUTHORIZATION: basic tok\n";
        let clean = "[remote \"a\"]\n\turl = https://example.com/a@b\n\turl = ssh://git@example.com/a\n\
                     [url \"https://example.com/\"]\n[http]\n";
        assert_eq!(without_logins(config), clean);
    }
}
