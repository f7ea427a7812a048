//! `run`: builds the enclaves, then replaces this process with the host.

use std::os::unix::process::CommandExt;

use anyhow::{bail, ensure, Context, Error, Result};
use cargo_metadata::{Package, Target};
use fastsgx_untrusted::internal::{Image, DEBUG_BUILDS};
use fastsgx_untrusted::Mode;

use crate::build;
use crate::cli::Run;
use crate::output::status;
use crate::workspace::{list, Workspace, NATIVE};

/// A program of the workspace.
struct Host<'a> {
    package: &'a Package,
    target: &'a Target,
}

impl Host<'_> {
    fn flag(&self) -> &'static str {
        if self.target.is_example() {
            "--example"
        } else {
            "--bin"
        }
    }

    fn is_chosen(&self, options: &Run) -> bool {
        let Host { package, target } = self;
        match (&options.bin, &options.example) {
            (Some(name), _) => target.is_bin() && target.name == *name,
            (_, Some(name)) => target.is_example() && target.name == *name,
            _ => {
                target.is_bin()
                    && package.default_run.as_ref().is_none_or(|name| target.name == *name)
            }
        }
    }

    fn uses_the_runtime(&self) -> bool {
        self.package.dependencies.iter().any(|dependency| dependency.name == "fastsgx-untrusted")
    }
}

pub fn command(options: &Run) -> Result<()> {
    ensure!(!options.build.lib, "--lib makes nothing to run; use `cargo fastsgx build --lib`");
    ensure!(
        options.build.public_key.is_none(),
        "--public-key makes nothing to run; use `cargo fastsgx build --public-key`"
    );
    let workspace = build::open(&options.build)?;
    let host = find_host(&workspace, options)?;
    let mut cargo;
    if options.build.native {
        ensure!(
            host.package.features.contains_key(NATIVE),
            "`{}` has no cargo feature `{NATIVE}`; add it, and let it choose Enclave::native",
            host.package.name
        );
        cargo = workspace.native_cargo("run", host.package);
    } else {
        let images = build::enclaves(&workspace, &options.build)?;
        let is_simulated = build::mode(&options.build)? == Mode::Simulation;
        cargo = workspace.cargo("run", host.package);
        cargo.env("SGX_MODE", if is_simulated { "SIM" } else { "HW" });
        cargo.env("FASTSGX_IMAGES", workspace.out_folder(&options.build)?);
        if options.build.debug {
            status("Debugging", "the enclaves run in debug mode, which protects nothing");
            let builds: Result<Vec<_>, _> =
                images.iter().map(|it| Image::measurement(it)).collect();
            cargo.env(DEBUG_BUILDS, builds.map_err(Error::msg)?.join(" "));
        }
    }
    cargo.args([host.flag(), &host.target.name]);
    // Signals and the exit status are the host's own from here on.
    Err(cargo.arg("--").args(&options.arguments).exec()).context("cannot start cargo")
}

fn find_host<'a>(workspace: &'a Workspace, options: &Run) -> Result<Host<'a>> {
    let programs = || {
        let others =
            workspace.members().iter().filter(|member| member.name != env!("CARGO_PKG_NAME"));
        others
            .flat_map(|package| package.targets.iter().map(move |target| Host { package, target }))
            .filter(|host| host.target.is_bin() || host.target.is_example())
    };
    let mut chosen: Vec<Host> = programs().filter(|host| host.is_chosen(options)).collect();
    if chosen.iter().any(Host::uses_the_runtime) {
        chosen.retain(Host::uses_the_runtime);
    }
    if chosen.len() == 1 {
        return Ok(chosen.remove(0));
    }
    let choices = list(programs().map(|host| format!("{} {}", host.flag(), host.target.name)));
    match options.bin.as_ref().or(options.example.as_ref()) {
        Some(name) if chosen.is_empty() => {
            bail!("there is no host `{name}`; the choices are: {choices}")
        }
        Some(name) => bail!("several packages have a program `{name}`; rename all but one"),
        None => bail!("cannot tell which program is the host; the choices are: {choices}"),
    }
}
