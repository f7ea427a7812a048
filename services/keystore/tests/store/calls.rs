//! The module, called as C would.

#![allow(unsafe_code)]

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::ptr::{null_mut, NonNull};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cryptoki_sys::*;
use p256::ecdsa::signature::hazmat::PrehashVerifier;
use p256::ecdsa::{Signature, VerifyingKey};

use crate::rig::*;

/// Calls one of the module's functions.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {{
        let function = functions().$function.unwrap();
        #[allow(clippy::macro_metavars_in_unsafe)]
        // SAFETY: each pointer is null, or valid for the length that comes with it.
        unsafe { function($($argument),*) }
    }};
}

fn functions() -> CK_FUNCTION_LIST {
    let mut list = null_mut();
    // SAFETY: there is room for a pointer.
    assert_eq!(unsafe { fastsgx_pkcs11::C_GetFunctionList(&mut list) }, CKR_OK);
    // SAFETY: it points to the module's table.
    unsafe { NonNull::new(list).unwrap().read() }
}

/// The module, initialized. A process has only one, so the tests take turns.
struct Module(#[allow(dead_code)] MutexGuard<'static, ()>);

impl Module {
    fn new(rig: &Rig) -> Self {
        Module::with_arguments(rig, null_mut())
    }

    fn with_arguments(rig: &Rig, arguments: *mut CK_C_INITIALIZE_ARGS) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let module = Module(TURN.lock().unwrap_or_else(PoisonError::into_inner));
        std::env::set_var("FASTSGX_KEYD_SOCKET", rig.path("socket"));
        assert_eq!(call!(C_Initialize(arguments.cast())), CKR_OK);
        module
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        call!(C_Finalize(null_mut()));
    }
}

fn open() -> CK_SESSION_HANDLE {
    let mut session = 0;
    assert_eq!(call!(C_OpenSession(0, CKF_SERIAL_SESSION, null_mut(), None, &mut session)), CKR_OK);
    session
}

fn log_in(session: CK_SESSION_HANDLE) -> CK_RV {
    call!(C_Login(session, CKU_USER, PIN.as_ptr().cast_mut(), PIN.len() as _))
}

fn begin(session: CK_SESSION_HANDLE, mechanism: CK_MECHANISM_TYPE, key: Handle) -> CK_RV {
    let mut how = CK_MECHANISM { mechanism, pParameter: null_mut(), ulParameterLen: 0 };
    call!(C_SignInit(session, &mut how, key))
}

/// Returns the status and the length.
fn finish(session: CK_SESSION_HANDLE, room: Option<&mut [u8]>) -> (CK_RV, CK_ULONG) {
    let (out, mut len) = room.map_or((null_mut(), 0), |room| (room.as_mut_ptr(), room.len() as _));
    (call!(C_Sign(session, [7; 32].as_mut_ptr(), 32, out, &mut len)), len)
}

/// A key, and its public part.
type Pair = (Handle, VerifyingKey);

/// Signs, and checks the signature.
fn sign(session: CK_SESSION_HANDLE, (key, public): Pair) -> CK_RV {
    let mut signature = [0; 64];
    match (begin(session, CKM_ECDSA, key), finish(session, Some(&mut signature)).0) {
        (CKR_OK, CKR_OK) => public
            .verify_prehash(&[7; 32], &Signature::from_slice(&signature).unwrap())
            .map(|()| CKR_OK)
            .unwrap(),
        (CKR_OK, status) | (status, _) => status,
    }
}

fn new_pair(rig: &Rig) -> Pair {
    let user = rig.user();
    let key = user.generate("key");
    (key, VerifyingKey::from_sec1_bytes(&user.attribute(key, EC_POINT)[2..]).unwrap())
}

#[test]
fn calls_give_the_standards_codes() {
    let rig = Rig::new();
    let (pair @ (key, _), _module, session) = (new_pair(&rig), Module::new(&rig), open());
    assert_eq!(call!(C_Initialize(null_mut())), CKR_CRYPTOKI_ALREADY_INITIALIZED);
    assert_eq!(call!(C_GetInfo(null_mut())), CKR_ARGUMENTS_BAD);
    assert_eq!(call!(C_CloseAllSessions(1)), CKR_SLOT_ID_INVALID);
    assert_eq!(call!(C_CloseSession(session + 1)), CKR_SESSION_HANDLE_INVALID);
    assert_eq!(call!(C_DigestKey(session, key)), CKR_FUNCTION_NOT_SUPPORTED);
    assert_eq!(sign(session, pair), CKR_USER_NOT_LOGGED_IN);
    assert_eq!([log_in(session), log_in(session)], [CKR_OK, CKR_USER_ALREADY_LOGGED_IN]);
    assert_eq!(call!(C_DestroyObject(session, key)), CKR_SESSION_READ_ONLY);

    assert_eq!(begin(session, CKM_AES_CMAC, key), CKR_MECHANISM_INVALID);
    assert_eq!(begin(session, CKM_RSA_PKCS_PSS, key), CKR_MECHANISM_PARAM_INVALID);
    assert_eq!(begin(session, CKM_RSA_PKCS, key), CKR_KEY_TYPE_INCONSISTENT);
    assert_eq!(begin(session, CKM_ECDSA, key ^ 2), CKR_KEY_HANDLE_INVALID);
    assert_eq!([(); 2].map(|()| begin(session, CKM_ECDSA, key)), [CKR_OK, CKR_OPERATION_ACTIVE]);
    assert_eq!(finish(session, None), (CKR_OK, 64));
    assert_eq!(finish(session, Some(&mut [0; 63])), (CKR_BUFFER_TOO_SMALL, 64));
    assert_eq!(finish(session, Some(&mut [0; 99])), (CKR_OK, 64));
    assert_eq!(finish(session, None).0, CKR_OPERATION_NOT_INITIALIZED);

    let mut room = [0_u8; 2];
    let mut read = |type_| {
        let mut wanted = CK_ATTRIBUTE { type_, pValue: room.as_mut_ptr().cast(), ulValueLen: 2 };
        (call!(C_GetAttributeValue(session, key, &mut wanted, 1)), wanted.ulValueLen)
    };
    let refused = [CKR_ATTRIBUTE_SENSITIVE, CKR_ATTRIBUTE_TYPE_INVALID, CKR_BUFFER_TOO_SMALL];
    assert_eq!(
        [CKA_VALUE, CKA_MODULUS, CKA_LABEL].map(&mut read),
        refused.map(|status| (status, CK_UNAVAILABLE_INFORMATION))
    );
    assert_eq!(read(CKA_SIGN), (CKR_OK, 1));

    rig.user().ask(Request::Destroy(key)).unwrap();
    assert_eq!(sign(session, pair), CKR_KEY_HANDLE_INVALID);
    assert_eq!(call!(C_CloseSession(session)), CKR_OK);
    assert_eq!(call!(C_Logout(open())), CKR_USER_NOT_LOGGED_IN);
}

#[test]
fn many_threads_go_on_signing_through_restarts() {
    let mut rig = Rig::new();
    let (pair, _module) = (new_pair(&rig), Module::new(&rig));
    let sessions = [(); 16].map(|()| open());
    assert_eq!(log_in(sessions[0]), CKR_OK);
    for _ in 0..3 {
        thread::scope(|scope| {
            for session in sessions {
                scope.spawn(move || (0..5).for_each(|_| assert_eq!(sign(session, pair), CKR_OK)));
            }
        });
        rig.restart();
    }
    rig.kill();
    assert_eq!(sign(sessions[0], pair), CKR_DEVICE_REMOVED);
    rig.start();
    assert_eq!(sign(sessions[0], pair), CKR_OK);
}

fn attribute<T>(type_: CK_ATTRIBUTE_TYPE, value: &'static T) -> CK_ATTRIBUTE {
    let pointer = std::ptr::from_ref(value).cast_mut().cast();
    CK_ATTRIBUTE { type_, pValue: pointer, ulValueLen: size_of::<T>() as _ }
}

fn search(session: CK_SESSION_HANDLE, class: &'static CK_OBJECT_CLASS) -> Vec<Handle> {
    let (mut found, mut count) = ([0; 8], 0);
    assert_eq!(call!(C_FindObjectsInit(session, &mut attribute(CKA_CLASS, class), 1)), CKR_OK);
    assert_eq!(call!(C_FindObjects(session, found.as_mut_ptr(), 8, &mut count)), CKR_OK);
    assert_eq!(call!(C_FindObjectsFinal(session)), CKR_OK);
    found[..count as usize].into()
}

fn create(session: CK_SESSION_HANDLE, template: &mut [CK_ATTRIBUTE]) -> CK_RV {
    call!(C_CreateObject(session, template.as_mut_ptr(), template.len() as _, &mut 0))
}

#[test]
fn a_logout_ends_private_handles_and_private_session_objects() {
    let rig = Rig::new();
    let ((key, public), _module, session) = (new_pair(&rig), Module::new(&rig), open());
    assert_eq!([log_in(session), sign(session, (key, public))], [CKR_OK; 2]);
    assert_eq!(create(session, &mut [attribute(CKA_CLASS, &CKO_DATA)]), CKR_OK);
    let public_keys = search(session, &CKO_PUBLIC_KEY);
    assert_eq!(search(session, &CKO_DATA).len(), 1);

    assert_eq!([call!(C_Logout(session)), log_in(session)], [CKR_OK; 2]);
    assert_eq!(sign(session, (key, public)), CKR_KEY_HANDLE_INVALID);
    assert_eq!(sign(session, (search(session, &CKO_PRIVATE_KEY)[0], public)), CKR_OK);
    assert_eq!(
        (search(session, &CKO_DATA), search(session, &CKO_PUBLIC_KEY)),
        (vec![], public_keys)
    );
    // The log has the permanent handle.
    let line = format!("action=sign result=ok object={key:016x}");
    await_true("both are logged", || rig.audit_log_with(&line).matches(&line).count() == 2);
}

#[test]
fn a_session_object_is_the_processs_until_its_session_ends() {
    let rig = Rig::new();
    let (_module, first, second) = (Module::new(&rig), open(), open());
    let (data, public) = (attribute(CKA_CLASS, &CKO_DATA), attribute(CKA_PRIVATE, &CK_FALSE));
    assert_eq!(create(first, &mut [data, public, public]), CKR_OK);
    let twice = &mut [data, public, attribute(CKA_PRIVATE, &CK_TRUE)];
    assert_eq!(create(first, twice), CKR_TEMPLATE_INCONSISTENT);
    assert_eq!(search(second, &CKO_DATA).len(), 1);
    assert_eq!(call!(C_CloseSession(first)), CKR_OK);
    assert_eq!(search(second, &CKO_DATA), []);
}

#[test]
fn a_use_that_another_process_turns_off_and_on_is_followed() {
    let rig = Rig::new();
    let (pair, _module, session) = (new_pair(&rig), Module::new(&rig), open());
    assert_eq!([log_in(session), sign(session, pair)], [CKR_OK; 2]);
    for (may_sign, status) in [(false, CKR_KEY_FUNCTION_NOT_PERMITTED), (true, CKR_OK)] {
        rig.user().ask(Request::SetAttributes(pair.0, flags(&[(SIGN, may_sign)]))).unwrap();
        assert_eq!([sign(session, pair), sign(session, pair)], [status; 2]);
    }
}

#[test]
fn the_token_tells_of_a_wrong_pin_until_a_right_one() {
    let rig = Rig::new();
    let (_module, session) = (Module::new(&rig), open());
    let is_low = || {
        let mut info = CK_TOKEN_INFO::default();
        assert_eq!(call!(C_GetTokenInfo(0, &mut info)), CKR_OK);
        info.flags & CKF_USER_PIN_COUNT_LOW != 0
    };
    assert_eq!(call!(C_Login(session, CKU_USER, [0; 4].as_mut_ptr(), 4)), CKR_PIN_INCORRECT);
    assert_eq!((is_low(), log_in(session), is_low()), (true, CKR_OK, false));
}

#[test]
fn the_callers_mutex_is_used_unless_the_systems_are_allowed() {
    static EVENTS: Mutex<String> = Mutex::new(String::new());
    extern "C" fn record<const EVENT: char, T>(_: *mut T) -> CK_RV {
        EVENTS.lock().unwrap().push(EVENT);
        CKR_OK
    }
    let rig = Rig::new();
    for (flags, expected) in [(0, "+()()-"), (CKF_OS_LOCKING_OK, "")] {
        let mut arguments = CK_C_INITIALIZE_ARGS {
            CreateMutex: Some(record::<'+', _>),
            DestroyMutex: Some(record::<'-', _>),
            LockMutex: Some(record::<'(', _>),
            UnlockMutex: Some(record::<')', _>),
            flags,
            pReserved: null_mut(),
        };
        let module = Module::with_arguments(&rig, &mut arguments);
        open();
        drop(module);
        assert_eq!(std::mem::take(&mut *EVENTS.lock().unwrap()), expected);
    }
}

/// Runs `child` in a forked process, and `parent` once that has called what it is given.
fn fork(child: impl FnOnce(&mut dyn FnMut()), parent: impl FnOnce()) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let meet =
        |mut socket: &UnixStream| socket.write_all(&[0]).and_then(|()| socket.read_exact(&mut [0]));
    let child = test_support::Fork::run(|| child(&mut || meet(&theirs).unwrap()));
    drop(theirs);
    (&ours).read_exact(&mut [0]).expect("the child has failed; --nocapture shows why");
    parent();
    (&ours).write_all(&[0]).unwrap();
    child.succeed();
}

#[test]
fn a_forked_child_initializes_again_even_while_the_server_is_down() {
    let mut rig = Rig::new();
    let (pair, _module, session) = (new_pair(&rig), Module::new(&rig), open());
    assert_eq!(log_in(session), CKR_OK);
    rig.kill();
    let child = |await_server: &mut dyn FnMut()| {
        assert_eq!(sign(session, pair), CKR_CRYPTOKI_NOT_INITIALIZED);
        assert_eq!(call!(C_Initialize(null_mut())), CKR_OK);
        let session = open();
        assert_eq!(call!(C_Login(session, CKU_USER, [0; 4].as_mut_ptr(), 4)), CKR_DEVICE_REMOVED);
        assert_eq!((log_in(session), sign(session, pair)), (CKR_OK, CKR_DEVICE_REMOVED));
        await_server();
        assert_eq!((sign(session, pair), call!(C_Finalize(null_mut()))), (CKR_OK, CKR_OK));
    };
    fork(child, || rig.start());
    assert_eq!(sign(session, pair), CKR_OK);
}
