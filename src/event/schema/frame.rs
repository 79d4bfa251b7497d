//! Where a record names its schema: before the payload, or in a header.

use std::fmt;

use crate::event::{Invalid, excerpt};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(u32),
    Guid(u128),
}

impl SchemaId {
    /// Also returns the bytes after the id.
    #[inline]
    fn read(bytes: &[u8]) -> Option<(Self, &[u8])> {
        match bytes.split_first()? {
            (0, rest) => {
                let (id, rest) = rest.split_first_chunk()?;
                // Registries count from 1. Four zeros start Apicurio's 8-byte id, or a binary number.
                (*id != [0; 4]).then_some((Self::Number(u32::from_be_bytes(*id)), rest))
            }
            (1, rest) => {
                rest.split_first_chunk().map(|(id, rest)| (Self::Guid(u128::from_be_bytes(*id)), rest))
            }
            _ => None,
        }
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(id) => write!(formatter, "{id}"),
            Self::Guid(guid) => {
                let hex = format!("{guid:032x}");
                write!(
                    formatter,
                    "{}-{}-{}-{}-{}",
                    &hex[..8],
                    &hex[8..12],
                    &hex[12..16],
                    &hex[16..20],
                    &hex[20..]
                )
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SchemaFrame<'a> {
    pub id: SchemaId,
    /// Where the bytes after the id start in the payload. It is 0 when a header holds the id.
    pub start: usize,
    /// What follows the id in the header. Protobuf has its message indexes there.
    pub(super) header_rest: Option<&'a [u8]>,
}

impl<'a> SchemaFrame<'a> {
    pub const VALUE_HEADER: &'static str = "__value_schema_id";
    pub const KEY_HEADER: &'static str = "__key_schema_id";

    /// As in Confluent's deserializers, the header wins. `None` for a payload with neither framing.
    #[inline]
    pub fn find(header: Option<&'a [u8]>, payload: &[u8]) -> Result<Option<Self>, Invalid> {
        let Some(header) = header else {
            let prefix = SchemaId::read(payload);
            return Ok(prefix.map(|(id, rest)| Self {
                id,
                start: payload.len() - rest.len(),
                header_rest: None,
            }));
        };
        let (id, rest) = SchemaId::read(header).ok_or_else(|| {
            Invalid::new(
                "invalid-encoding",
                format!("The schema id header holds no schema id: {}", excerpt(header)),
            )
        })?;
        Ok(Some(Self { id, start: 0, header_rest: Some(rest) }))
    }
}
