//! The user's workspace, as cargo sees it.

use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{anyhow, bail, ensure, Context, Result};
use cargo_config2::Config;
use cargo_metadata::{DependencyKind, Metadata, MetadataCommand, Package, Target};

use crate::cli::Build;
use crate::process;
use crate::settings::Settings;

/// The cargo feature with which a host runs its enclaves natively.
pub const NATIVE: &str = "native";

/// The default stack with `std`. It is that of Rust's own threads, for which crates are written.
const STD_STACK: u64 = 2 << 20;

/// How many times larger a debug build's stacks are, since its frames are larger.
const DEBUG_STACK_FACTOR: u64 = 4;

/// How rustup tells a tool which toolchain started it.
const TOOLCHAIN: &str = "RUSTUP_TOOLCHAIN";

pub struct Workspace {
    metadata: Metadata,
    pub config: Config,
    locked: bool,
    /// Whether it is built in the profile `dev`, and not `release`.
    pub is_debug: bool,
    /// A folder whose pinned toolchain builds it, whichever started this tool.
    pinned_by: Option<PathBuf>,
}

/// A crate to build as an enclave.
pub struct EnclaveCrate<'a> {
    pub package: &'a Package,
    pub library: &'a Target,
    pub settings: Settings,
}

impl Workspace {
    pub fn open(options: &Build) -> Result<Self> {
        let mut command = MetadataCommand::new();
        if let Some(manifest) = &options.manifest_path {
            command.manifest_path(manifest);
        }
        Ok(Workspace { is_debug: options.debug, ..Self::read(command, options.locked, None)? })
    }

    /// FastSGX's own workspace. The user's may pin a compiler that is too old for it, as Teaclave does.
    pub fn of_checkout(checkout: &Path, locked: bool) -> Result<Self> {
        let mut command = MetadataCommand::new();
        command.cargo_path("cargo").current_dir(checkout).env_remove(TOOLCHAIN);
        Self::read(command, locked, Some(checkout.into()))
    }

    fn read(
        mut command: MetadataCommand,
        locked: bool,
        pinned_by: Option<PathBuf>,
    ) -> Result<Self> {
        let config = pinned_by.as_ref().map_or_else(Config::load, Config::load_with_cwd);
        let metadata = command.no_deps().exec().map_err(|error| match error {
            cargo_metadata::Error::CargoMetadata { stderr } => {
                anyhow!("{}", stderr.trim().trim_start_matches("error: "))
            }
            other => other.into(),
        });
        Ok(Workspace {
            metadata: metadata.context("cannot read the workspace")?,
            config: config.context("cannot read cargo's configuration")?,
            locked,
            is_debug: false,
            pinned_by,
        })
    }

    pub fn members(&self) -> &[Package] {
        &self.metadata.packages
    }

    pub fn profile(&self) -> &'static str {
        if self.is_debug {
            "dev"
        } else {
            "release"
        }
    }

    /// Returns a cargo command for one member.
    pub fn cargo(&self, subcommand: &str, package: &Package) -> Command {
        let mut command = process::cargo();
        if let Some(folder) = &self.pinned_by {
            command = Command::new("cargo");
            command.current_dir(folder).env_remove(TOOLCHAIN);
        }
        command.args([subcommand, "--profile", self.profile(), "--package", &package.id.repr]);
        command.arg("--manifest-path").arg(&package.manifest_path);
        command.args(self.locked.then_some("--locked"));
        command
    }

    /// Returns a cargo command for a host with its feature `native`. It uses a separate target
    /// folder, so that it never replaces the host that loads the signed image.
    pub fn native_cargo(&self, subcommand: &str, host: &Package) -> Command {
        let mut command = self.cargo(subcommand, host);
        command.args(["--features", NATIVE, "--target-dir"]).arg(self.own_folder().join(NATIVE));
        command
    }

    pub fn root(&self) -> &Path {
        self.metadata.workspace_root.as_std_path()
    }

    /// Returns the folder for this tool's intermediate files.
    pub fn own_folder(&self) -> PathBuf {
        self.metadata.target_directory.join("fastsgx").into()
    }

    /// `--out`, or else the folder of the host's executable.
    pub fn out_folder(&self, options: &Build) -> Result<PathBuf> {
        if let Some(out) = &options.out {
            return Ok(path::absolute(out)?);
        }
        let mut folder = PathBuf::from(&self.metadata.target_directory);
        folder.extend(self.config.build.target.iter().flatten().take(1).map(|to| to.triple()));
        Ok(folder.join(if self.is_debug { "debug" } else { "release" }))
    }

    /// The crates that `--package` names, or else all that have the metadata table.
    pub fn enclaves(&self, options: &Build) -> Result<Vec<EnclaveCrate<'_>>> {
        let marked: Vec<&Package> = self
            .members()
            .iter()
            .filter(|member| member.metadata.get("fastsgx").is_some())
            .collect();
        let find = |name: &String| {
            self.members().iter().find(|member| *member.name == *name).with_context(|| {
                let names = list(marked.iter().map(|member| member.name.to_string()));
                format!("the workspace has no package `{name}`; its enclave crates are: {names}")
            })
        };
        let chosen = match options.packages.as_slice() {
            [] => marked.clone(),
            names => names.iter().map(find).collect::<Result<_>>()?,
        };
        ensure!(
            !chosen.is_empty(),
            "the workspace has no enclave crate; add a [package.metadata.fastsgx] table, which may \
             be empty, to the Cargo.toml of each"
        );
        chosen.into_iter().map(|package| EnclaveCrate::new(package, options)).collect()
    }
}

impl<'a> EnclaveCrate<'a> {
    fn new(package: &'a Package, options: &Build) -> Result<Self> {
        let is_library = |target: &&Target| {
            target.is_lib() || target.is_rlib() || target.is_staticlib() || target.is_cdylib()
        };
        let Some(library) = package.targets.iter().find(is_library) else {
            bail!("`{}` has no library; an enclave is a crate with a src/lib.rs", package.name);
        };
        let mut settings = package
            .metadata
            .get("fastsgx")
            .map_or(Ok(Settings::default()), Settings::parse)
            .with_context(|| format!("[package.metadata.fastsgx] in {}", package.manifest_path))?;
        if let (Some(flag), None) = (options.production_flag(), settings.product_id) {
            bail!(
                "{flag} needs a `product-id` in [package.metadata.fastsgx] of {}, because enclaves of \
                 one signer and one product share a sealing key; give it a number of its own up to \
                 65535, or 0 if it must open what it sealed with none stated",
                package.manifest_path
            );
        }
        if uses_std(package) && package.metadata["fastsgx"]["stack"].is_null() {
            settings.stack = STD_STACK;
        }
        if options.debug {
            settings.stack = settings.stack.saturating_mul(DEBUG_STACK_FACTOR);
        }
        settings.threads = options.threads.map_or(settings.threads, u16::from);
        settings.tcs_policy = options.tcs_policy.unwrap_or(settings.tcs_policy);
        Ok(EnclaveCrate { package, library, settings })
    }
}

/// Joins names for an error message.
pub fn list(names: impl Iterator<Item = String>) -> String {
    let names: Vec<String> = names.collect();
    if names.is_empty() {
        "none".into()
    } else {
        names.join(", ")
    }
}

pub fn uses_std(package: &Package) -> bool {
    package
        .dependencies
        .iter()
        .any(|it| it.name == "fastsgx-std" && it.kind == DependencyKind::Normal)
}
