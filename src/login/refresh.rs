//! The refresh grant.

use std::time::Duration;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::clients::Proven;
use super::family::Handle;
use super::grants::{REFRESH, Tokens, required, unknown};
use super::person::Person;
use super::{Authority, Error};
use crate::wire::Form;

/// A new sign-in may void the provider's refresh token a moment before the gateway has saved the next one. So a refusal
/// waits this long for that, before it signs the person out.
const SIGN_IN_WAIT: Duration = Duration::from_secs(2);

impl Authority {
    pub(super) async fn refresh(
        &self,
        client: &Proven,
        form: &Form,
        gone: &CancellationToken,
    ) -> Result<Tokens, Error> {
        let token =
            Handle::parse(required(form, REFRESH)?).filter(|token| token.number > 0).ok_or_else(unknown)?;
        let (mut locked, mut index) = self.lock_family(client, &token, |_| Ok(())).await?;
        // The provider's token that was refused, and why.
        let mut refused: Option<(Option<String>, Error)> = None;
        loop {
            let Person { id, account, families } = &mut locked.person;
            let family = &families[index];
            let views = self.narrow(family.approval.views.clone(), form)?;
            // A higher number is genuine too: a failover of Redis may have lost the last write.
            if token.number < family.next {
                let Some(access) = family.answer(token.number) else {
                    return Err(self.end_for_reuse(client, locked, index).await);
                };
                let next = family.token(token.person, token.number + 1);
                return Ok((self.response(access, Some(next)), id.clone()));
            }
            let checked = match &refused {
                Some((void, refusal)) if *void == account.refresh_token => Err(refusal.clone()),
                _ => self.check(id, account).await,
            };
            let error = match checked {
                // A client that never gets the next token must be able to use this one again.
                Ok(()) if gone.is_cancelled() => Error::request("The client hung up."),
                Ok(()) => return self.advance(client, locked, index, &token, views).await,
                Err(error) if error.is_passing() => error,
                Err(refusal) if refused.is_none() && account.refresh_token.is_some() => {
                    refused = Some((account.refresh_token.clone(), refusal));
                    self.save(&locked).await?;
                    drop(locked);
                    tokio::time::sleep(SIGN_IN_WAIT).await;
                    locked = self.lock(token.person).await?;
                    index = self.find_family(&locked.person, client, &token)?;
                    continue;
                }
                Err(refusal) => {
                    tracing::info!(caller = &**id, why = refusal.why, "a person's sign-ins have ended");
                    self.record(
                        "signed_out",
                        &account.claims,
                        Some(client),
                        json!({ "reason": refusal.why }),
                    );
                    let ended = std::mem::take(&mut locked.person).families;
                    self.save_without(&locked, &ended).await?;
                    return Err(refusal);
                }
            };
            self.save(&locked).await?;
            return Err(error);
        }
    }
}
