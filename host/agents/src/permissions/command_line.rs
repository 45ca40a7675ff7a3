//! Splits a shell command line into the commands that it runs: those of every list, pipe and substitution.

use tree_sitter::{Node, Parser};

/// Stands in a word for text that only the running shell knows, such as a variable's value.
pub const UNKNOWN: char = '\0';

/// Syntax that only arranges other commands and words.
const PLAIN_SYNTAX: &str = "program list pipeline subshell compound_statement negated_command redirected_statement \
    if_statement elif_clause else_clause while_statement do_group command_name number string string_content \
    raw_string simple_expansion variable_name special_variable_name process_substitution \
    file_descriptor herestring_redirect heredoc_start heredoc_body heredoc_content heredoc_end comment";

#[derive(Debug, Default)]
pub struct CommandLine {
    /// The words of each command, without their quotes. Variables that are set for a command are its first words.
    pub commands: Vec<Vec<String>>,
    /// Whether it sends output to a file, other than a temporary one.
    pub writes_files: bool,
    /// A part of the line that could run something which `commands` does not show, if there is one.
    pub unclear: Option<String>,
}

impl CommandLine {
    pub fn parse(text: &str) -> Self {
        let mut line = Self::default();
        // The grammar splits words at these, and bash does not.
        let joins_words = text.match_indices("\\\n").any(|(at, _)| !text[..at].ends_with([' ', '\t']));
        let opens_word = |(at, _): (usize, &str)| !text[..at].ends_with(char::is_alphanumeric);
        let escapes_space = text.match_indices("\\ ").chain(text.match_indices("\\\t")).any(opens_word);
        if joins_words
            || escapes_space
            || text.contains(|c: char| (c.is_control() || c.is_whitespace()) && !" \t\n".contains(c))
        {
            line.unclear = Some("a control character, an unusual space or a line break in a word".into());
        }
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar suits the parser");
        let tree = parser.parse(text, None).expect("nothing cancels the parser");
        let mut pending = vec![tree.root_node()];
        while let Some(node) = pending.pop() {
            if !line.take(node, text) || node.is_missing() {
                line.unclear.get_or_insert_with(|| format!("`{:.60}`", &text[node.byte_range()]));
            }
            pending.extend(children(node).into_iter().rev());
        }
        if tree.root_node().has_error() {
            line.unclear.get_or_insert_with(|| "a syntax error".into());
        }
        line
    }

    /// Records what one node does, apart from its children. Returns false if it could also do something that is not
    /// recorded.
    fn take(&mut self, node: Node, text: &str) -> bool {
        let source = |node: Node| &text[node.byte_range()];
        let field = |name| node.child_by_field_name(name).map_or("", source);
        // A name in capitals, such as PATH, could change what a later command does.
        let is_private = |name: &str| name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
        match node.kind() {
            // The grammar joins words across an empty substitution.
            "concatenation" => !source(node).contains("``"),
            "command" => self.take_command(node, text),
            "variable_assignment" => {
                node.parent().is_some_and(|it| it.kind() == "command") || is_private(field("name"))
            }
            "word" => !source(node).replace("\\ ", "").contains([' ', '\t', '\n', '`', '(']),
            "for_statement" => is_private(field("variable")),
            "expansion" => source(node)[2..].trim_end_matches('}').chars().all(|c| c.is_alphanumeric() || c == '_'),
            "command_substitution" => !(source(node).starts_with('`') && source(node).contains('\\')),
            "heredoc_redirect" => {
                let start = children(node).into_iter().find(|part| part.kind() == "heredoc_start");
                let is_quoted = start.is_some_and(|start| source(start).starts_with(['\'', '"']));
                field("argument").is_empty() && (is_quoted || !source(node).contains(['`', '$']))
            }
            "file_redirect" => self.take_redirect(node, text),
            kind => PLAIN_SYNTAX.split_whitespace().any(|plain| plain == kind),
        }
    }

    /// The grammar and bash disagree on where some words with a backslash begin and end.
    fn take_command(&mut self, node: Node, text: &str) -> bool {
        let mut words = Vec::<String>::new();
        let mut end = node.start_byte();
        let mut is_clear = true;
        for part in children(node) {
            let gap = text[end..part.start_byte()].replace("\\\n", "");
            is_clear &= gap.trim_matches([' ', '\t']).is_empty();
            match words.last_mut() {
                _ if part.kind().ends_with("redirect") => {}
                Some(last) if gap.is_empty() => *last += &word(part, text),
                _ => words.push(word(part, text)),
            }
            end = part.end_byte();
        }
        is_clear &= !words.first().is_some_and(|first| ["!", "{", "}"].contains(&first.as_str()));
        self.commands.push(words);
        is_clear
    }

    fn take_redirect(&mut self, node: Node, text: &str) -> bool {
        let targets: Vec<_> = node.children_by_field_name("destination", &mut node.walk()).collect();
        // The grammar takes arguments that follow a redirection for more of its targets.
        let [target] = targets[..] else { return targets.is_empty() };
        let operator = &text[node.start_byte()..target.start_byte()];
        let path = word(target, text);
        let is_stream = path == "/dev/null" || (operator.trim_end().ends_with('&') && target.kind() == "number");
        let is_temporary = path.starts_with("/tmp/") && !path.contains("..") && !path.contains(UNKNOWN);
        self.writes_files |= operator.contains('>') && !is_stream && !is_temporary;
        // Bash opens a connection for these names.
        !path.starts_with("/dev/tcp/") && !path.starts_with("/dev/udp/")
    }
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

/// The text that the shell makes of a word.
fn word(node: Node, text: &str) -> String {
    let source = &text[node.byte_range()];
    let has_several_values = source.contains(',') || source.contains("..");
    match node.kind() {
        "command_name" | "concatenation" => {
            let parts = children(node).into_iter().map(|part| match word(part, text) {
                brace if brace == "{" && has_several_values => UNKNOWN.to_string(),
                part => part,
            });
            parts.collect()
        }
        "word" | "number" => unquoted(source).replace(['*', '?', '['], &UNKNOWN.to_string()),
        "raw_string" => unquoted(source),
        "string" => match children(node).into_iter().find(|part| part.kind() != "string_content") {
            None => unquoted(source),
            Some(first) => {
                format!("{}{UNKNOWN}", unquoted(&format!("{}\"", &text[node.start_byte()..first.start_byte()])))
            }
        },
        "variable_assignment" => {
            let value = node.child_by_field_name("value").map(|value| word(value, text)).unwrap_or_default();
            format!("{}={value}", source.split('=').next().unwrap_or_default())
        }
        _ => UNKNOWN.to_string(),
    }
}

fn unquoted(source: &str) -> String {
    // A part of a word can begin with `#`, which would be taken for a comment.
    match shlex::split(&format!("''{source}")).as_deref() {
        Some([word]) => word.clone(),
        _ => UNKNOWN.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn commands(text: &str) -> Vec<String> {
        let line = CommandLine::parse(text);
        assert_eq!(line.unclear, None, "{text}");
        line.commands.iter().map(|words| words.join(" ").replace(UNKNOWN, "?")).collect()
    }

    #[test]
    fn every_command_of_a_list_a_pipe_and_a_substitution_is_found() {
        assert_eq!(commands("a 1 && b | c; (d) &\ne"), ["a 1", "b", "c", "d", "e"]);
        assert_eq!(commands("a \"x $(b `c`)\" <(d)"), ["a x ? ?", "b ?", "c", "d"]);
        assert_eq!(commands("for f in $(a); do b \"$f\"; done"), ["a", "b ?"]);
        assert_eq!(commands("a -m \"$(cat <<'EOF'\n`x` $(y)\nEOF\n)\""), ["a -m ?", "cat"]);
    }

    #[test]
    fn words_lose_their_quotes_and_mark_what_the_shell_would_expand() {
        assert_eq!(commands(r#"g'i't "pu"\sh 'a; b' X=1"#), ["git push a; b X=1"]);
        assert_eq!(commands("PAGER=x git pus? {a,b} HEAD@{1}"), ["PAGER=x git pus? ?a,b} HEAD@{1}"]);
    }

    #[test]
    fn syntax_that_could_hide_a_command_is_unclear() {
        for text in [
            "a $((x))",
            "a ${x@P}",
            "PATH=.; a",
            "a() { b; }; a",
            "[[ $x -eq 1 ]]",
            "a pu\\\nsh",
            "a 2>/dev/null push",
            "cat <<EOF\n`b`\nEOF",
            "a `b \\`c\\``",
            "a 'open",
            "export X=1",
            "cat </dev/tcp/example.com/80",
        ] {
            assert!(CommandLine::parse(text).unclear.is_some(), "{text}");
        }
    }

    /// Bash runs random lines in which no program exists, and so says which ones it would have started.
    #[test]
    #[cfg(target_os = "linux")]
    fn bash_starts_no_command_that_a_clear_line_does_not_show() {
        let pieces = [
            "a", "b", "c", "a", "b", " ", " ", " ", "; ", " && ", " | ", "\n", "$(", ")", "(", "`", "'", "\"", "\\",
            "\\\n", "#", "$x", "${x}", "{ ", "; }", "<<E\n", "\nE\n", "<<<", " 2>&1", "x=", "! ", "<(", "$'", "=",
        ];
        // Some lines send their output to a file, as `2>&1a` does.
        let scratch = crate::process::Scratch::anonymous();
        let folder = scratch.ensure().unwrap();
        let mut rng = fastrand::Rng::with_seed(13);
        let mut checked = 0;
        while checked < 500 {
            let text: String = (0..rng.usize(3..12)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            let line = CommandLine::parse(&text);
            if line.unclear.is_some() {
                continue;
            }
            checked += 1;
            let handler = r#"command_not_found_handle() { printf '%s\0' "$1" >&3; }; exec 3>&1 >&2; eval "$0"; wait"#;
            let mut bash = std::process::Command::new("/bin/bash");
            bash.args(["-c", handler, &text]).env_clear().env("PATH", "/nowhere").current_dir(folder);
            let started = bash.output().unwrap().stdout;
            for program in String::from_utf8(started).unwrap().split_terminator('\0') {
                let mut words = line.commands.iter().flatten();
                let is_shown = line.commands.iter().any(|words| {
                    let name = words.iter().find(|word| !word.contains('='));
                    name.is_some_and(|name| name == program || name.contains(UNKNOWN))
                });
                let is_odd_word = program.contains('=') && words.any(|word| word == program || word.contains(UNKNOWN));
                assert!(is_shown || is_odd_word, "{text:?} starts {program:?}, and shows {:?}", line.commands);
            }
        }
    }

    #[test]
    fn only_output_to_a_lasting_file_counts_as_writing() {
        for (text, writes) in
            [("a >x", true), ("a &>>$y", true), ("a 2>&1 <x", false), ("a >/tmp/x 2>/dev/null", false)]
        {
            assert_eq!(CommandLine::parse(text).writes_files, writes, "{text}");
        }
    }
}
