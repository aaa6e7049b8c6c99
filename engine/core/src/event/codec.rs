//! The stored form of an event: its kind, its version and its time, then its fields, all in bincode.

use bincode::Options;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Decision, Event, Fact, Observation};
use crate::Time;

/// Stored bytes that this version cannot take for an event.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    #[error("its kind ({kind}, version {version}) is unknown to this version of Gatefold")]
    Unknown { kind: u16, version: u8 },
    #[error("it is malformed: {0}")]
    Malformed(String),
}

fn options() -> impl Options {
    bincode::DefaultOptions::new().with_little_endian().with_varint_encoding()
}

pub(crate) fn encode_into(bytes: &mut Vec<u8>, value: &impl Serialize) {
    options().serialize_into(bytes, value).expect("plain data can always be written to memory");
}

/// Decodes from the front of `bytes`. No length in them can claim more memory than they take themselves.
fn decode_next<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T, DecodeError> {
    let limited = options().with_limit(bytes.len() as u64);
    limited.deserialize_from(bytes).map_err(|error| DecodeError::Malformed(error.to_string()))
}

pub(crate) fn decode_exactly<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T, DecodeError> {
    let value = decode_next(&mut bytes)?;
    if bytes.is_empty() { Ok(value) } else { Err(DecodeError::Malformed("bytes are left over".into())) }
}

/// Declares an enum of events in which each variant has a fixed `(kind, version)`, so that the stored form
/// does not depend on the order of the variants.
macro_rules! events {
    ($(#[$doc:meta])* $name:ident {$(
        $(#[$variant_doc:meta])*
        ($kind:literal, $version:literal) $variant:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty),* $(,)? }
    )*}) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
        #[serde(tag = "type", rename_all = "snake_case")]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant { $($(#[$field_doc])* $field: $type),* },)*
        }

        impl $name {
            pub(super) fn encode(&self, time: crate::Time, bytes: &mut Vec<u8>) {
                match self {$(
                    Self::$variant { $($field),* } => {
                        let header: (u16, u8, _) = ($kind, $version, time);
                        super::encode_into(bytes, &(header, $($field,)*));
                    }
                )*}
            }

            pub(super) fn decode(kind: u16, version: u8, bytes: &[u8]) -> Option<Result<Self, super::DecodeError>> {
                match (kind, version) {
                    $(($kind, $version) => {
                        Some(super::decode_exactly(bytes).map(|($($field,)*)| Self::$variant { $($field),* }))
                    })*
                    _ => None,
                }
            }
        }
    };
}

impl Event {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(128);
        match &self.fact {
            Fact::Observed(observation) => observation.encode(self.time, &mut bytes),
            Fact::Decided(decision) => decision.encode(self.time, &mut bytes),
        }
        bytes
    }

    pub fn decode(mut bytes: &[u8]) -> Result<Self, DecodeError> {
        let (kind, version, time): (u16, u8, Time) = decode_next(&mut bytes)?;
        let fact = Observation::decode(kind, version, bytes)
            .map(|observation| observation.map(Fact::Observed))
            .or_else(|| Decision::decode(kind, version, bytes).map(|decision| decision.map(Fact::Decided)))
            .ok_or(DecodeError::Unknown { kind, version })??;
        Ok(Self { time, fact })
    }
}
