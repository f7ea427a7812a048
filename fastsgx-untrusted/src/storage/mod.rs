//! The host's side of sealed storage. It sees names, and values only once they are sealed.

mod folder;
mod names;
mod requests;

pub(crate) use folder::Folder;
pub(crate) use requests::serve;
