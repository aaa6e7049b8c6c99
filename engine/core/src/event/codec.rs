//! The stored form of an event: its kind, its version and its time, then its fields, all in bincode.

use bincode::Options;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Decision, Event, Fact, Observation};
use crate::Time;

/// The error when stored bytes cannot be decoded as an event.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    #[error("its kind ({kind}, version {version}) is unknown to this version of Gatefold")]
    Unknown { kind: u16, version: u8 },
    #[error("it is malformed: {0}")]
    Malformed(String),
}

fn options() -> impl Options {
    bincode::DefaultOptions::new()
        .with_little_endian()
        .with_varint_encoding()
}

pub(crate) fn encode_into(bytes: &mut Vec<u8>, value: &impl Serialize) {
    options()
        .serialize_into(bytes, value)
        .expect("plain data can always be written to memory");
}

/// An event's kind, version and time.
pub(super) type Header = (u16, u8, Time);

/// Decodes from a slice, so that a corrupt length cannot claim more bytes than exist.
fn decode<T: DeserializeOwned>(options: impl Options, bytes: &[u8]) -> Result<T, DecodeError> {
    options
        .deserialize(bytes)
        .map_err(|error| DecodeError::Malformed(error.to_string()))
}

pub(crate) fn decode_exactly<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    decode(options(), bytes)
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
        pub enum $name {
            $($(#[$variant_doc])* $variant { $($(#[$field_doc])* $field: $type),* },)*
        }

        impl $name {
            pub(super) fn encode(&self, time: crate::Time, bytes: &mut Vec<u8>) {
                match self {$(
                    Self::$variant { $($field),* } => {
                        let header: crate::event::codec::Header = ($kind, $version, time);
                        crate::event::encode_into(bytes, &(header, $($field,)*));
                    }
                )*}
            }

            pub(super) fn decode(kind: u16, version: u8, bytes: &[u8]) -> Option<Result<Self, crate::event::DecodeError>> {
                match (kind, version) {
                    $(($kind, $version) => {
                        let fields = crate::event::decode_exactly::<(crate::event::codec::Header, $($type,)*)>(bytes);
                        Some(fields.map(|(_, $($field,)*)| Self::$variant { $($field),* }))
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

    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (kind, version, time): Header = decode(options().allow_trailing_bytes(), bytes)?;
        let fact = Observation::decode(kind, version, bytes)
            .map(|observation| observation.map(Fact::Observed))
            .or_else(|| Decision::decode(kind, version, bytes).map(|decision| decision.map(Fact::Decided)))
            .ok_or(DecodeError::Unknown { kind, version })??;
        Ok(Self { time, fact })
    }
}
