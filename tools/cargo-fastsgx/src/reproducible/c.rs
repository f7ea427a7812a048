//! The wrappers of the C and C++ compilers, for build scripts that use the crates `cc` or `cmake`.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use super::folders;
use crate::build::TARGET;
use crate::process;

pub struct Compiler {
    /// The name of the wrapper's link.
    pub name: &'static str,
    /// The variable in which a user names this compiler.
    variable: &'static str,
    default: &'static str,
}

pub const C: Compiler = Compiler { name: "fastsgx-cc", variable: "CC", default: "cc" };
pub const CXX: Compiler = Compiler { name: "fastsgx-c++", variable: "CXX", default: "c++" };

impl Compiler {
    /// The variable that holds the real compiler.
    fn saved(&self) -> String {
        format!("FASTSGX_{}", self.variable)
    }

    /// Names the wrapper where the crate `cc` looks first, and saves what that would have found.
    pub fn install(&self, cargo: &mut Command) {
        let variable = self.variable;
        let for_target = [TARGET, &TARGET.replace('-', "_")].map(|it| format!("{variable}_{it}"));
        let general = [format!("HOST_{variable}"), variable.into()];
        let named = for_target.iter().chain(&general).find_map(|name| env::var(name).ok());
        // A build script may run this tool again, and then the real compiler is saved already.
        if named.as_deref() != Some(self.name) {
            cargo.env(self.saved(), named.unwrap_or_default());
        }
        cargo.envs(for_target.map(|name| (name, self.name)));
    }

    /// Becomes the real compiler, with flags that keep folders out of `__FILE__` and of debug
    /// information.
    pub fn run(&self, arguments: &[OsString]) -> Result<ExitCode> {
        let mut compiler = process::named_by(&self.saved(), self.default);
        compiler.args(arguments);
        for mapping in folders::all(arguments, None) {
            // Before version 13, gcc passes only the second on to the assembler.
            for flag in ["-ffile-prefix-map", "-fdebug-prefix-map"] {
                compiler.arg([flag.as_ref(), &*mapping].join(OsStr::new("=")));
            }
        }
        let error = compiler.exec();
        Err(error).with_context(|| format!("cannot start {}", compiler.get_program().display()))
    }
}
