//! Judges shell commands: which grants one takes, and whether a rule forbids it.
//!
//! These lists decide what is tried. What a command can then do is bounded by its confinement.

use wfx_core::{Grant, Grants};

use super::command_line::{CommandLine, UNKNOWN};
use super::rule::Rule;

/// Programs that print what they are given or pointed at.
const FILTERS: &str = "basename cat cd column comm cut dirname echo egrep fgrep grep head ls nl pwd rev sort tac tail tr \
                       true uniq wc";
const GIT_READS: &str = "annotate blame cat-file check-attr check-ignore cherry count-objects describe diff diff-files \
    diff-index diff-tree for-each-ref grep log ls-files ls-tree merge-base name-rev range-diff rev-list rev-parse \
    shortlog show show-branch show-ref status version whatchanged --version";
const GIT_WRITES: &str = "add am apply branch checkout cherry-pick clean commit merge mv notes rebase reset restore \
                          revert rm stash switch tag";
/// Options with which git runs another program. Git also takes any unambiguous start of one.
const GIT_RUNS: [&str; 5] = ["--exec", "--upload-pack", "--receive-pack", "--open-files-in-pager", "--strategy"];
/// Programs that run their arguments or their input.
const WRAPPERS: &str = "bash builtin bunx command dash doas env eval exec find nice nohup npx parallel setsid sh stdbuf \
                        sudo time timeout watch xargs zsh";

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// The grants that a command line takes where `shell` is not given. None are needed for one that only reads.
pub fn grants_for_line(line: &CommandLine) -> Grants {
    let mut grants: Grants = line.commands.iter().flat_map(|words| grants_for(words)).collect();
    if line.unclear.is_some() || line.writes_files {
        grants.insert(Grant::Shell);
    }
    grants
}

pub fn grants_for(words: &[String]) -> Vec<Grant> {
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    match words[..] {
        ["git", ref arguments @ ..] => grants_for_git(arguments),
        ["gh", "alias" | "extension" | "extensions" | "ext" | "codespace" | "cs", ..] => vec![Grant::Shell],
        ["gh", ..] => vec![Grant::Net, Grant::Github],
        ["sort", ..] if words.iter().any(|word| word.starts_with("--co")) => vec![Grant::Shell],
        ["sed", "-n", range, ref files @ ..] if is_line_range(range) && !files.iter().any(|it| it.starts_with('-')) => {
            Vec::new()
        }
        [program, ..] if is_in(FILTERS, program) => Vec::new(),
        _ => vec![Grant::Shell],
    }
}

fn is_line_range(script: &str) -> bool {
    script.strip_suffix('p').is_some_and(|range| range.chars().all(|c| c.is_ascii_digit() || c == ',' || c == '$'))
}

fn grants_for_git(arguments: &[&str]) -> Vec<Grant> {
    let (command, rest) = match arguments {
        ["-C", _, rest @ ..] | ["--no-pager" | "-P" | "--no-optional-locks", rest @ ..] => return grants_for_git(rest),
        ["-c", setting, rest @ ..] if ["color.", "core.quotepath="].iter().any(|it| setting.starts_with(it)) => {
            return grants_for_git(rest);
        }
        [command, rest @ ..] => (*command, rest),
        [] => return Vec::new(),
    };
    let runs_program = |word: &&str| {
        let option = word.split('=').next().unwrap_or_default();
        let is_short = |letter| !option.starts_with("--") && option.starts_with('-') && option.contains(letter);
        (option.len() > 3 && GIT_RUNS.iter().any(|runs| runs.starts_with(option)))
            || (command == "grep" && is_short('O'))
            || (command == "rebase" && (is_short('x') || word.contains(UNKNOWN)))
    };
    match command {
        _ if rest.iter().any(runs_program) => vec![Grant::Shell],
        _ if is_in(GIT_READS, command) || only_lists(command, rest) => Vec::new(),
        _ if is_in(GIT_WRITES, command) => vec![Grant::Git],
        "fetch" | "push" | "ls-remote" => vec![Grant::Net, Grant::Github],
        "pull" => vec![Grant::Net, Grant::Git, Grant::Github],
        _ => vec![Grant::Shell],
    }
}

/// Whether this use of a git command that can also write only shows something.
fn only_lists(command: &str, arguments: &[&str]) -> bool {
    let has = |options: &str| arguments.iter().any(|word| is_in(options, word.split('=').next().unwrap_or_default()));
    let operands = arguments.iter().filter(|word| !word.starts_with('-')).count();
    match command {
        "branch" | "tag" => operands == 0 || has("-l --list --contains --no-contains --merged --no-merged --points-at"),
        "stash" | "notes" | "worktree" => matches!(arguments, ["list" | "show", ..]),
        "reflog" => !has("expire delete drop write"),
        "remote" => matches!(arguments, [] | ["-v" | "--verbose"] | ["get-url", ..]),
        "submodule" => matches!(arguments, [] | ["status", ..]),
        "symbolic-ref" => operands == 1,
        "config" => operands <= 1 || has("--get --get-all --get-regexp get"),
        _ => false,
    }
}

/// Whether a rule forbids a command of the line. It errs towards forbidding, but cannot see what a script runs.
pub fn forbids(rule: &Rule, line: &CommandLine, text: &str) -> bool {
    if line.commands.iter().any(|words| may_match(rule, words)) {
        return true;
    }
    let wraps = |words: &Vec<String>| without_variables(words).first().is_some_and(|it| is_in(WRAPPERS, file_name(it)));
    if line.unclear.is_none() && !line.commands.iter().any(wraps) {
        return false;
    }
    // Any word of such a line could begin a command.
    let text = text.replace("\\\n", "").replace(['\'', '"', '\\'], "");
    text.split(|c| ";|&()`\n".contains(c)).any(|part| {
        let words: Vec<_> = part.split_whitespace().filter(|it| !it.contains(['<', '>'])).map(String::from).collect();
        (0..words.len()).any(|start| may_match(rule, &words[start..words.len().min(start + 64)]))
    })
}

fn may_match(rule: &Rule, words: &[String]) -> bool {
    let Some((program, arguments)) = without_variables(words).split_first() else { return false };
    let mut arguments = arguments;
    let mut spellings = vec![words.join(" "), spelled(file_name(program), arguments)];
    // `git -C . push` is `git push`.
    while let [option, rest @ ..] = arguments
        && option.starts_with('-')
    {
        spellings.push(spelled(file_name(program), rest));
        arguments = if rest.first().is_some_and(|value| !value.starts_with('-')) { &rest[1..] } else { rest };
        spellings.push(spelled(file_name(program), arguments));
    }
    spellings.iter().any(|command| {
        let could_become = |known: &str| rule.patterns().iter().any(|pattern| pattern.starts_with(known));
        rule.covers(command) || command.split_once(UNKNOWN).is_some_and(|(known, _)| could_become(known))
    })
}

fn spelled(program: &str, arguments: &[String]) -> String {
    [program].into_iter().chain(arguments.iter().map(String::as_str)).collect::<Vec<_>>().join(" ")
}

fn without_variables(words: &[String]) -> &[String] {
    &words[words.iter().take_while(|word| word.contains('=')).count()..]
}

fn file_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

#[cfg(test)]
mod tests {
    use wfx_core::grant_list;

    use super::*;
    use crate::permissions::BasePaths;

    #[test]
    fn a_command_takes_the_narrowest_grants_that_cover_it() {
        for (text, grants) in [
            ("git diff main...HEAD -- src | head -n 50", ""),
            ("cd src && git --no-pager -C .. log --oneline 2>&1 | sed -n 1,5p", ""),
            ("base=$(git merge-base main HEAD); git diff $base", ""),
            ("git branch -a; git stash list; git config user.name", ""),
            ("git checkout -b x && git commit -am 'a; rm b'", "git"),
            ("git push origin x && gh pr create --fill", "net,github"),
            ("git diff > changes.patch", "shell"),
            ("git diff $(npm test)", "shell"),
            ("git -c core.pager=x log", "shell"),
            ("GIT_EXTERNAL_DIFF=x git diff", "shell"),
            ("git rebase -ix x main", "shell"),
            ("git push --receive=x", "shell"),
            ("git config core.pager x", "shell"),
            ("./git diff", "shell"),
        ] {
            assert_eq!(grant_list(&grants_for_line(&CommandLine::parse(text))), grants, "{text}");
        }
    }

    #[test]
    fn a_rule_forbids_a_command_however_it_is_spelled() {
        let rule = Rule::parse("Bash(git push:*)", BasePaths { folders: &[], home: None }).unwrap();
        let is_forbidden = |text| forbids(&rule, &CommandLine::parse(text), text);
        for text in [
            "true && git push",
            "echo $(git 'pu'sh -f)",
            "X=1 /usr/bin/git -C . --no-pager push",
            "timeout 5 git push",
            "sh -c 'git push'",
            "echo git push | bash",
            "git $verb",
            "git 2>/dev/null push",
            "f() { git push; }; f",
        ] {
            assert!(is_forbidden(text), "{text}");
        }
        for text in ["git commit -m 'git push later'", "git log $range", "[[ -f a ]] && git pull", "git pushy"] {
            assert!(!is_forbidden(text), "{text}");
        }
    }
}
