//! Both libraries' real code, between stand-ins for the SDK's two runtimes. It needs no SDK.

mod calls;
mod config;
mod ends;
mod hostile;
mod sdk;
mod support;
mod workers;
