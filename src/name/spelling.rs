//! Takes out of a parsed name what is only a matter of spelling: the ways in which the two ABIs,
//! the demanglers and debug info write one and the same type.

use std::ops::Range;

use super::mangled::{self, ANONYMOUS};
use super::syntax::{Node, Nodes, Token, key, span_of};

pub fn is_qualifier(node: &Node) -> bool {
    matches!(node.word(), Some("const" | "volatile"))
}

pub fn is_builtin(word: &str) -> bool {
    const OTHERS: [&str; 13] = [
        "void",
        "bool",
        "float",
        "double",
        "wchar_t",
        "char8_t",
        "char16_t",
        "char32_t",
        "_Float16",
        "__bf16",
        "half",
        "__int128",
        "__float128",
    ];
    is_integer_word(word) || OTHERS.contains(&word)
}

fn is_integer_word(word: &str) -> bool {
    matches!(word, "signed" | "unsigned" | "short" | "long" | "int" | "char" | "__int64")
}

/// Where the qualified name that ends `nodes` starts. What stands before it is a return type.
pub fn name_start(nodes: &[Node]) -> usize {
    let mut start = nodes.len();
    loop {
        let is_tail = |node: &Node| {
            is_qualifier(node)
                || matches!(node.token, Token::Arguments(_) | Token::Parentheses(_) | Token::Punctuation(_))
        };
        let Some(word) = nodes[..start].iter().rposition(|node| !is_tail(node)) else { return 0 };
        match word.checked_sub(1).map(|before| &nodes[before].token) {
            Some(Token::Scope) => start = word - 1,
            _ => return word,
        }
    }
}

/// Calling conventions are taken out, and their places added to `conventions`.
pub fn normalize(nodes: Nodes, conventions: &mut Vec<Range<usize>>) -> Nodes {
    let mut out = Nodes::with_capacity(nodes.len());
    let mut nodes = nodes.into_iter().peekable();
    while let Some(Node { token, span }) = nodes.next() {
        let before_scope = nodes.peek().is_some_and(|next| matches!(next.token, Token::Scope));
        let mut each = |list: Vec<Nodes>| -> Vec<Nodes> {
            list.into_iter().map(|item| normalize(item, conventions)).collect()
        };
        let token = match token {
            Token::Word(word) => match &*word {
                "public" | "private" | "protected" => {
                    nodes.next_if(|next| matches!(next.token, Token::Punctuation(':')));
                    continue;
                }
                "class" | "struct" | "union" | "enum" | "static" | "virtual" | "restrict" | "__restrict"
                | "__ptr64" | "__unaligned" | "__cdecl" | "__thiscall" => continue,
                "__stdcall" | "__fastcall" | "__vectorcall" | "__regcall" | "__clrcall" | "stdcall"
                | "fastcall" | "vectorcall" | "regcall" | "sysv_abi" | "ms_abi" | "swiftcall"
                | "preserve_most" | "preserve_all"
                    if !before_scope =>
                {
                    conventions.push(span);
                    continue;
                }
                unit if before_scope && unit.starts_with("_INTERNAL_") => {
                    nodes.next();
                    continue;
                }
                // undname prints an anonymous namespace as its hash when a back-reference names it.
                hash if before_scope && (hash.starts_with("0x") || hash.starts_with("_GLOBAL__N_")) => {
                    Token::Word(ANONYMOUS.into())
                }
                "true" => Token::Number(1),
                "false" | "nullptr" => Token::Number(0),
                unnamed if unnamed.starts_with("$_") => Token::Opaque(unnamed.into()),
                stub if mangled::kernel_of(stub).len() < stub.len() => {
                    Token::Word(mangled::kernel_of(stub).to_owned().into())
                }
                _ => Token::Word(word),
            },
            Token::Arguments(list) => {
                // Microsoft names repeat a class's template arguments on its constructor.
                if let [
                    ..,
                    class,
                    Node { token: Token::Arguments(_), .. },
                    Node { token: Token::Scope, .. },
                    member,
                ] = &out[..]
                    && class.word() == member.word().map(|word| word.trim_start_matches('~'))
                {
                    continue;
                }
                Token::Arguments(each(list).into_iter().map(template_argument).collect())
            }
            Token::Parentheses(list) => {
                let mut list = each(list);
                list.retain(|item| !matches!(&item[..], [only] if only.word() == Some("void")));
                match (out.last(), &list[..]) {
                    // LLVM's spellings of `std::nullptr_t`, and of a convention that was just taken out.
                    (Some(word), [only]) if word.word() == Some("decltype") && key(only) == "0" => {
                        out.pop();
                        let nodes =
                            [Token::Word("std".into()), Token::Scope, Token::Word("nullptr_t".into())];
                        out.extend(nodes.map(|token| Node { token, span: span.clone() }));
                        continue;
                    }
                    (_, [only]) if only.is_empty() => continue,
                    _ => Token::Parentheses(list),
                }
            }
            Token::Lambda { number, signature } => Token::Lambda { number, signature: signature.map(each) },
            Token::Quoted(inside) => {
                let mut function = normalize(inside, conventions);
                if let [Node { token: Token::Number(_), .. }] = &function[..] {
                    // The number of a block inside the function; Itanium text has none.
                    nodes.next_if(|next| matches!(next.token, Token::Scope));
                } else {
                    out.extend(function.drain(name_start(&function)..));
                }
                continue;
            }
            Token::Scope => {
                let last = out.iter().rev().find(|node| !is_qualifier(node));
                if last.is_some_and(|node| matches!(node.token, Token::Parentheses(_))) {
                    out.drain(..name_start(&out));
                }
                Token::Scope
            }
            other => other,
        };
        out.push(Node { token, span });
        respell_tail(&mut out);
    }
    order_integer_words(&mut out);
    put_qualifiers_last(&mut out);
    out
}

/// Drops the type in front of a value, and gives up on addresses, which each ABI decorates.
fn template_argument(mut nodes: Nodes) -> Nodes {
    let span = span_of(&nodes);
    match &nodes[..] {
        [Node { token: Token::Parentheses(_), .. }, Node { token: Token::Number(_), .. }] => {
            nodes.remove(0);
            nodes
        }
        [Node { token: Token::Punctuation('&') | Token::Parentheses(_), .. }, ..] => {
            vec![Node { token: Token::Opaque(key(&nodes)), span }]
        }
        _ => nodes,
    }
}

/// Rewrites the type that ends `out` if one ABI has a stand-in for it. Microsoft's has no way to
/// write clang's own types, so clang dresses them as classes in the namespace `__clang`.
fn respell_tail(out: &mut Nodes) {
    let arguments = matches!(out.last().map(|node| &node.token), Some(Token::Arguments(_)));
    let Some(name_at) = out.len().checked_sub(1 + usize::from(arguments)) else { return };
    let Some(name) = out[name_at].word() else { return };
    let namespace = match &out[..name_at] {
        [.., namespace, Node { token: Token::Scope, .. }] => namespace.word().unwrap_or("?"),
        _ => "",
    };
    if !matches!(namespace, "__clang" | "std") && !name.starts_with("__m") {
        return;
    }
    let start = name_at - if namespace.is_empty() { 0 } else { 2 };
    let span = span_of(&out[start..]);
    let node = |token| Node { token, span: span.clone() };
    let word = |word: &str| node(Token::Word(word.to_owned().into()));
    let parenthesized = |inside: Nodes| node(Token::Parentheses(vec![inside]));
    let list: &[Nodes] = match &out[out.len() - 1].token {
        Token::Arguments(list) => list,
        _ => &[],
    };
    let vector =
        |element: Nodes, count: Nodes| [element, vec![word("__vector"), parenthesized(count)]].concat();
    let respelt = match (namespace, name, list) {
        ("__clang", "__vector", [element, count]) => vector(element.clone(), count.clone()),
        ("__clang", "ocl_pipe", [_, _]) => vec![word("ocl_pipe")],
        ("__clang", "_Complex", [element]) => [element.clone(), vec![word("complex")]].concat(),
        ("__clang", "_BitInt", [bits]) => vec![word("_BitInt"), parenthesized(bits.clone())],
        ("__clang", "_UBitInt", [bits]) => {
            vec![word("unsigned"), word("_BitInt"), parenthesized(bits.clone())]
        }
        ("__clang", "_AS", [space, pointee]) => {
            [pointee.clone(), vec![word(&format!("AS{}", key(space)))]].concat()
        }
        ("__clang", space, [pointee]) if space.starts_with("_AS") => {
            [pointee.clone(), vec![word(&space[3..])]].concat()
        }
        ("__clang", "_Half", []) => vec![word("half")],
        ("__clang", "_Float16" | "__bf16", []) => vec![word(name)],
        ("std", "bfloat16_t", []) => vec![word("__bf16")],
        ("std", "string" | "istream" | "ostream" | "iostream", []) => vec![node(Token::Opaque(name.into()))],
        (
            "",
            "__m64" | "__m128" | "__m128d" | "__m128i" | "__m256" | "__m256d" | "__m256i" | "__m512"
            | "__m512d" | "__m512i",
            [],
        ) => {
            let bits: i128 = name.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0);
            let (element, width) = match name.chars().last() {
                Some('d') => (vec![word("double")], 64),
                Some('i' | '4') => (vec![word("long"), word("long")], 64),
                _ => (vec![word("float")], 32),
            };
            vector(element, vec![node(Token::Number(bits / width))])
        }
        _ => return,
    };
    out.splice(start.., respelt);
}

/// `unsigned __int64`, GCC's `long long unsigned int` and `unsigned long long` are one type.
fn order_integer_words(nodes: &mut Nodes) {
    let is_integer = |node: &Node| node.word().is_some_and(is_integer_word);
    let Some(start) = nodes.iter().position(is_integer) else { return };
    let length = nodes[start..].iter().take_while(|node| is_integer(node)).count();
    let run = &nodes[start..start + length];
    if length == 1 && run[0].word() != Some("__int64") {
        return;
    }
    let count = |word: &str| run.iter().filter(|node| node.word() == Some(word)).count();
    let longs = count("long") + 2 * count("__int64");
    let mut words = Vec::new();
    for (word, times) in [
        ("unsigned", count("unsigned")),
        ("signed", count("signed")),
        ("char", count("char")),
        ("short", count("short")),
        ("long", longs),
        ("int", usize::from(longs + count("short") + count("char") == 0)),
    ] {
        words
            .extend(std::iter::repeat_n(Node { token: Token::Word(word.into()), span: span_of(run) }, times));
    }
    nodes.splice(start..start + length, words);
}

/// Debug info writes `const int *` where both demanglers write `int const *`.
fn put_qualifiers_last(nodes: &mut Nodes) {
    let leading = nodes.iter().take_while(|node| is_qualifier(node)).count();
    let is_declarator = |node: &Node| matches!(node.token, Token::Punctuation(_) | Token::Parentheses(_));
    let end = nodes.iter().position(is_declarator).unwrap_or(nodes.len());
    nodes[..end].rotate_left(leading);
}
