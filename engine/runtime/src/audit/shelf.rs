//! A run's texts for one who goes through its log: fetched ahead in batches, and let go so that memory stays flat.

use std::collections::{HashSet, VecDeque};

use gatefold_core::{Hash, RunId, Texts};

use crate::{Engine, Error, Result};

const TEXT_BYTES_KEPT: usize = 4 << 20;
const TEXTS_AHEAD: usize = 512;

pub(super) struct Shelf<'a> {
    pub(super) engine: &'a Engine,
    pub(super) id: &'a RunId,
    pub(super) texts: Texts,
    /// Those that the next events name.
    pub(super) ahead: VecDeque<Hash>,
    /// Those that the store has been seen to have.
    pub(super) checked: HashSet<Hash>,
}

impl<'a> Shelf<'a> {
    pub(super) fn new(engine: &'a Engine, id: &'a RunId) -> Self {
        Self { engine, id, texts: Texts::default(), ahead: VecDeque::new(), checked: HashSet::new() }
    }

    /// Makes sure that it has these, and may let go of any others.
    pub(super) async fn fetch(&mut self, mut wanted: Vec<Hash>) -> Result<()> {
        let is_missing = |texts: &Texts, hash: &Hash| texts.get(*hash).is_none();
        if self.texts.bytes() > TEXT_BYTES_KEPT {
            self.texts.retain(|hash| wanted.contains(&hash));
        }
        loop {
            wanted.retain(|hash| is_missing(&self.texts, hash));
            if wanted.is_empty() {
                return Ok(());
            }
            while self.ahead.front().is_some_and(|hash| self.checked.contains(hash)) {
                self.ahead.pop_front();
            }
            let ahead = self
                .ahead
                .iter()
                .take(TEXTS_AHEAD)
                .filter(|hash| !self.checked.contains(hash) && !wanted.contains(hash));
            let asked: Vec<_> = wanted.iter().chain(ahead).copied().collect();
            // Damage further on must be blamed on the event that it belongs to.
            let blobs = match self.engine.store().blobs(self.id, &asked).await {
                Ok(blobs) => blobs,
                Err(_) => vec![self.engine.store().blob(self.id, asked[0]).await?],
            };
            for text in blobs.into_iter().flatten().flat_map(String::from_utf8) {
                self.checked.insert(self.texts.add(text));
            }
            if is_missing(&self.texts, &asked[0]) {
                return Err(Error::MissingText(self.id.clone(), asked[0]));
            }
        }
    }
}
