//! Texts, and the hashes that stand for them in events and state.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use serde::{Deserialize, Serialize, Serializer};

/// A BLAKE3 hash. It is hexadecimal in JSON.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hash(pub [u8; 32]);

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&blake3::Hash::from(self.0).to_hex())
    }
}

impl std::str::FromStr for Hash {
    type Err = &'static str;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        blake3::Hash::from_hex(hex.trim())
            .map(|hash| Self(hash.into()))
            .map_err(|_| "a hash is 64 hexadecimal digits")
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:.12}")
    }
}

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() {
            to.collect_str(self)
        } else {
            to.serialize_bytes(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if !from.is_human_readable() {
            return serde_bytes::deserialize(from).map(Self);
        }
        String::deserialize(from)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

/// A text with its hash. Clones share the text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text {
    hash: Hash,
    body: Arc<str>,
}

impl Text {
    pub fn new(body: impl Into<Arc<str>>) -> Self {
        let body = body.into();
        Self {
            hash: Hash::of(body.as_bytes()),
            body,
        }
    }

    pub fn hash(&self) -> Hash {
        self.hash
    }

    pub fn as_str(&self) -> &str {
        &self.body
    }

    pub(crate) fn shared(&self) -> Arc<str> {
        self.body.clone()
    }
}

/// Texts by hash: those that a step may read, and those that it made.
#[derive(Clone, Debug, Default)]
pub struct Texts {
    texts: BTreeMap<Hash, Text>,
    bytes: usize,
    /// By a text's hash and its reader. Otherwise each item of a fan-out would parse the whole list again.
    parsed: Arc<Mutex<BTreeMap<(Hash, String), Parsed>>>,
}

/// The JSON in a text, once a template has asked for it.
pub(crate) type Parsed = Arc<OnceLock<Option<minijinja::Value>>>;

impl Texts {
    /// Stores a text, and returns the hash by which an event can refer to it.
    pub fn add(&mut self, body: impl Into<Arc<str>>) -> Hash {
        self.insert(Text::new(body))
    }

    pub fn insert(&mut self, text: Text) -> Hash {
        let hash = text.hash;
        let bytes = text.body.len();
        if self.texts.insert(hash, text).is_none() {
            self.bytes += bytes;
        }
        hash
    }

    pub fn get(&self, hash: Hash) -> Option<&Text> {
        self.texts.get(&hash)
    }

    /// Readers that may find different JSON in one text must have different names.
    pub(crate) fn parsed(&self, hash: Hash, reader: String) -> Parsed {
        self.all_parsed().entry((hash, reader)).or_default().clone()
    }

    fn all_parsed(&self) -> MutexGuard<'_, BTreeMap<(Hash, String), Parsed>> {
        self.parsed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn retain(&mut self, keep: impl Fn(Hash) -> bool) {
        self.all_parsed().retain(|(hash, _), _| keep(*hash));
        self.texts.retain(|hash, _| keep(*hash));
        self.bytes = self.texts.values().map(|text| text.body.len()).sum();
    }

    /// The total size of the texts.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

/// Looks up a text. A missing text is the caller's mistake, so it is an error rather than an empty string.
pub(crate) fn fetched(texts: &Texts, hash: Hash) -> Result<&Text, String> {
    texts
        .get(hash)
        .ok_or_else(|| format!("the text {hash} is not at hand"))
}

/// A string without its quotes, and any other value as JSON.
#[doc(hidden)]
pub fn bare(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
