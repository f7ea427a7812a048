//! AWS-LC gives each thread a destructor, which would outlive the module if `dlclose` unmapped it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
