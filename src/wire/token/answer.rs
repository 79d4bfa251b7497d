//! Finds the token and its lifetime in the output of a provider, a file or a command. No error quotes it.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use chrono::{DateTime, NaiveDateTime, Utc};
use reqwest::Url;
use secrecy::SecretString;
use serde_json::Value;

/// For a token that does not state its lifetime.
const ASSUMED_LIFE_SECONDS: f64 = 60.0;
const LONGEST_LIFE_SECONDS: f64 = 86_400.0;

pub struct Token {
    pub text: SecretString,
    /// Zero if it seems to have expired.
    pub life: Duration,
}

impl Token {
    pub fn parse(answer: &str, now: DateTime<Utc>) -> Result<Self, &'static str> {
        let answer = answer.trim_start_matches('\u{feff}').trim();
        let (text, expires_in) = if answer.starts_with(['{', '"']) {
            let json: Value = serde_json::from_str(answer).map_err(|_| "its JSON is not valid")?;
            let mut candidates =
                [&json["access_token"], &json["accessToken"], &json["token"], &json].into_iter();
            let text = candidates.find_map(Value::as_str).ok_or("its JSON has no access_token")?;
            (text.to_owned(), number(&json["expires_in"]))
        } else {
            (answer.to_owned(), None)
        };
        let text = text.strip_prefix("Bearer ").unwrap_or(&text);
        if text.is_empty() {
            return Err("it gave nothing");
        }
        if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("expected the token alone, or JSON with an access_token");
        }
        // The time of issue bounds the life where this machine's clock is behind.
        let now = now.timestamp_millis() as f64 / 1000.0;
        let own =
            jwt_validity(text).or_else(|| signed_url_validity(text)).map(|(from, to)| to - from.max(now));
        let seconds = match (expires_in, own) {
            (Some(told), Some(own)) if own > 0.0 => told.min(own),
            _ => expires_in.or(own).unwrap_or(ASSUMED_LIFE_SECONDS),
        };
        Ok(Self {
            text: text.into(),
            life: Duration::from_secs_f64(seconds.clamp(0.0, LONGEST_LIFE_SECONDS)),
        })
    }
}

/// Some providers quote their numbers.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|number| number.is_finite())
}

fn decode(text: &str) -> Option<String> {
    String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()?).ok()
}

/// The times of issue and expiry, in Unix seconds. Google's token has this form too.
fn jwt_validity(token: &str) -> Option<(f64, f64)> {
    let claims: Value = serde_json::from_str(&decode(token.split('.').nth(1)?)?).ok()?;
    Some((number(&claims["iat"]).unwrap_or_default(), number(&claims["exp"])?))
}

/// The same for MSK's token, which is a signed URL.
fn signed_url_validity(token: &str) -> Option<(f64, f64)> {
    let url = Url::parse(&decode(token)?).ok()?;
    let get = |name| url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value);
    let signed_at = NaiveDateTime::parse_from_str(&get("X-Amz-Date")?, "%Y%m%dT%H%M%SZ").ok()?;
    let from = signed_at.and_utc().timestamp() as f64;
    Some((from, from + f64::from(get("X-Amz-Expires")?.parse::<u32>().ok()?)))
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    /// 2001-09-09 01:46:40.
    const NOW: i64 = 1_000_000_000;

    fn parse(answer: &str) -> Result<(String, u64), &'static str> {
        let token = Token::parse(answer, DateTime::from_timestamp(NOW, 0).unwrap())?;
        Ok((token.text.expose_secret().into(), token.life.as_secs()))
    }

    fn jwt(issued: i64, expires: i64) -> String {
        let claims = format!(r#"{{"iat": {}, "exp": {}.5}}"#, NOW + issued, NOW + expires);
        format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims))
    }

    #[test]
    fn a_token_is_found_in_each_wrapping() {
        for (answer, life) in [
            ("a.b/c=", 60),
            ("\u{feff}a.b/c=\r\n", 60),
            ("Bearer a.b/c=\n", 60),
            ("\"a.b/c=\"\n", 60),
            (r#"{"access_token": "a.b\/c=", "expires_in": 300}"#, 300),
            (r#"{"accessToken": "a.b/c=", "expires_in": "300"}"#, 300),
            (r#"{"token": "a.b/c=", "expires_in": 299.9}"#, 299),
            (r#"{"access_token": "a.b/c=", "expires_in": "NaN"}"#, 60),
            (r#"{"access_token": "a.b/c=", "expires_in": 1e300}"#, 86_400),
        ] {
            assert_eq!(parse(answer), Ok(("a.b/c=".into(), life)), "{answer}");
        }
    }

    #[test]
    fn a_token_tells_its_own_life() {
        let url = "https://kafka.example.com/?Action=kafka-cluster%3AConnect\
                   &X-Amz-Date=20010909T014500Z&X-Amz-Expires=900";
        let told = |token| format!(r#"{{"access_token": "{token}", "expires_in": 3600}}"#);
        for (answer, life) in [
            (BASE64_URL_SAFE_NO_PAD.encode(url), 800),
            (jwt(-100, 500), 500),
            (jwt(-700, -100), 0),
            (jwt(9000, 9600), 600),
            (told(jwt(-100, 500)), 500),
            (told(jwt(-9000, -5400)), 3600),
        ] {
            assert_eq!(parse(&answer).unwrap().1, life, "{answer}");
        }
    }

    #[test]
    fn what_is_no_token_is_refused() {
        for answer in
            ["", " \n", "{\"access_token\": \"ab", "{\"error\": \"x\"}", "('ab', 1)", "note\nab", "a\x01b"]
        {
            assert!(parse(answer).is_err(), "{answer}");
        }
    }
}
