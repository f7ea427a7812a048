//! `doctor`: what this machine has and lacks, and so what it can do.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{ensure, Context, Error, Result};
use fastsgx_attest::{check_collateral_library, check_quoting_library};
use fastsgx_untrusted::internal::{check_runtime, find_device, Sdk};
use fastsgx_untrusted::Mode;

use crate::build::{Toolkit, TARGET};
use crate::cli::Lvi;
use crate::files;
use crate::output::print;
use crate::process::{self, INSTALL_BINUTILS, INSTALL_CC, INSTALL_OPENSSL};

/// One thing that the machine may have.
#[derive(Clone, Copy)]
struct Part {
    name: &'static str,
    is_there: bool,
}

impl Part {
    /// Prints what was found, or how to get it.
    fn new(name: &'static str, found: Result<String>) -> Result<Self> {
        match &found {
            Ok(what) => print(format_args!("has    {name}: {what}"))?,
            Err(hint) => print(format_args!("lacks  {name}: {hint:#}"))?,
        }
        Ok(Part { name, is_there: found.is_ok() })
    }

    /// A part that cannot be looked for without this one.
    fn then(self, name: &'static str, find: impl FnOnce() -> Result<String>) -> Result<Self> {
        if self.is_there {
            return Part::new(name, find());
        }
        print(format_args!("?      {name}: not looked for without the {}", self.name))?;
        Ok(self)
    }
}

/// Lacking something is a finding, not a failure.
pub fn command() -> Result<()> {
    let rust = Part::new("Rust", rust())?;
    let cc = Part::new("C compiler", first_line(process::cc().arg("--version"), INSTALL_CC))?;
    let binutils = Part::new(
        "binutils",
        first_line(Command::new("objcopy").arg("--version"), INSTALL_BINUTILS),
    )?;
    let openssl = first_line(Command::new("openssl").arg("version"), INSTALL_OPENSSL);
    let openssl = Part::new("OpenSSL", openssl)?;
    let sdk = Part::new("SDK", sdk())?;
    let for_simulation = sdk.then("simulation libraries", || toolkit(Mode::Simulation, None))?;
    let simulator = sdk.then("simulator", || runtime(Mode::Simulation))?;
    let for_hardware = sdk.then("hardware libraries", || toolkit(Mode::Hardware, None))?;
    let hardened = sdk.then("LVI libraries", || {
        toolkit(Mode::Hardware, Some(Lvi::Load))?;
        toolkit(Mode::Hardware, Some(Lvi::Cf))
    })?;
    let processor = Part::new("SGX processor", processor())?;
    let device = Part::new("SGX device", find_device().map(String::from).map_err(Error::msg))?;
    let loader = device.then("SGX runtime", || runtime(Mode::Hardware))?;

    let library = |found: Result<&str, String>| found.map(String::from).map_err(Error::msg);
    let quoting = Part::new("quoting library", library(check_quoting_library()))?;
    let collateral = Part::new("collateral library", library(check_collateral_library()))?;

    print("")?;
    let uses: [(&str, &[Part]); 8] = [
        ("cargo fastsgx run --native", &[rust, cc]),
        ("cargo fastsgx build --lib", &[rust, cc]),
        ("cargo fastsgx switchless", &[rust, binutils]),
        ("cargo fastsgx run --sim", &[rust, cc, openssl, for_simulation, simulator]),
        ("cargo fastsgx build", &[rust, cc, openssl, for_hardware]),
        ("cargo fastsgx build --lvi", &[rust, cc, openssl, hardened]),
        ("cargo fastsgx run", &[rust, cc, openssl, for_hardware, processor, loader]),
        ("quotes on hardware", &[processor, loader, quoting, collateral]),
    ];
    for (usage, needs) in uses {
        let mut missing: Vec<_> =
            needs.iter().filter(|part| !part.is_there).map(|part| part.name).collect();
        missing.dedup();
        match missing.as_slice() {
            [] => print(format_args!("{usage:<27} ready"))?,
            names => print(format_args!("{usage:<27} needs: {}", names.join(", ")))?,
        }
    }
    match Mode::from_env() {
        Ok(Mode::Hardware) => {}
        Ok(mode) => {
            print(format_args!("\nSGX_MODE makes {mode} the default, in place of hardware."))?
        }
        Err(hint) => print(format_args!("\n{hint}."))?,
    }
    Ok(())
}

fn first_line(command: &mut Command, hint: &str) -> Result<String> {
    let text = process::output(command, hint)?;
    Ok(String::from_utf8_lossy(&text).lines().next().unwrap_or_default().into())
}

fn rust() -> Result<String> {
    let rustc = cargo_config2::Config::load()?.rustc().clone();
    let ask = |arguments: &[&str]| {
        first_line(Command::from(&rustc).args(arguments), "install Rust with rustup")
    };
    let libraries = ask(&["--print", "target-libdir", "--target", TARGET])?;
    ensure!(
        Path::new(&libraries).is_dir(),
        "a target is missing; run `rustup target add {TARGET}`"
    );
    ask(&["--version"])
}

fn sdk() -> Result<String> {
    /// The SDK's C library holds its version after this.
    const MARK: &str = "SGX_TSTDC_VERSION_";
    let root = Sdk::find().map_err(Error::msg)?.root;
    let library = files::read(&root.join("lib64/libsgx_tstdc.a")).unwrap_or_default();
    let library = String::from_utf8_lossy(&library);
    let version = library.split_once(MARK).and_then(|(_, rest)| rest.split('\0').next());
    Ok(format!("version {} in {}", version.unwrap_or("unknown"), root.display()))
}

fn toolkit(mode: Mode, lvi: Option<Lvi>) -> Result<String> {
    Toolkit::find(mode, lvi).map(|_| "all there, with the signer".into())
}

fn runtime(mode: Mode) -> Result<String> {
    check_runtime(mode).map(|()| "it loads".into()).map_err(Error::msg)
}

fn processor() -> Result<String> {
    let info = fs::read_to_string("/proc/cpuinfo").context("cannot read /proc/cpuinfo")?;
    let field = |name| {
        info.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim()))
    };
    let model = field("model name").unwrap_or("this processor");
    // A kernel that predates SGX knows no flag for it, but may have Intel's driver.
    ensure!(
        field("flags").is_some_and(|flags| flags.split(' ').any(|flag| flag == "sgx"))
            || find_device().is_ok(),
        "Linux sees no SGX in {model}; enable it in the firmware or the hypervisor, or use an Intel \
         processor that has it"
    );
    Ok(model.into())
}
