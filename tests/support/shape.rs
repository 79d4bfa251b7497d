//! The bytes that an [`Event`] travels as.

use fastrand::Rng;

use super::{Event, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keying {
    Subject,
    /// No key, as Dapr sends, so an id's events land in any partition.
    Keyless,
    /// A key that has nothing to do with the id.
    Unrelated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// An order with a customer and two lines, in about 490 bytes.
    Structured,
    /// The same order in binary mode, with ten headers.
    Binary,
    /// As short as a CloudEvent gets.
    Small,
    /// An order with about this many bytes of lines.
    Large(usize),
    /// A subject of 1 KiB.
    LongId,
    Pretty,
    /// With a note in which nearly every character is escaped.
    Escaped,
}

const TYPE: &str = "com.example.order.updated";

impl Shape {
    /// Member order differs from one delivery to the next.
    pub fn render(self, event: Event, keying: Keying) -> Record {
        let subject = match self {
            Self::LongId => format!("{:/>1024}", event.subject()),
            _ => event.subject(),
        };
        let mut delivery = Rng::with_seed(event.serial.into());
        let stated = (!event.is_broken()).then_some(subject.as_str());
        let mut record = match self {
            Self::Binary => binary(event, stated, self.order(event, &mut delivery)),
            Self::Small => Record::new(small(event, stated)),
            Self::Pretty => Record::new(indent(&self.structured(event, stated, &mut delivery))),
            _ => Record::new(self.structured(event, stated, &mut delivery)),
        };
        record.key = match keying {
            Keying::Subject => Some(subject.into()),
            Keying::Keyless => None,
            Keying::Unrelated => Some(format!("tenant-{}", delivery.u8(..)).into()),
        };
        record
    }

    fn structured(self, event: Event, subject: Option<&str>, delivery: &mut Rng) -> String {
        let data = self.order(event, delivery);
        let (name, subject) = subject_member(subject);
        shuffled_object(
            delivery,
            &mut [
                r#""specversion":"1.0","source":"/shop/orders","datacontenttype":"application/json""#,
                &format!(r#""id":"{event}","type":"{TYPE}""#),
                &format!(r#""{name}":"{subject}""#),
                &[r#""time":""#, &event.rfc3339(), "\""].concat(),
                &[r#""data":"#, &data].concat(),
            ],
        )
    }

    fn order(self, event: Event, delivery: &mut Rng) -> String {
        let mut content = Rng::with_seed(u64::from(event.id) << 32 | u64::from(event.content));
        let customer = content.u32(100_000..1_000_000);
        let line_count = if let Self::Large(bytes) = self { bytes / 48 } else { 2 };
        let lines: Vec<_> = (0..line_count).map(|_| line(&mut content)).collect();
        let status = ["created", "paid", "packed", "shipped"][content.usize(..4)];
        let note = if self == Self::Escaped {
            r#"\u00e5\u00e4\u00f6\n\"\\\/\ud83d\ude00\t"#.repeat(8)
        } else {
            "Leave at the front door".into()
        };
        shuffled_object(
            delivery,
            &mut [
                &format!(r#""number":{},"revision":{}"#, event.id, event.content),
                &format!(r#""status":"{status}","currency":"EUR","note":"{note}""#),
                &format!(r#""customer":{{"name":"Customer {customer}","email":"c{customer}@example.com"}}"#),
                &[r#""lines":["#, &lines.join(","), "]"].concat(),
            ],
        )
    }
}

fn line(content: &mut Rng) -> String {
    let (sku, quantity, cents) = (content.u32(10_000..100_000), content.u8(1..10), content.u32(1000..10_000));
    format!(r#"{{"sku":"SKU-{sku}","quantity":{quantity},"price":{}.{:02}}}"#, cents / 100, cents % 100)
}

fn shuffled_object(delivery: &mut Rng, members: &mut [&str]) -> String {
    delivery.shuffle(members);
    ["{", &members.join(","), "}"].concat()
}

fn subject_member(subject: Option<&str>) -> (&str, &str) {
    subject.map_or(("comment", "no subject"), |subject| ("subject", subject))
}

fn small(event: Event, subject: Option<&str>) -> String {
    let ((name, subject), time) = (subject_member(subject), event.rfc3339());
    format!(
        r#"{{"specversion":"1.0","id":"{event}","type":"o","{name}":"{subject}","time":"{time}","data":{}}}"#,
        event.content
    )
}

fn binary(event: Event, subject: Option<&str>, data: String) -> Record {
    let (name, subject) = subject_member(subject);
    Record::new(data)
        .with_header("ce_specversion", "1.0")
        .with_header("ce_id", event.to_string())
        .with_header("ce_source", "/shop/orders")
        .with_header("ce_type", TYPE)
        .with_header(&format!("ce_{name}"), subject)
        .with_header("ce_time", event.rfc3339())
        .with_header("ce_dataschema", "https://example.com/order.json")
        .with_header("ce_tenant", "north")
        .with_header("content-type", "application/json")
        .with_header("traceparent", format!("00-{0:032x}-{0:016x}-00", u64::from(event.serial) + 1))
}

/// None of the generated strings holds a bracket or a comma, so there is no need to parse.
fn indent(json: &str) -> String {
    let (mut pretty, mut depth) = (String::new(), 0);
    let new_line = |pretty: &mut String, depth: usize| {
        pretty.push('\n');
        pretty.extend(std::iter::repeat_n("  ", depth));
    };
    for character in json.replace("\":", "\": ").chars() {
        if matches!(character, '}' | ']') {
            depth -= 1;
            new_line(&mut pretty, depth);
        }
        pretty.push(character);
        if matches!(character, '{' | '[' | ',') {
            depth += usize::from(character != ',');
            new_line(&mut pretty, depth);
        }
    }
    pretty
}
