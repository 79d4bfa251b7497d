//! All unsafe code: the parts of librdkafka that the `rdkafka` crate lacks. It cannot show a topic's id
//! or a member's generation, or change one topic setting.
#![allow(unsafe_code)]

mod admin;
mod group;
mod token;

use std::ffi::{CStr, CString, c_char, c_int};
use std::fmt;
use std::io::Write;
use std::ptr::NonNull;
use std::time::Duration;

pub use admin::{
    Attempt, Config, ConfigEntry, Description, NewTopic, create_partitions, create_topics, delete_records,
    describe_configs, describe_topics, set_topic_config,
};
pub use group::member_in_generation;
use rdkafka::bindings as sys;
use rdkafka::error::RDKafkaErrorCode;
pub use token::set_token;

#[derive(Clone, Debug)]
pub struct Error {
    pub code: RDKafkaErrorCode,
    text: String,
}

impl Error {
    fn check(code: sys::rd_kafka_resp_err_t) -> Result<(), Self> {
        match code.into() {
            RDKafkaErrorCode::NoError => Ok(()),
            code => Err(Self::from(code)),
        }
    }

    /// # Safety
    /// `error` is null or points to a live error.
    unsafe fn copy(error: *const sys::rd_kafka_error_t) -> Result<(), Self> {
        if error.is_null() {
            return Ok(());
        }
        // SAFETY: by this function's contract.
        unsafe {
            Self::check(sys::rd_kafka_error_code(error))
                .map_err(|plain| Self { text: text(sys::rd_kafka_error_string(error)), ..plain })
        }
    }

    /// # Safety
    /// `error` is null or an error that the caller owns.
    unsafe fn take(error: *mut sys::rd_kafka_error_t) -> Result<(), Self> {
        // SAFETY: by this function's contract.
        unsafe {
            Owned::new(error, sys::rd_kafka_error_destroy).map_or(Ok(()), |error| Self::copy(error.ptr()))
        }
    }
}

impl From<RDKafkaErrorCode> for Error {
    fn from(code: RDKafkaErrorCode) -> Self {
        Self { code, text: code.to_string() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A librdkafka object and the function that frees it.
struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T));

// SAFETY: librdkafka's objects are tied to no thread.
unsafe impl<T> Send for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// `object` is null, or the caller owns it and `destroy` frees it.
    #[inline]
    unsafe fn new(object: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Result<Self, RDKafkaErrorCode> {
        NonNull::new(object).map(|object| Self(object, destroy)).ok_or(RDKafkaErrorCode::Fail)
    }

    fn ptr(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: by the contract of `new`.
        unsafe { (self.1)(self.ptr()) }
    }
}

/// # Safety
/// `string` is null or ends in a NUL.
unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        String::new()
    } else {
        // SAFETY: by this function's contract.
        unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
    }
}

/// # Safety
/// `start` is null or points to `length` items that outlive `'a`.
#[inline]
unsafe fn slice<'a, T>(start: *const T, length: usize) -> Option<&'a [T]> {
    // SAFETY: by this function's contract.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, length) })
}

fn c_string(text: &str) -> Result<CString, RDKafkaErrorCode> {
    CString::new(text).map_err(|_| RDKafkaErrorCode::InvalidArgument)
}

fn millis(duration: Duration) -> c_int {
    c_int::try_from(duration.as_millis()).unwrap_or(c_int::MAX)
}

/// Ends the process without C's exit handlers, which free OpenSSL's and RocksDB's globals under the
/// feet of clients that are still closing in the background.
pub fn exit(code: u8) -> ! {
    let _ = std::io::stdout().flush();
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(code.into()) }
}

/// Stops this process as SIGSTOP from outside would.
#[cfg(debug_assertions)]
pub fn freeze() {
    // SAFETY: it has no preconditions.
    unsafe { libc::raise(libc::SIGSTOP) };
}
