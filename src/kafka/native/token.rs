//! Hands a client its OAuth token.

use std::ffi::CString;

use rdkafka::ClientContext;
use rdkafka::bindings as sys;
use rdkafka::client::Client;

use super::{Error, c_string};

/// librdkafka only uses the expiry to ask for the next token, and the gate renews tokens by itself.
/// The real expiry would let a wrong clock refuse a good token.
const NEVER_MS: i64 = 1 << 47;

/// The `rdkafka` crate sets a token only while a consumer is polled, and without extensions.
pub fn set_token<C: ClientContext>(
    client: &Client<C>,
    token: &str,
    extensions: &[(String, String)],
) -> Result<(), Error> {
    let words = extensions.iter().flat_map(|(key, value)| [c_string(key), c_string(value)]);
    let (token, words) = (c_string(token)?, words.collect::<Result<Vec<CString>, _>>()?);
    let mut pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
    // It may quote the token, so it is never read.
    let mut reason = [0; 512];
    // SAFETY: the client is live, the lengths are true, and the call copies the strings.
    Error::check(unsafe {
        sys::rd_kafka_oauthbearer_set_token(
            client.native_ptr(),
            token.as_ptr(),
            NEVER_MS,
            c"dedup-gate".as_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            reason.as_mut_ptr(),
            reason.len(),
        )
    })
}
