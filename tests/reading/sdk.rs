//! cloudevents-sdk as an oracle: where it accepts an event, the gate reads the same attributes.

use cloudevents::{AttributesReader, Data, Event};
use dedup_gate::event::attribute;
use fastrand::Rng;
use proptest::prelude::*;

use crate::spelling::Json;
use crate::support::{Gate, Sample, plain, seeded};

fn text(pattern: &'static str) -> impl Strategy<Value = Json> {
    pattern.prop_map(Json::Text)
}

fn optional(value: impl Strategy<Value = Json>) -> impl Strategy<Value = Json> {
    prop_oneof![1 => Just(Json::Literal("null")), 9 => value]
}

prop_compose! {
    fn envelope()(
        specversion in text("1\\.0|0\\.3"),
        id in text("\\PC{1,20}"),
        source in text("/[a-z/]{0,20}"),
        kind in text("\\PC{1,20}"),
        subject in optional(text("(\\PC|[\"\\\\\n]){1,40}")),
        time in optional(text(
            "(19|20)[01][0-9]-0[1-9]-[12][0-8][Tt ][01][0-9]:[0-5][0-9]:[0-5][0-9](\\.[0-9]{1,12})?([Zz]|[+-][01][0-9]:[0-5][0-9])"
        )),
        extension in optional(prop_oneof![
            text("\\PC{1,20}"),
            Just(Json::Literal("true")),
            (-999..999).prop_map(|tens| Json::Text(format!("{tens}1"))),
        ]),
        data in prop::collection::btree_map("(subject|time|type|data)", text("\\PC{0,20}"), 0..4),
    ) -> Json {
        let members = [
            ("specversion", specversion), ("id", id), ("source", source), ("type", kind), ("subject", subject),
            ("time", time), ("tenant", extension), ("data", Json::Object(data)),
        ];
        Json::Object(members.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

fn in_binary_mode(event: &Event) -> Sample {
    let Some(Data::Json(data)) = event.data() else { panic!("no JSON data in {event}") };
    event.iter().fold(plain(data.to_string()), |sample, (name, value)| {
        sample.header(&format!("ce_{name}"), value.to_string())
    })
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn the_gate_reads_what_the_sdk_reads(envelope in envelope(), seed: u64) {
        let json = envelope.spell(&mut Rng::with_seed(seed));
        let event: Event = serde_json::from_str(&json).unwrap();
        let samples = [plain(json), plain(serde_json::to_vec(&event).unwrap()), in_binary_mode(&event)];
        let mut gate = Gate::default();
        for sample in &samples {
            for name in ["specversion", "id", "source", "type", "subject", "tenant"] {
                let expected = event.iter().find(|(own, _)| *own == name).map(|(_, value)| value.to_string());
                prop_assert_eq!(attribute(&sample.record(), name), expected);
            }
            let expected = event.subject().zip(event.time()).map(|(subject, time)| {
                (subject.as_bytes().to_vec(), i128::from(time.timestamp_nanos_opt().unwrap()))
            });
            prop_assert_eq!(gate.read(sample).ok().map(|(id, facts)| (id, facts.time_ns)), expected);
            prop_assert_eq!(gate.read(sample), gate.read(&samples[0]));
        }
    }
}
