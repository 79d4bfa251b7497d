//! Fetches a schema with all that it refers to, and compiles it.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Deserialize;

use super::cache::SchemaAnswer;
use super::http::{RegistryClient, RegistryReply};
use crate::event::Invalid;
use crate::event::schema::{Schema, SchemaId};
use crate::rule::id_text::printable;

/// The limit on a schema and its references together, as the registry sends them.
const MAX_SCHEMA_BYTES: usize = 4 << 20;
const MAX_REFERENCES: usize = 256;
/// The registry's ids are Java integers. No registry gets as far as this one.
const GREATEST_ID: u32 = i32::MAX as u32;

#[derive(Deserialize)]
struct RegisteredSchema {
    schema: String,
    #[serde(rename = "schemaType")]
    schema_type: Option<String>,
    references: Option<Vec<SchemaReference>>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
struct SchemaReference {
    subject: String,
    version: i64,
}

enum FetchError {
    /// The registry gave no definite answer.
    Unavailable(String),
    /// It does not have this.
    Missing(String),
    Unusable(String),
}

/// Also returns the size of the schema's texts. The error says why the registry gave no definite answer.
pub fn fetch(client: &RegistryClient, id: SchemaId) -> Result<(SchemaAnswer, usize), String> {
    let mut fetch = SchemaFetch { client, bytes: 0, seen: HashSet::new(), references: Vec::new() };
    let brief = |text: &str| printable(&text[..text.floor_char_boundary(200)]).into_owned();
    let answer = match fetch.compiled(id) {
        Ok(schema) => Ok(Arc::new(schema)),
        Err(FetchError::Unavailable(why)) => return Err(why),
        Err(FetchError::Missing(what)) => Err(Invalid::new(
            "unknown-schema",
            format!(
                "The schema registry has no {}. Check that schema.registry is the producer's registry",
                brief(&what)
            ),
        )),
        Err(FetchError::Unusable(why)) => {
            Err(Invalid::new("invalid-schema", format!("Cannot use schema {id}: {}", brief(&why))))
        }
    };
    Ok((answer, fetch.bytes))
}

/// Succeeds if the URL leads to a registry that accepts the login.
pub fn probe(client: &RegistryClient) -> Result<(), String> {
    match client.get(&["schemas", "ids", &GREATEST_ID.to_string()], None, MAX_SCHEMA_BYTES)? {
        RegistryReply::NoSuchRoute(why) => Err(why),
        _ => Ok(()),
    }
}

struct SchemaFetch<'a> {
    client: &'a RegistryClient,
    bytes: usize,
    seen: HashSet<SchemaReference>,
    /// Each after those that it refers to.
    references: Vec<String>,
}

impl SchemaFetch<'_> {
    fn compiled(&mut self, id: SchemaId) -> Result<Schema, FetchError> {
        let reply = match id {
            SchemaId::Number(number) if number > GREATEST_ID => RegistryReply::NoSuchSchema,
            SchemaId::Number(_) => self.get(&["schemas", "ids", &id.to_string()], None)?,
            SchemaId::Guid(_) => match self.get(&["schemas", "guids", &id.to_string()], None)? {
                // Older registries have no GUIDs. Waiting for one would let any broken record stop the gate.
                RegistryReply::NoSuchRoute(_) => probe(self.client)
                    .map(|()| RegistryReply::NoSuchSchema)
                    .map_err(FetchError::Unavailable)?,
                reply => reply,
            },
        };
        let root = self.parse(reply, || format!("schema {id}"))?;
        let schema_type = root.schema_type.as_deref().unwrap_or("AVRO");
        // JSON is read without its schema.
        if schema_type != "JSON" {
            self.add_references(&root)?;
        }
        Schema::compile(schema_type, &root.schema, &self.references).map_err(FetchError::Unusable)
    }

    fn add_references(&mut self, schema: &RegisteredSchema) -> Result<(), FetchError> {
        for reference in schema.references.iter().flatten() {
            if !self.seen.insert(reference.clone()) {
                continue;
            }
            if self.seen.len() > MAX_REFERENCES {
                return Err(FetchError::Unusable(format!("it has over {MAX_REFERENCES} references")));
            }
            let SchemaReference { subject, version } = reference;
            let path = ["subjects", subject, "versions", &version.to_string()];
            let reply = match self.get(&path, None)? {
                // Records outlive the versions that were deleted after they were written.
                RegistryReply::NoSuchSchema => self.get(&path, Some("deleted=true"))?,
                reply => reply,
            };
            let referenced = self.parse(reply, || {
                format!("version {version} of {subject}, which the record's schema refers to")
            })?;
            self.add_references(&referenced)?;
            self.references.push(referenced.schema);
        }
        Ok(())
    }

    fn get(&self, path: &[&str], query: Option<&str>) -> Result<RegistryReply, FetchError> {
        self.client.get(path, query, MAX_SCHEMA_BYTES - self.bytes).map_err(FetchError::Unavailable)
    }

    /// `what` names the schema that was asked for.
    fn parse(
        &mut self,
        reply: RegistryReply,
        what: impl Fn() -> String,
    ) -> Result<RegisteredSchema, FetchError> {
        match reply {
            RegistryReply::Found(body) => {
                self.bytes += body.len();
                serde_json::from_slice(&body)
                    .map_err(|_| FetchError::Unavailable(self.client.not_a_registry()))
            }
            RegistryReply::TooLarge => {
                Err(FetchError::Unusable(format!("it is over the limit of {MAX_SCHEMA_BYTES} bytes")))
            }
            RegistryReply::NoSuchSchema => Err(FetchError::Missing(what())),
            RegistryReply::NoSuchRoute(why) => Err(FetchError::Unavailable(why)),
        }
    }
}
