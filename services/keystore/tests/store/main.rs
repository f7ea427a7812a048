//! The server, its store, its commands and the module's calls. `tests/clients` has real programs.

mod calls;
mod durability;
mod import;
mod logins;
mod rig;
mod secrecy;
mod upgrade;
