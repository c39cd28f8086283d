//! Shows which runs have a dead letter. That is no part of their logs, which may be what cannot be read.

use std::collections::BTreeSet;

use slackwater_engine::RunId;
use slackwater_store::port::Listing;

use super::Service;
use crate::{ApiError, RunObject};

impl Service {
    pub(super) async fn mark_stalled(&self, mut listing: Listing) -> Result<Listing, ApiError> {
        let stalled: BTreeSet<_> = self.store.stalls().await?.into_iter().map(|stall| stall.run).collect();
        listing.runs.iter_mut().for_each(|row| row.stalled = stalled.contains(&row.id));
        Ok(listing)
    }

    pub(super) async fn with_stall(
        &self,
        run: &RunId,
        read: Result<RunObject, ApiError>,
    ) -> Result<RunObject, ApiError> {
        match (read, self.store.stall(run).await?) {
            (Ok(object), stalled) => Ok(slackwater_engine::masked::shown(RunObject { stalled, ..object })),
            (Err(error), None) => Err(error),
            (Err(error), Some(_)) => Err(ApiError {
                message: format!("the run is stalled by a dead letter, and {}", error.message),
                ..error
            }),
        }
    }
}
