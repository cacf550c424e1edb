//! Each feature's share of a model's gain, for `inspect`.

use serde::{Deserialize, Serialize};

use crate::operator::{Batch, Derive, Outputs};
use crate::results::inspect;

#[derive(Serialize, Deserialize)]
pub struct Importances;

operator!(Importances, "importances", "add up the gains");

impl Derive for Importances {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let (model, _) = super::state::model(&variant.states[0])?;
            let (columns, shares) = model.importances();
            Ok(inspect::figures(columns, Vec::new(), shares))
        })
    }
}
