//! TypeScript runs with its types erased, and with every position where it was.

use wfx_core::{Input, Script};

use crate::host::{Run, drive, input, line_and_column};

async fn run(source: &str) -> Run {
    drive(&Input { script: Script::new("test.ts", source), ..input("") }, &[]).await
}

#[tokio::test]
async fn each_form_of_type_is_erased() {
    for (source, result) in [
        ("const n: number = 1; let m!: Array<{ é: 'ü' }>; return n", "1"),
        ("interface A { a: 1 }\ntype B<T> = A | T\ndeclare const c: B<1>\nreturn typeof c", "\"undefined\""),
        (
            "function f<T>(this: void, a: T, b /* ? */ ?: T, ...c: T[]): T { return a }\nreturn [f<1>(1), f.length]",
            "[1,2]",
        ),
        ("function f(a: 1): 1\nfunction f(a: any) { return a }\nreturn f(2)", "2"),
        ("const a = { b: [1] } as const satisfies object; (a as any).c = 2; return a!.b![0]! + (a as any)?.c!", "3"),
        ("const f = async <T,>(a: T): Promise<T> => a; const g = f<1>; return g(1)", "1"),
        ("const is = (a: unknown): a is 1 => a === 1; try { throw 1 } catch (e: unknown) { return is(e) }", "true"),
        ("const tag = <T>(parts: T) => 1; return [tag<any>`a`, new Map<1, 2>().size]", "[1,0]"),
        ("for (const n: number of [1]) return ((n as 1) + 1 as 2)", "2"),
        ("import type { A } from 'elsewhere'\nexport type B = A\nexport interface C {}\nreturn 1", "1"),
        (
            "namespace A.B { export type C = 1 }\ndeclare enum D {}\ndeclare global {}\ndeclare module 'm' {}\nreturn 1",
            "1",
        ),
        ("export const meta: wfx.Meta = { name: 'n' as const } satisfies object\nreturn meta.name", "\"n\""),
        (
            "abstract class A<T> extends Array<T> implements B, C<T> {
                abstract a: 1; abstract b(): void; declare c: 1; [key: string]: any
                private static readonly d: number = 1; public e?: 1; protected f!: 1; readonly ['g']?: 2 = 2
                m(a: 1): 1; public override m?<U>(a: any): any { return A.d }
                private get h(): 3 { return 3 }
             }
             const a = new (A as any)(); return [Object.keys(a), a.m(), a.g, a.h]",
            r#"[["e","f","g"],1,2,3]"#,
        ),
    ] {
        assert_eq!(run(source).await.result(), result, "{source}");
    }
}

#[tokio::test]
async fn erasing_a_type_never_joins_or_splits_a_statement() {
    for (source, result) in [
        ("let a: any = 1\ntype T = 1\n(a = 2)\nreturn a", "2"),
        ("let a: any = 1 as number\n(a = 2)\nreturn a", "2"),
        ("let a: number\n[a] = [2]\nreturn a", "2"),
        ("let a = 1\nif (a) a = 2 as number\nelse a = 3\nreturn a", "2"),
        ("const f = (a: 1): {\n  a: 1\n} => ({ a })\nreturn f(1)", r#"{"a":1}"#),
        ("function f() { return <\nT\n>(a: T) => a }\nreturn f()(1)", "1"),
        ("const f = async <\nT\n>(a: T) => a\nreturn f(1)", "1"),
        ("class A { a = 1\n private ['b'] = 2\n get: 1\n c() {} }\nreturn Object.keys(new A())", r#"["a","b","get"]"#),
    ] {
        assert_eq!(run(source).await.result(), result, "{source}");
    }
}

#[tokio::test]
async fn what_cannot_be_erased_is_refused_at_its_position() {
    for (source, what, at) in [
        ("log(1)\nenum A { B }", "`enum`", (2, 1)),
        ("namespace A { export const b = 1 }", "`namespace`", (1, 1)),
        ("class A { constructor(private a: 1) {} }", "parameter property", (1, 23)),
        ("return <number>args", "`<Type>value`", (1, 8)),
        ("import a = require('a')", "`import … =`", (1, 1)),
        ("@sealed class A {}", "decorator", (1, 1)),
        // Without its type, this would multiply only the 2.
        ("return 1 + 2 as number * 3", "SyntaxError", (1, 23)),
        ("const a: = 1", "SyntaxError", (1, 10)),
    ] {
        let run = run(source).await;
        assert!(run.error().message.contains(what), "{source}: {}", run.error());
        assert_eq!(line_and_column(run.error()), at, "{source}");
    }
}

#[tokio::test]
async fn an_error_shows_the_line_as_it_was_written() {
    let run = run("type T = {\n  é: 1\n}\nconst a: { é?: T } = {}; (a.é as any).b").await;
    assert_eq!(line_and_column(run.error()), (4, 39));
    assert!(run.error().position.as_ref().unwrap().excerpt.starts_with("const a: { é?: T }"));
}
