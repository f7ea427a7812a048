//! The `service` attribute. Programs use it through `fastsgx-trusted` or `fastsgx-untrusted`.

mod expand;
mod parse;

use proc_macro::TokenStream;
use quote::quote;

/// Turns a trait into a service, with a typed client and a dispatcher. The module `service` has
/// the rules and an example.
#[proc_macro_attribute]
pub fn trusted_service(options: TokenStream, item: TokenStream) -> TokenStream {
    service(quote!(::fastsgx_trusted), options.into(), item.into()).into()
}

/// Turns a trait into a service, with a typed client and a dispatcher. The module `service` has
/// the rules and an example.
#[proc_macro_attribute]
pub fn untrusted_service(options: TokenStream, item: TokenStream) -> TokenStream {
    service(quote!(::fastsgx_untrusted), options.into(), item.into()).into()
}

type Tokens = proc_macro2::TokenStream;

/// `root` is the path of the crate that the user depends on.
fn service(root: Tokens, options: Tokens, item: Tokens) -> Tokens {
    let added = parse::Service::parse(options, item.clone())
        .map_or_else(syn::Error::into_compile_error, |service| expand::service(&root, &service));
    quote!(#item #added)
}
