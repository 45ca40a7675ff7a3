//! What is found in a script before it runs: `meta`, bans and warnings.

use wfx_core::{Checked, Command, Ending, Limits, Meta, PhaseMeta};

use crate::host::{RUNTIME, line_and_column, run, script};

async fn check(source: &str) -> Checked {
    RUNTIME.check(&script(source), &Limits::default()).await.unwrap()
}

#[tokio::test]
async fn meta_is_read_without_running_the_script() {
    let source = "export const meta = { name: `n`, 'description': 'a' + 'b', whenToUse: 'w', version: -1,
        phases: [{ title: 'T', detail: 'd', model: 'haiku' }, 'U'] }; for (;;);";
    let text = |text: &str| Some(text.to_owned());
    let phases = vec![
        PhaseMeta { title: "T".into(), detail: text("d"), model: text("haiku") },
        PhaseMeta { title: "U".into(), ..PhaseMeta::default() },
    ];
    let meta = Meta { name: "n".into(), description: text("ab"), when_to_use: text("w"), phases, args: None };
    assert_eq!(check(source).await, Checked { meta, ..Checked::default() });
}

#[tokio::test]
async fn meta_comes_first_and_defaults_to_the_files_name() {
    assert_eq!(run("").await.commands, [Command::Meta(Meta { name: "test".into(), ..Meta::default() })]);
    assert_eq!(run("log(1)\nexport const meta = { name: 'n' }\nreturn meta.name").await.result(), "\"n\"");
}

#[tokio::test]
async fn what_cannot_load_is_refused_at_its_position() {
    for (source, problem, at) in [
        ("export const meta = { name }", "pure literal", (1, 23)),
        ("export const meta = { name: f() }", "pure literal", (1, 29)),
        ("export const meta = { ...other }", "pure literal", (1, 23)),
        ("export const meta = { phases: [`${1}`] }", "pure literal", (1, 32)),
        ("export const meta = { ['name']: 'x' }", "pure literal", (1, 23)),
        ("export const meta = { name: 5 }", "`name` must be a string", (1, 29)),
        ("export const meta = []", "must be an object", (1, 21)),
        ("log(1)\nimport fs from 'fs'", "cannot import 'fs'", (2, 16)),
        ("const f = () => import('fs')", "`import()`", (1, 17)),
        ("log(import.meta)", "`import.meta`", (1, 5)),
        ("export default 1", "export only", (1, 1)),
        ("export const other = 1", "export only", (1, 1)),
        ("log('é')\nconst é = ;", "SyntaxError", (2, 11)),
        ("let a\nlet a", "already been declared", (2, 5)),
        ("log(1)\nwith (args) {}", "SyntaxError", (2, 1)),
        ("log(1)\nlog(/(/)", "SyntaxError", (2, 5)),
        ("const n: number = 1", "SyntaxError", (1, 7)),
        ("}); agent('x'); (function () {", "SyntaxError", (1, 1)),
        ("if (true) {\n\n", "SyntaxError", (1, 12)),
    ] {
        let (checked, run) = (check(source).await, run(source).await);
        assert!(run.error().message.contains(problem), "{source}: {}", run.error());
        assert_eq!(line_and_column(run.error()), at, "{source}");
        assert_eq!((run.commands, run.ending), (Vec::new(), Ending::Invalid(checked.errors)));
    }
}

#[tokio::test]
async fn banned_words_in_comments_and_prompts_are_only_words() {
    let run = run("// import('fs'); export default Math.random()\nreturn agent(`import x; Date.now() \0`)").await;
    assert_eq!(run.result(), r#""re: import x; Date.now() \u0000""#);
    assert!(run.warnings().is_empty());
}

#[tokio::test]
async fn what_would_fail_or_differ_from_node_gets_a_warning() {
    for (code, subject) in [
        ("Date.now()", "Date.now()"),
        ("new Date", "new Date()"),
        ("Date(0)", "Date()"),
        ("[1].map(Math['random'])", "Math.random()"),
        ("new Intl.Collator()", "Intl"),
        ("args.toLocaleDateString()", "toLocaleDateString"),
        ("args.localeCompare('a', 'sv')", "English"),
    ] {
        let source = format!("if (args) {code}");
        let (checked, run) = (check(&source).await, run(&source).await);
        assert!(matches!(&checked.warnings[..], [it] if it.message.contains(subject)), "{:?}", checked.warnings);
        assert_eq!(run.commands[1..], [Command::Warning(checked.warnings[0].clone())]);
    }
    let harmless = "new Date(0); 'a'.localeCompare('b', 'en-US'); 'a'.localeCompare('b', undefined, {})
        function f(Date, Math) { return Date.now() + Math.random() }";
    assert_eq!(check(harmless).await.warnings, []);
}

#[tokio::test]
async fn a_byte_order_mark_crlf_and_a_shebang_change_nothing() {
    let clean = "// first\nexport const meta = { name: 'n' }\nconst f = () => `a\nb`\nawait agent(f() + f)\nnull.x\n";
    let expected = run(clean).await;
    let shebang = clean.replace("// first", "#!/usr/bin/env wfx");
    let all = format!("\u{FEFF}{}", shebang.replace('\n', "\r\n"));
    for saved in [format!("\u{FEFF}{clean}"), clean.replace('\n', "\r\n"), shebang, all] {
        let run = run(&saved).await;
        assert_eq!((&run.commands, &run.ending), (&expected.commands, &expected.ending));
    }
}

#[tokio::test]
async fn two_thousand_plus_operators_run() {
    assert_eq!(run(&format!("const n = 1; return n{}", " + n".repeat(2000))).await.result(), "2001");
    assert_eq!(
        run(&format!("if (args) Date.now(); return (''{}).length", " + 'a'".repeat(2000))).await.result(),
        "2000"
    );
}

#[tokio::test]
async fn a_large_minified_script_runs_and_its_errors_show_a_short_excerpt() {
    let steps: String = (0..4000).map(|n| format!("const é{n}=async t=>t+(await agent(`step {n}`)).length;")).collect();
    let source = format!("export const meta={{name:'m'}};{steps}log(await é3999(1));missing()");
    assert!(source.len() > 200_000);
    let run = run(&source).await;
    assert_eq!(run.logs(), ["14"]);
    let at = run.error().position.as_ref().unwrap();
    assert_eq!(at.column as usize, source.chars().count() - 8);
    assert_eq!(at.excerpt.chars().skip(at.offset as usize).collect::<String>(), "missing()");
    assert!(at.excerpt.len() < 200);
}

#[tokio::test]
async fn source_nested_too_deeply_is_an_error_and_not_a_crash() {
    let source = "[".repeat(500_000);
    assert!(check(&source).await.errors[0].message.contains("nested too deeply"));
    assert!(matches!(run(&source).await.ending, Ending::Invalid(_)));
}
