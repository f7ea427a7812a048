//! The host's folder: its lock, and what goes wrong on a disk.

use std::ffi::CString;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use fastsgx_trusted::seal::{SealError, Sealer, Storage};
use tempfile::tempdir;
use test_support::{alone, assert_mentions, config, Enclave, HostError, Mid, E1, HOST};

use crate::stage::*;

fn refusal(folder: &Path) -> HostError {
    config().initialize([native().storage(folder)]).map(drop).unwrap_err()
}

#[test]
fn a_folder_serves_one_enclave_at_a_time() {
    let folder = tempdir().unwrap();
    let stage = Stage::storing(&native(), &folder);
    let error = refusal(folder.path());
    assert_mentions(&error, &[folder.path().to_str().unwrap(), "another enclave has it"]);
    assert!(
        matches!(error, HostError::Storage { source, .. } if source.kind() == ErrorKind::WouldBlock)
    );
    drop(stage);
    Stage::storing(&native(), &folder).put("name", "value");
}

#[test]
fn a_folder_is_made_for_its_owner_alone_and_a_file_is_refused() {
    let outer = tempdir().unwrap();
    let folder = outer.path().join("new/nested");
    Stage::storing(&native(), &folder).put("name", "value");
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&folder), mode(&folder.join("name"))], [0o700, 0o600]);
    assert_mentions(refusal(&folder.join("name")), &["nested/name", "Not a directory"]);
    assert_mentions(refusal(Path::new("")), &["No such file"]);
}

#[test]
fn unfinished_files_are_removed_and_foreign_ones_are_left_alone() {
    let folder = tempdir().unwrap();
    let hashed = format!("+{}", "0".repeat(64));
    let foreign = [&hashed, "Notes.unfinished", "audit.log"];
    for file in [&format!("{hashed}.unfinished"), "name.unfinished"].into_iter().chain(foreign) {
        fs::write(folder.path().join(file), "\x01\0x").unwrap();
    }
    let mut stage = Stage::storing(&native(), &folder);
    assert_eq!(files(&folder), foreign);
    assert_eq!(stage.list(""), [""; 0]);
}

#[test]
fn a_file_that_is_no_value_gives_an_error_at_once() {
    let folder = tempdir().unwrap();
    let mut stage = Stage::storing(&native(), &folder);
    fs::create_dir(folder.path().join("folder")).unwrap();
    let fifo = CString::new(folder.path().join("fifo").to_str().unwrap()).unwrap();
    // SAFETY: the path is a C string.
    assert_eq!(unsafe { libc::mkfifo(fifo.as_ptr(), 0o600) }, 0);
    fs::File::create(folder.path().join("huge")).unwrap().set_len(1 << 36).unwrap();
    fs::write(folder.path().join("empty"), "").unwrap();
    assert_eq!(stage.get("folder"), failure(SealError::Io(libc::EINVAL)));
    assert_eq!(stage.get("fifo"), failure(SealError::Io(libc::EINVAL)));
    assert_eq!(stage.get("huge"), failure(SealError::TooLarge));
    assert_eq!(stage.get("empty"), failure(SealError::NotSealed));
    assert_eq!(stage.run(PUPPET.put("folder", b"")), failure(SealError::Io(libc::EISDIR)));

    fs::remove_dir_all(&folder).unwrap();
    assert_eq!(stage.run(PUPPET.put("name", b"")), failure(SealError::Io(libc::ENOENT)));
}

#[test]
fn a_put_that_finds_no_room_changes_nothing() {
    alone(&[], || {
        let folder = tempdir().unwrap();
        let mut stage = Stage::storing(&native(), &folder);
        stage.put("name", "old");
        let limit = libc::rlimit { rlim_cur: 4096, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: this process runs no other test, and a write past the limit then only fails.
        unsafe {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
        }
        let full = SealError::Io(libc::EFBIG);
        assert_eq!(stage.run(PUPPET.put_and_get("name", 8192)), failure(full));
        assert_mentions(full, &["the disk is full", "os error 27"]);
        assert_eq!(
            (stage.get("name"), files(&folder)),
            (Ok(Some("old".into())), vec!["name".into()])
        );
    });
}

#[test]
fn storage_works_while_the_queues_are_full_and_takes_nothing_from_them() {
    const STORAGE: Storage = Storage::new(Sealer::signer());
    let folder = tempdir().unwrap();
    let enclave = Enclave::native(|worker| {
        while worker.try_send(HOST, Mid(1), 0).is_ok() {}
        STORAGE.put(worker, "name", b"value").unwrap();
        assert_eq!(STORAGE.get(worker, "name"), Ok(Some(b"value".into())));
        assert_eq!(worker.try_recv(None, None)?.map(|message| message.value), Some(7));
        Ok(())
    });
    let (runtime, mut host) = config().initialize([enclave.storage(folder.path())]).unwrap();
    host.send(E1, Mid(2), 7).unwrap();
    runtime.new_worker(E1).unwrap().join().unwrap();
    assert_eq!(STORAGE.get(&host, "name"), Err(SealError::NoFolder));
}
