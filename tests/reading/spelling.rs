//! JSON values, and random ways to write them.

use std::collections::BTreeMap;

use fastrand::Rng;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;

/// Two of these are equal exactly when they mean the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Json {
    Literal(&'static str),
    /// Significant digits, which may have a sign, and their power of ten. Zero has no digits.
    Number(String, i128),
    Text(String),
    Array(Vec<Json>),
    Object(BTreeMap<String, Json>),
}

/// Few letters and shared prefixes make near misses likely, and some look like the canonical tags.
fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        "[ab1\u{0}-\u{2}]{0,3}",
        "(sixteen-byte-name)?[ab\"\\\\/\né€📦]{0,4}",
        "\\PC{0,40}",
        "a{120,135}"
    ]
}

fn number() -> impl Strategy<Value = Json> {
    let huge = 10_i128.pow(30);
    let exponent = prop_oneof![-3..3_i128, -90..90_i128, huge - 9..huge + 9, -huge - 9..-huge + 9];
    let digits = prop_oneof!["-?[12]", "-?[1-9][0-9]{0,20}[1-9]", "[1-9][01]{60,70}[1-9]"];
    prop_oneof![1 => Just(Json::Number(String::new(), 0)), 9 => (digits, exponent).prop_map(|(d, e)| Json::Number(d, e))]
}

pub fn json() -> impl Strategy<Value = Json> {
    let literal = prop::sample::select(&["null", "true", "false"]).prop_map(Json::Literal);
    prop_oneof![literal, number(), text().prop_map(Json::Text)].prop_recursive(4, 80, 20, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Json::Array),
            btree_map(text(), inner.clone(), 0..4).prop_map(Json::Object),
            btree_map(text(), inner, 0..24).prop_map(Json::Object),
        ]
    })
}

impl Json {
    pub fn spell(&self, rng: &mut Rng) -> String {
        let bare = match self {
            Self::Literal(literal) => (*literal).into(),
            Self::Number(digits, exponent) => spell_number(digits, *exponent, rng),
            Self::Text(text) => spell_text(text, rng),
            Self::Array(items) => {
                format!("[{}]", items.iter().map(|item| item.spell(rng)).collect::<Vec<_>>().join(","))
            }
            Self::Object(members) => {
                let spell = |(name, value): (&String, &Self)| {
                    Self::Text(name.clone()).spell(rng) + ":" + &value.spell(rng)
                };
                let mut members: Vec<_> = members.iter().map(spell).collect();
                rng.shuffle(&mut members);
                format!("{{{}}}", members.join(","))
            }
        };
        let mut space = || ["", "", "", " ", "\r\n\t"][rng.usize(..5)];
        format!("{}{bare}{}", space(), space())
    }

    /// Every value that differs from this one by one small step.
    pub fn neighbours(&self) -> Vec<Self> {
        let mut near = vec![Self::Array(vec![self.clone()])];
        match self {
            Self::Literal(literal) => near.push(Self::Text((*literal).into())),
            Self::Number(digits, _) if digits.is_empty() => near.push(Self::Text("0".into())),
            Self::Number(digits, exponent) => near.extend([
                Self::Text(digits.clone()),
                Self::Number(digits.clone(), exponent + 1),
                Self::Number(digits.clone(), -exponent),
                Self::Number(format!("{digits}1"), exponent - 1),
                Self::Number(digits.strip_prefix('-').map_or(format!("-{digits}"), Into::into), *exponent),
            ]),
            Self::Text(text) => {
                near.extend([Self::Text(format!("{text}\0")), Self::Text(text.to_uppercase())])
            }
            Self::Array(items) => {
                near.push(Self::Array(items.iter().rev().cloned().collect()));
                for (index, item) in items.iter().enumerate() {
                    let with = |other| Self::Array([&items[..index], &[other], &items[index + 1..]].concat());
                    near.extend(item.neighbours().into_iter().map(with));
                }
            }
            Self::Object(members) => {
                let flat = members.iter().flat_map(|(name, value)| [Self::Text(name.clone()), value.clone()]);
                near.push(Self::Array(flat.collect()));
                near.push(Self::Object(
                    members.keys().cloned().zip(members.values().rev().cloned()).collect(),
                ));
                for (name, value) in members.iter().take(3) {
                    let with = |other| {
                        Self::Object(members.clone().into_iter().chain([(name.clone(), other)]).collect())
                    };
                    near.extend(value.neighbours().into_iter().map(with));
                }
            }
        }
        near
    }
}

fn spell_text(text: &str, rng: &mut Rng) -> String {
    let escape_one_in = [2, 1000][rng.usize(..2)];
    let spell = |letter: char| match (rng.u32(..escape_one_in), letter) {
        (0, '/') => "\\/".into(),
        (0, _) if rng.bool() => {
            letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
        }
        (0, _) => letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")).collect(),
        _ => {
            let quoted = serde_json::to_string(&letter).unwrap();
            quoted[1..quoted.len() - 1].to_owned()
        }
    };
    format!("\"{}\"", text.chars().map(spell).collect::<String>())
}

fn spell_number(digits: &str, exponent: i128, rng: &mut Rng) -> String {
    let (sign, digits) = digits.strip_prefix('-').map_or(("", digits), |digits| ("-", digits));
    let sign = if digits.is_empty() && rng.bool() { "-" } else { sign };
    let written = if exponent.abs() < 100 && rng.bool() { 0 } else { exponent + rng.i128(-12..12) };
    let padding = "0".repeat(120);
    let padded = format!("{padding}{digits}{padding}");
    let (integer, fraction) = padded.split_at(((120 + digits.len()) as i128 + exponent - written) as usize);
    let integer = Some(integer.trim_start_matches('0')).filter(|integer| !integer.is_empty()).unwrap_or("0");
    let fraction = format!("{}{}", fraction.trim_end_matches('0'), &padding[..rng.usize(..3)]);
    let point = if fraction.is_empty() { "" } else { "." };
    let power = match rng.u8(..3) {
        0 => format!("E{written:+04}"),
        _ if written == 0 => String::new(),
        _ => format!("e{written}"),
    };
    format!("{sign}{integer}{point}{fraction}{power}")
}
