//! Declarations that the attribute must get right. Where they are served makes no difference.

#![deny(missing_docs, unused)]

use std::borrow::Cow;

use fastsgx_untrusted::service;
use fastsgx_untrusted::service::{Context, Dispatcher, Responder};
use serde::{Deserialize, Serialize};

use crate::fixtures::{config, request_flaw, Error, Flaw, Runtime, Worker, HOST};

/// Takes the default body of every method.
struct Plain;

fn serving(mut dispatcher: impl Dispatcher + Send + 'static) -> (Runtime, Worker) {
    let (runtime, host) = config().initialize([]).unwrap();
    runtime.spawn_host_worker(move |worker| dispatcher.serve(worker)).unwrap();
    (runtime, host)
}

#[test]
fn names_that_are_keywords_or_that_the_attribute_uses_itself() {
    #[service]
    trait Names {
        fn r#type(&self, r#fn: u8, r#match: u8) -> [u8; 2] {
            [r#fn, r#match]
        }

        fn dispatch(&self, worker: u8, context: u8, request: u8, own: &mut Context) -> [u8; 4] {
            [worker, context, request, own.caller_eid().0 as u8]
        }

        fn serve(&self, own: &mut Context, responder: u8, incoming: u8, later: Responder<[u8; 2]>) {
            later.reply(own.worker(), &[responder, incoming]);
        }

        fn call(&self, _: u8, mut mid: u8, _: u8) -> u8 {
            mid += 1;
            mid
        }
    }
    impl Names for Plain {}

    let ((_runtime, mut host), names) = (serving(NamesDispatcher(Plain)), NamesClient(HOST));
    assert_eq!(names.r#type(1, 2).call(&mut host), Ok([1, 2]));
    assert_eq!(names.dispatch(1, 2, 3).call(&mut host), Ok([1, 2, 3, 0]));
    assert_eq!(names.serve(1, 2).call(&mut host), Ok([1, 2]));
    assert_eq!(names.call(1, 2, 9).call(&mut host), Ok(3));
}

#[test]
fn methods_under_cfg_and_bodies_that_are_overridden() {
    #[service]
    trait Conditional {
        #[cfg(not(test))]
        fn absent(&self, value: NoSuchType);

        #[cfg(not(test))]
        fn twin(&self) -> String;

        #[cfg(test)]
        fn twin(&self) -> u8 {
            1
        }
    }
    impl Conditional for Plain {
        fn twin(&self) -> u8 {
            2
        }
    }

    let (_runtime, mut host) = serving(ConditionalDispatcher(Plain));
    assert_eq!(ConditionalClient(HOST).twin().call(&mut host), Ok(2));
}

#[test]
fn no_methods() {
    #[service]
    trait Empty {}
    impl Empty for Plain {}

    let (_runtime, mut host) = serving(EmptyDispatcher(Plain));
    assert_eq!(request_flaw(host.call(HOST, EmptyClient::MID, &[0; 8])), Flaw::UnknownMethod);
}

/// The crate's root exports it, so the lint looks at all that the attribute adds.
#[service]
pub trait Documented: Send {
    /// Joins its arguments, whose lifetimes are left out in several ways.
    fn join(&self, first: Cow<'_, str>, rest: &[&str], last: (&str, Option<&[u8]>)) -> String {
        format!("{first}{}{}{:?}", rest.concat(), last.0, last.1)
    }
}

impl Documented for Plain {}

#[test]
fn a_public_trait_with_nested_borrows() {
    let (_runtime, mut host) = serving(DocumentedDispatcher(Plain));
    let joined = DocumentedClient(HOST).join("a".into(), &["b", "c"], ("d", Some(&[1])));
    assert_eq!(joined.call(&mut host).unwrap(), "abcdSome([1])");
}

#[test]
fn types_that_recur_in_their_first_variant_and_through_each_other() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Term {
        Sum(Box<Term>, Box<Term>),
        Block(Block),
        Number(u8),
    }

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Block {
        terms: Vec<Term>,
        next: Option<Box<Block>>,
    }

    #[service]
    trait Recursive {
        fn double(&self, term: Term) -> Term {
            Term::Sum(term.clone().into(), term.into())
        }
    }
    impl Recursive for Plain {}

    let (_runtime, mut host) = serving(RecursiveDispatcher(Plain));
    let next = Some(Block { terms: vec![Term::Number(1)], next: None }.into());
    let term = Term::Block(Block { terms: vec![], next });
    assert_eq!(RecursiveClient(HOST).double(term.clone()).call(&mut host), Ok(Plain.double(term)));
}

#[test]
fn a_type_that_fails_to_serialize_is_unsupported() {
    #[derive(Debug, Serialize, Deserialize)]
    enum Secret {
        #[serde(skip_serializing)]
        Kept,
    }

    #[service]
    trait Vault {
        fn swap(&self, _secret: Option<Secret>) -> Secret {
            Secret::Kept
        }
    }
    impl Vault for Plain {}

    let ((_runtime, mut host), vault) = (serving(VaultDispatcher(Plain)), VaultClient(HOST));
    assert_eq!(request_flaw(vault.swap(Some(Secret::Kept)).call(&mut host)), Flaw::Unsupported);
    let error = vault.swap(None).call(&mut host).unwrap_err();
    assert!(matches!(error, Error::BadReply { flaw: Flaw::Unsupported, .. }), "{error}");
}

#[test]
fn types_that_a_macro_passes_in() {
    macro_rules! declare {
        ($context:ty, $words:ty, $responder:ty) => {
            #[service]
            trait Generated {
                fn sum(&self, context: $context, words: $words, later: $responder) {
                    later.reply(context.worker(), &words.iter().sum());
                }
            }
        };
    }
    declare!(&mut Context, &[u32], Responder<u32>);
    impl Generated for Plain {}

    let (_runtime, mut host) = serving(GeneratedDispatcher(Plain));
    assert_eq!(GeneratedClient(HOST).sum(&[1, 2]).call(&mut host), Ok(3));
}
