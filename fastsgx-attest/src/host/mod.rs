//! The host's side, which no enclave contains.

mod development;
mod image;
mod intel;
mod quoter;

pub use development::DevelopmentAuthority;
pub use image::image_identity;
pub use intel::{check_collateral_library, check_quoting_library};
pub use quoter::Quoter;
