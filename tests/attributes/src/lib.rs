//! Attributes that take the place of `#[test]` on a test that launches enclaves.
//!
//! With an `on_` attribute, the function `name` becomes the tests `name::native`, `name::bound` and
//! `name::unbound`, or some of them. The last two run signed images in simulation, one for each TCS
//! policy, and are ignored unless asked for.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

const NATIVE: &[&str] = &["Native"];
const SIGNED: &[&str] = &["Bound", "Unbound"];

/// Runs the test on every kind of enclave. With the argument `alone`, each gets its own process.
#[proc_macro_attribute]
pub fn on_every_enclave(arguments: TokenStream, function: TokenStream) -> TokenStream {
    expand(&[NATIVE, SIGNED].concat(), is_alone(arguments), function)
}

/// Runs the test on signed enclaves only. It takes `alone` too.
#[proc_macro_attribute]
pub fn on_signed_enclaves(arguments: TokenStream, function: TokenStream) -> TokenStream {
    expand(SIGNED, is_alone(arguments), function)
}

/// Leaves the test out of the signed runs. The argument is a string that says why.
#[proc_macro_attribute]
pub fn on_native_enclaves(reason: TokenStream, function: TokenStream) -> TokenStream {
    assert!(reason.to_string().starts_with('"'), "say why the test cannot use signed enclaves");
    expand(NATIVE, false, function)
}

/// Runs a test of native enclaves in a process of its own, which is ended if it hangs.
#[proc_macro_attribute]
pub fn in_own_process(_: TokenStream, function: TokenStream) -> TokenStream {
    let mut signature = Vec::from_iter(function);
    let body = signature.pop().expect("the attribute goes on a function");
    let prologue = "test_support::alone_or_die".parse::<TokenStream>().unwrap();
    let closure = "||".parse::<TokenStream>().unwrap().into_iter().chain([body]).collect();
    let call = prologue.into_iter().chain([Group::new(Delimiter::Parenthesis, closure).into()]);
    signature.push(Group::new(Delimiter::Brace, call.collect()).into());
    "#[test]".parse::<TokenStream>().unwrap().into_iter().chain(signature).collect()
}

fn is_alone(arguments: TokenStream) -> bool {
    match arguments.to_string().as_str() {
        "" => false,
        "alone" => true,
        other => panic!("the only argument is `alone`, not `{other}`"),
    }
}

fn expand(kinds: &[&str], is_alone: bool, mut function: TokenStream) -> TokenStream {
    let is_fn = |token: &TokenTree| token.to_string() == "fn";
    let name = function.clone().into_iter().skip_while(|token| !is_fn(token)).nth(1);
    let name = name.expect("the attribute goes on a function");
    let test = |kind: &&str| {
        let ignore = match SIGNED.contains(kind) {
            true => r#"#[ignore = "needs the Intel SGX SDK"]"#,
            false => "",
        };
        let mut run = format!("test_support::Kind::{kind}.run(super::{name})");
        if is_alone {
            run = format!("test_support::alone(&[], || {run})");
        }
        format!("#[test] {ignore} fn {}() {{ {run} }}", kind.to_lowercase())
    };
    let module = format!("mod {name} {{ {} }}", String::from_iter(kinds.iter().map(test)));
    function.extend(module.parse::<TokenStream>().expect("the module is well formed"));
    function
}
