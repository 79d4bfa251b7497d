//! Gives each exact decimal one spelling: `-12.5` or `1000`, and `125e-900` where plain notation
//! would need more than [`MAX_ZEROS`] zeros of padding.

use std::iter::repeat_n;

use super::Error;
use super::string::{WINDOW, window};

const MAX_ZEROS: i128 = 64;

/// Exponents of up to this many digits fit an `i128` with room to spare.
const SMALL_EXPONENT_DIGITS: usize = 30;

/// Where the parts of `-12.50e+3` end. A part that is missing ends where the one before it does.
struct Parts {
    sign: usize,
    integer: usize,
    fraction: usize,
    exponent: usize,
}

#[inline(always)]
fn parts(json: &[u8], at: usize) -> Result<Parts, Error> {
    let sign = at + usize::from(json.get(at) == Some(&b'-'));
    let integer = if json.get(sign) == Some(&b'0') { sign + 1 } else { digits(json, sign)? };
    let fraction = if json.get(integer) == Some(&b'.') { digits(json, integer + 1)? } else { integer };
    let exponent = match json.get(fraction) {
        Some(b'e' | b'E') => {
            digits(json, fraction + 1 + usize::from(matches!(json.get(fraction + 1), Some(b'+' | b'-'))))?
        }
        _ => fraction,
    };
    Ok(Parts { sign, integer, fraction, exponent })
}

/// One or more.
#[inline(always)]
fn digits(json: &[u8], start: usize) -> Result<usize, Error> {
    let mut at = start;
    while json.get(at).is_some_and(u8::is_ascii_digit) {
        at += 1;
    }
    if at > start { Ok(at) } else { Err(Error::at(at)) }
}

#[inline(always)]
pub(super) fn skip(json: &[u8], at: usize) -> Result<usize, Error> {
    Ok(parts(json, at)?.exponent)
}

/// The one spelling of `json`, if that is a number and nothing else.
pub fn normal(json: &[u8]) -> Option<Vec<u8>> {
    let mut text = Vec::with_capacity(2 * WINDOW);
    (append(json, 0, &mut text) == Ok(json.len())).then_some(text)
}

/// Appends the number's one spelling to `out`.
#[inline(always)]
pub(super) fn append(json: &[u8], at: usize, out: &mut Vec<u8>) -> Result<usize, Error> {
    let parts = parts(json, at)?;
    let may_be_minus_zero = parts.sign > at && json[parts.sign] == b'0';
    if parts.exponent > parts.fraction || parts.fraction - at > WINDOW || may_be_minus_zero {
        respell(json, at, &parts, out);
        return Ok(parts.exponent);
    }
    let mut end = parts.fraction;
    while end > parts.integer && matches!(json[end - 1], b'0' | b'.') {
        end -= 1;
    }
    let length = out.len();
    out.extend_from_slice(&window(json, at));
    out.truncate(length + end - at);
    Ok(parts.exponent)
}

#[inline(never)]
fn respell(json: &[u8], at: usize, parts: &Parts, out: &mut Vec<u8>) {
    let mantissa = &json[parts.sign..parts.fraction];
    let significant = |byte: &u8| matches!(byte, b'1'..=b'9');
    let (Some(first), Some(last)) =
        (mantissa.iter().position(significant), mantissa.iter().rposition(significant))
    else {
        return out.push(b'0');
    };
    out.extend_from_slice(&json[at..parts.sign]);
    let start = out.len();
    out.extend(mantissa[first..=last].iter().filter(|&&byte| byte != b'.'));

    // The power of ten of the last significant digit, before the written exponent is added.
    let point = parts.integer - parts.sign;
    let place = point as i128 - last as i128 - i128::from(last < point);
    let written = json.get(parts.fraction + 1..parts.exponent).unwrap_or_default();
    let sign = if written.first() == Some(&b'-') { -1 } else { 1 };
    let magnitude = &written[written.iter().position(significant).unwrap_or(written.len())..];
    if magnitude.len() > SMALL_EXPONENT_DIGITS {
        out.extend_from_slice(if sign < 0 { b"e-" } else { b"e" });
        return append_sum(magnitude, sign * place, out);
    }
    let magnitude = magnitude.iter().fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
    scale(start, sign * magnitude + place, out);
}

/// Multiplies the digits in `out[start..]` by a power of ten.
fn scale(start: usize, exponent: i128, out: &mut Vec<u8>) {
    let before_point = (out.len() - start) as i128 + exponent;
    if exponent > MAX_ZEROS || before_point < -MAX_ZEROS {
        out.extend_from_slice(format!("e{exponent}").as_bytes());
    } else if exponent >= 0 {
        out.extend(repeat_n(b'0', exponent as usize));
    } else if before_point > 0 {
        out.insert(start + before_point as usize, b'.');
    } else {
        out.splice(start..start, b"0.".iter().copied().chain(repeat_n(b'0', -before_point as usize)));
    }
}

/// Appends `digits + offset`, where `digits` is far the greater.
fn append_sum(digits: &[u8], offset: i128, out: &mut Vec<u8>) {
    let start = out.len();
    out.push(b'0');
    out.extend_from_slice(digits);
    let mut carry = offset;
    for digit in out[start..].iter_mut().rev() {
        if carry == 0 {
            break;
        }
        carry += i128::from(*digit - b'0');
        *digit = b'0' + carry.rem_euclid(10) as u8;
        carry = carry.div_euclid(10);
    }
    let zeros = out[start..].iter().take_while(|&&digit| digit == b'0').count();
    out.drain(start..start + zeros);
}
