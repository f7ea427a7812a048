//! Answers an enclave's storage requests.

use std::io::{self, ErrorKind};

use fastsgx_trusted::internal::storage::*;

use super::folder::Folder;
use super::names::{counted, read_counted};

/// Runs one request in `folder`, and returns the answer.
pub(crate) fn serve(folder: Option<&Folder>, request: &[u8]) -> Vec<u8> {
    let Some(folder) = folder else { return vec![NO_FOLDER] };
    match run(folder, request) {
        Ok(Some(bytes)) if bytes.len() > MAX_VALUE_LEN + OVERHEAD => vec![TOO_LARGE],
        Ok(Some(mut bytes)) => {
            bytes.push(DONE);
            bytes
        }
        Ok(None) => vec![ABSENT],
        Err(error) => {
            [&error.raw_os_error().unwrap_or(libc::EINVAL).to_le_bytes()[..], &[FAILED]].concat()
        }
    }
}

fn run(folder: &Folder, request: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let (operation, name, rest) = parse(request).ok_or(ErrorKind::InvalidInput)?;
    Ok(match operation {
        GET => folder.entry(name).read(MAX_VALUE_LEN + OVERHEAD + 1)?,
        PUT => folder.entry(name).write(rest).map(|()| Some(Vec::new()))?,
        REPLACE if rest.len() >= HEADER_LEN => {
            let ((header, sealed), entry) = (rest.split_at(HEADER_LEN), folder.entry(name));
            let is_unchanged = entry.read(HEADER_LEN)?.is_some_and(|start| start == header);
            is_unchanged.then(|| entry.write(sealed)).transpose()?.map(|()| Vec::new())
        }
        DELETE => folder.entry(name).remove()?.then(Vec::new),
        LIST => Some(folder.names(name)?.iter().flat_map(|name| counted(name)).collect()),
        _ => return Err(ErrorKind::InvalidInput.into()),
    })
}

fn parse(request: &[u8]) -> Option<(u8, &str, &[u8])> {
    let (&operation, rest) = request.split_first()?;
    let name = read_counted(rest)?;
    Some((operation, name, &rest[2 + name.len()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_undoes_no_put_and_no_delete() {
        let path = tempfile::tempdir().unwrap();
        let folder = Folder::open(path.path()).unwrap();
        // Each byte stands for a header of 64 such bytes.
        let ask = |operation, headers: &[u8]| {
            let rest = headers.iter().flat_map(|&byte| [byte; HEADER_LEN]);
            let request = [operation].into_iter().chain(counted("Name")).chain(rest);
            serve(Some(&folder), &Vec::from_iter(request))
        };
        assert_eq!([ask(PUT, b"a"), ask(REPLACE, b"ab")], [[DONE], [DONE]]);
        assert_eq!((ask(REPLACE, b"ac"), ask(GET, b"")[0]), (vec![ABSENT], b'b'));
        assert_eq!([ask(DELETE, b""), ask(REPLACE, b"bc")], [[DONE], [ABSENT]]);
        assert_eq!(ask(GET, b""), [ABSENT]);
    }

    #[test]
    fn a_malformed_request_fails() {
        let path = tempfile::tempdir().unwrap();
        let folder = Folder::open(path.path()).unwrap();
        let requests: [&[u8]; 6] =
            [&[], &[GET, 0], &[GET, 1, 0], &[GET, 1, 0, 0xff], &[REPLACE, 0, 0, 1], &[9, 0, 0]];
        for request in requests {
            assert_eq!(serve(Some(&folder), request), [libc::EINVAL as u8, 0, 0, 0, FAILED]);
        }
    }
}
