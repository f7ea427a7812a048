//! `new`, and `run --native` on what it makes.

use std::fs;
use std::path::Path;
use std::process::Command;

use cargo_metadata::{Dependency, MetadataCommand, Package};
use tempfile::tempdir;

use crate::support::{assert_mentions, tool, Outcome, Project, ANSWER, HOST};

/// The enclave and the host, as cargo reads them.
fn packages(root: &Path) -> Vec<Package> {
    MetadataCommand::new().current_dir(root).no_deps().exec().unwrap().packages
}

fn enclave_dependency(root: &Path) -> Dependency {
    packages(root).remove(0).dependencies.remove(0)
}

#[test]
fn a_new_project_runs_natively_without_an_sdk() {
    let project = Project::new("runs natively");
    assert_eq!(project.tool(&["run", "--native"]).without_sdk().succeeds(), ANSWER);
    let ignored = fs::read_to_string(project.root.join(".gitignore")).unwrap();
    assert_mentions(&ignored, &["target/", "*.pem"]);
}

#[test]
fn a_native_host_has_its_own_path_and_says_what_it_is() {
    let project = Project::new("own path");
    let beside_the_images = project.target.join("release/own-path-host");
    let _ = fs::remove_file(&beside_the_images);
    project.tool(&["run", "--native"]).succeeds();
    assert!(!beside_the_images.exists());

    let printed = project.tool(&["build", "--native"]).without_sdk().succeeds();
    let host = project.target.join("fastsgx/native/release/own-path-host");
    assert_eq!(printed, format!("{}\n", host.display()));
    assert!(!beside_the_images.exists());
    let output = Command::new(host).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), ANSWER);
    assert_mentions(String::from_utf8_lossy(&output.stderr), &["natively", "protects nothing"]);
}

/// Five equal products would come once in 2^64 runs.
#[test]
fn each_project_gets_a_product_of_its_own() {
    let products = [(); 5].map(|()| {
        let enclave = packages(&Project::new("product").root).remove(0);
        enclave.metadata["fastsgx"]["product-id"].as_u64().unwrap()
    });
    assert!(products.iter().all(|product| (1..=65535).contains(product)), "{products:?}");
    assert!(products.iter().any(|&product| product != products[0]), "{products:?}");
}

#[test]
fn run_passes_on_the_arguments_and_the_exit_status() {
    let project = Project::new("arguments");
    project.write(
        HOST,
        r#"fn main() { print!("{:?}", std::env::args().skip(1).collect::<Vec<_>>()); std::process::exit(7) }"#,
    );
    let output = project.tool(&["run", "--native", "--", "--sim", "a b"]).output().unwrap();
    assert_eq!(output.status.code(), Some(7));
    assert_eq!(String::from_utf8_lossy(&output.stdout), r#"["--sim", "a b"]"#);
}

#[test]
fn run_lists_the_hosts_when_it_cannot_choose() {
    let project = Project::new("choice");
    project.write("host/src/bin/second.rs", "fn main() {}");
    project.write("host/examples/third.rs", "fn main() {}");
    let choices = ["--bin choice-host", "--bin second", "--example third"];
    project.tool(&["run", "--native"]).fails_with(&choices);
    project.tool(&["run", "--native", "--bin", "third"]).fails_with(&["no host `third`"]);
    project.edit("host/Cargo.toml", "native = []", "");
    project.tool(&["run", "--native", "--example", "third"]).fails_with(&["feature `native`"]);
}

#[test]
fn odd_folder_names_give_package_names_that_cargo_takes() {
    let (parent, long) = (tempdir().unwrap(), "x".repeat(250));
    for (folder, name) in [
        ("My \"Vault\" 2.0", "my-vault-2-0"),
        ("3d", "app-3d"),
        ("金庫", "app"),
        ("fn", "fn"),
        ("-rf", "rf"),
        ("deep/er/", "er"),
        (&long, &long[..48]),
    ] {
        tool(parent.path(), &["new", "--", folder]).succeeds();
        let names: Vec<String> = packages(&parent.path().join(folder))
            .iter()
            .map(|made| made.name.to_string())
            .collect();
        assert_eq!(names, [format!("{name}-enclave"), format!("{name}-host")]);
    }
}

#[test]
fn only_an_empty_folder_is_used() {
    let parent = tempdir().unwrap();
    fs::write(parent.path().join("notes"), "mine").unwrap();
    tool(parent.path(), &["new", "."]).fails_with(&["is not empty"]);
    tool(parent.path(), &["new", "notes"]).fails_with(&["as a folder"]);
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 1);

    let fresh = parent.path().join("fresh");
    fs::create_dir_all(fresh.join(".git")).unwrap();
    tool(&fresh, &["new", "."]).succeeds();
    assert_eq!(packages(&fresh)[0].name, "fresh-enclave");
}

#[test]
fn the_crates_come_from_the_named_source() {
    let parent = tempdir().unwrap();
    let folder = parent.path().canonicalize().unwrap();
    let odd = r#"a "b" \c 'd' @NAME@"#;
    for name in ["fastsgx-std", "fastsgx-trusted", "fastsgx-untrusted"] {
        let empty_crate = folder.join(odd).join(name);
        fs::create_dir_all(empty_crate.join("src")).unwrap();
        fs::write(empty_crate.join("src/lib.rs"), "").unwrap();
        fs::write(empty_crate.join("Cargo.toml"), format!("package.name = '{name}'")).unwrap();
    }
    tool(&folder, &["new", "by-path", "--path", odd]).succeeds();
    let path = enclave_dependency(&folder.join("by-path")).path.unwrap();
    assert_eq!(path, folder.join(odd).join("fastsgx-std"));

    let url = format!("file://{}/repository", folder.display());
    tool(&folder, &["new", "by-git", "--git", &url]).succeeds();
    let source = enclave_dependency(&folder.join("by-git")).source.unwrap();
    assert_eq!(source.repr, format!("git+{url}"));
}

#[test]
fn a_bad_source_makes_nothing() {
    let parent = tempdir().unwrap();
    tool(parent.path(), &["new", "a", "--path", "."]).fails_with(&["not a checkout"]);
    tool(parent.path(), &["new", "a", "--git", "../repository"]).fails_with(&["takes a URL"]);
    assert!(!parent.path().join("a").exists());
}
