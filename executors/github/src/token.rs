//! A job's `github.token`: the stored one that comes nearest to its `permissions`.

use serde_json::Value;
use slackwater_executors::step::Step;
use slackwater_store::Stream;

use crate::{
    Result,
    contexts::{TOKEN, stored_secret},
    plan::Access,
};

const READ_TOKEN: &str = "GITHUB_READ_TOKEN";

pub(crate) async fn token(step: &Step, access: Access) -> Result<Value> {
    match access {
        Access::None => Ok("".into()),
        Access::Write => stored_secret(step, TOKEN).await,
        Access::Read => {
            let narrow = stored_secret(step, READ_TOKEN).await?;
            if narrow != "" {
                return Ok(narrow);
            }
            let wide = stored_secret(step, TOKEN).await?;
            if wide != "" {
                let note =
                    format!("warning: the job asks only to read, and gets {TOKEN} since {READ_TOKEN} is not set\n");
                step.services.print(Stream::Stdout, note.as_bytes()).await;
            }
            Ok(wide)
        }
    }
}
