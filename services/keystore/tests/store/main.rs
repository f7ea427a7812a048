//! The server, its store, its commands and the module's calls. `tests/clients` has real programs.

mod algorithms;
mod audit;
mod calls;
mod durability;
mod import;
mod logins;
mod objects;
mod restore;
mod rig;
mod secrecy;
mod transfer;
mod upgrade;
