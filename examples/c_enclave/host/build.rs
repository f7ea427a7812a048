//! Links the generated stubs and the SDK's runtime, from where the Makefile says.

use std::env;

fn main() {
    println!("cargo:rustc-check-cfg=cfg(has_stubs)");
    let [Ok(stubs), Ok(sdk), Ok(runtime)] = ["STUBS_DIR", "SGX_SDK", "SGX_URTS"].map(|name| {
        println!("cargo:rerun-if-env-changed={name}");
        env::var(name)
    }) else {
        return;
    };
    println!("cargo:rustc-cfg=has_stubs");
    println!("cargo:rerun-if-changed={stubs}/libenclave_u.a");
    println!("cargo:rustc-link-search=native={stubs}");
    println!("cargo:rustc-link-lib=static=enclave_u");
    println!("cargo:rustc-link-search=native={sdk}/lib64");
    println!("cargo:rustc-link-lib=dylib={runtime}");
}
