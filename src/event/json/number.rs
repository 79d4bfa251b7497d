//! Gives each exact decimal one spelling: `-12.5` or `1000`, and `125e-900` where plain notation
//! would need more than [`MAX_ZEROS`] zeros of padding.

use std::borrow::Cow;
use std::iter::repeat_n;

use super::Error;
use super::window::{ByteWindow, WIDTH};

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
fn digits(json: &[u8], start: usize) -> Result<usize, Error> {
    let mut at = start;
    while json.get(at).is_some_and(u8::is_ascii_digit) {
        at += 1;
    }
    if at > start { Ok(at) } else { Err(Error::at(at)) }
}

#[inline(always)]
pub(super) fn skip(json: &[u8], at: usize) -> Result<usize, Error> {
    match short(ByteWindow::at(json, at)) {
        Some((written, _)) => Ok(at + written),
        None => Ok(parts(json, at)?.exponent),
    }
}

/// The one spelling of `json`, if that is a number and nothing else.
pub fn normal(json: &[u8]) -> Option<Cow<'_, [u8]>> {
    if let Some((written, length)) = short(ByteWindow::at(json, 0)) {
        return (written == json.len()).then(|| json[..length].into());
    }
    let mut text = Vec::with_capacity(2 * WIDTH);
    (append(json, 0, &mut text) == Ok(json.len())).then_some(text.into())
}

/// The written length of a short number without an exponent, and the length of its one spelling,
/// which is then the same text less any zeros at the end of a fraction.
#[inline(always)]
pub(super) fn short(window: ByteWindow) -> Option<(usize, usize)> {
    let (digits, zeros) = (window.digits(), window.equal(b'0'));
    let digits_end = |from: u32| from + (digits >> from).trailing_ones();
    let sign = window.equal(b'-') & 1;
    let integer = digits_end(sign);
    let point = window.equal(b'.') >> integer & 1;
    let end = digits_end(integer + point);
    // Plain `&` and `|`, since a branch on any of these would often be mispredicted.
    let odd_zero = (zeros >> sign & 1 == 1) & (integer > 1);
    let exponent = (window.equal(b'e') | window.equal(b'E')) >> end & 1 == 1;
    let unusual = odd_zero | exponent | (integer == sign) | (end == integer + 1) | (end >= WIDTH as u32);
    let significant = digits & !zeros & ((1 << end) - 1);
    (!unusual).then_some((end as usize, integer.max(u32::BITS - significant.leading_zeros()) as usize))
}

/// Appends the number's one spelling to `out`.
#[inline(never)]
pub(super) fn append(json: &[u8], at: usize, out: &mut Vec<u8>) -> Result<usize, Error> {
    let parts = parts(json, at)?;
    respell(json, at, &parts, out);
    Ok(parts.exponent)
}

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
