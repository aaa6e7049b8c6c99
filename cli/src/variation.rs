//! The flags by which `whatif` and `fork` change a run.

use std::sync::Arc;

use gatefold::Variation;
use gatefold_modes::load_from;

use crate::failure::Failure;
use crate::session::Session;
use crate::setup::pair;

#[derive(clap::Args)]
pub(crate) struct VariationFlags {
    /// Another mode, by its name or its file [default: the one that the run pinned]
    #[arg(long)]
    mode: Option<String>,
    /// Another value for one of the mode's inputs; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    input: Vec<(String, String)>,
}

impl VariationFlags {
    pub(crate) fn values(&self) -> impl Iterator<Item = &str> {
        self.input.iter().map(|(_, value)| value.as_str())
    }

    pub(crate) fn load(&self, session: &Session) -> Result<Variation, Failure> {
        let mut variation = Variation::default();
        variation.inputs = self.input.iter().cloned().collect();
        if let Some(mode) = &self.mode {
            variation.workflow =
                Some(Arc::new(load_from(&session.config()?.mode_folders, mode, session.engine.limits())?));
        }
        Ok(variation)
    }
}
