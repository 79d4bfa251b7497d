//! Proof for the content hash.

use std::collections::HashMap;

use fastrand::Rng;
use proptest::prelude::*;
use serde_json::json;

use crate::spelling::{Json, json};
use crate::support::{Gate, Sample, binary, seeded, structured, with_data};

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_respelling_hashes_alike_in_either_mode(value in json(), seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let samples = [(); 3].map(|()| [with_data(&value.spell(rng)), binary(value.spell(rng))]);
        Gate::default().sorts_into(&[samples.as_flattened()]);
    }

    #[test]
    fn different_values_never_hash_alike(value in json(), other in json(), seed: u64) {
        let (rng, mut gate, mut seen) = (&mut Rng::with_seed(seed), Gate::default(), HashMap::new());
        for value in value.neighbours().into_iter().take(60).chain([value, other]) {
            let hash = gate.hash(&with_data(&value.spell(rng)));
            prop_assert_eq!(&*seen.entry(hash).or_insert(value.clone()), &value);
        }
    }

    #[test]
    fn excluding_a_field_is_like_removing_it(kept in json(), noise in json(), seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let clean = Json::Object([("kept".into(), kept.clone())].into());
        let noisy = Json::Object([("kept".into(), kept), ("noise".into(), noise)].into());
        let excluded = Gate::new(json!({"exclude": ["data:/noise"]})).hash(&with_data(&noisy.spell(rng)));
        prop_assert_eq!(excluded, Gate::default().hash(&with_data(&clean.spell(rng))));
    }

    #[test]
    fn damaged_json_is_accepted_only_where_serde_json_accepts_it(
        value in json(),
        seed: u64,
        damage in r#"[\[\]{}",:\\0-9eEu+\-.n \x00\x0c]?"#,
    ) {
        let rng = &mut Rng::with_seed(seed);
        let mut letters: Vec<_> = value.spell(rng).chars().collect();
        let at = rng.usize(..letters.len());
        letters.splice(at..at + rng.usize(..2), damage.chars());
        let sample = with_data(&String::from_iter(letters));
        let valid = serde_json::from_slice::<serde::de::IgnoredAny>(sample.value.as_ref().unwrap()).is_ok();
        prop_assert_eq!(Gate::default().read(&sample).is_ok(), valid);
    }
}

#[test]
fn repeated_member_names_all_count_in_their_order() {
    Gate::default().sorts_into(&[
        &[with_data(r#"{"a":1,"b":0,"a":2}"#), with_data(r#"{"b":0,"a":1,"\u0061":2}"#)],
        &[with_data(r#"{"a":2,"b":0,"a":1}"#)],
        &[with_data(r#"{"a":2,"b":0}"#)],
    ]);
}

#[test]
fn exponents_of_any_length_are_exact() {
    let (nines, zeros) = ("9".repeat(50), "0".repeat(50));
    let number = |text: String| with_data(&text);
    Gate::default().sorts_into(&[
        &[
            number(format!("1e1{zeros}")),
            number(format!("10e{nines}")),
            number(format!("1e+{zeros}1{zeros}")),
        ],
        &[number(format!("1e{nines}")), number(format!("0.1e1{zeros}"))],
        &[number(format!("1e-1{zeros}")), number(format!("0.1e-{nines}"))],
        &[number(format!("-0e{nines}")), with_data("0")],
    ]);
}

#[test]
fn text_that_is_not_unicode_still_compares_exactly() {
    Gate::default().sorts_into(&[
        &[with_data(r#"["\ud83dA"]"#), with_data(r#"["\uD83D\u0041"]"#)],
        &[with_data(r#"["\ud83eA"]"#)],
        &[with_data(r#"["\ufffdA"]"#)],
        &[binary(b"{\"a\":\"\xe9\",\"b\":1}"), binary(b"{\"b\":1,\"a\":\"\xe9\"}")],
        &[binary(b"{\"a\":\"\xe8\",\"b\":1}")],
    ]);
}

/// A gate's state holds these hashes for a month. If one changes, unchanged data proceeds again.
#[test]
fn hashes_are_pinned() {
    let members: Vec<_> =
        (0..200).map(|index| format!(r#""a-long-shared-prefix-{index}":{index}.50"#)).collect();
    let order =
        r#"{"customer":{"name":"Zoë"},"lines":[1,-2.50,1e80,null,true,false],"a":{},"currencyCode":""}"#;
    let hex = |settings, sample: Sample| {
        Gate::new(settings).hash(&sample).map(|byte| format!("{byte:02x}")).concat()
    };
    assert_eq!(
        [
            hex(json!({}), structured("")),
            hex(json!({}), structured(r#""dataref":"s3://a""#)),
            hex(json!({}), binary("x".repeat(200))),
            hex(json!({}), binary("{").labelled("application/json")),
            hex(json!({}), with_data(order)),
            hex(json!({}), with_data(&format!("{{{}}}", members.join(",")))),
            hex(json!({"content": ["data:/lines", "key", "subject"]}), with_data(order)),
        ],
        [
            "917a898a2071af0838b7be3935ab15f7668157e0608a8d2682ae5070dda23651",
            "6244ec4c32a51f07b27ace9c873135a1d63c0db80ba4dd05cc492c22c947fdf4",
            "8385c2119d9c1d2220f03d6aca7daae3f2ff88dcd151dceb5877dd6be2b3037d",
            "3db0249cce73ba79a1c7e7f490f783ebeb354ae2f80e882f9270941965bd5ffa",
            "9ec6ce6364a494a37a7f03922e36d983023a35ff72db3eb5f27cb1fe0105519f",
            "2ec58d2da48e0c3b61d9ed7029362988ca6f42bc227479cfaa2ad2db34daf2ee",
            "9cec024d6a0fb9f28b9824c19e8e8b800a48f4beab539959b04e9cde159f5109"
        ]
    );
}
