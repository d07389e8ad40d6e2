//! Reads what a server lists in one caller's session, for an upstream where each caller has an account.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::lists::read_pages;
use super::reader::{LISTS, is_offered};
use super::session::Session;
use crate::upstream::{Error, Lists, Origin};

/// A request waits for this reading, so a list other than the tools gets no longer than this.
const WAIT: Duration = Duration::from_secs(2);

pub async fn read(session: &Session) -> Result<Lists, Error> {
    let [(method, key), others @ ..] = LISTS;
    let tools = read_pages(session, method, key).await?;
    let others =
        others.into_iter().map(async |(method, key)| match is_offered(&session.profile, (method, key)) {
            true => {
                Some(timeout(WAIT, read_pages(session, method, key)).await.ok()?.map(|pages| pages.items))
            }
            false => Some(Ok(Vec::new())),
        });
    let mut news = [Some(Ok(tools.items))].into_iter().chain(join_all(others).await);
    Ok(Lists::new(session.profile.clone(), Origin::Used, std::array::from_fn(|_| news.next().flatten())))
}
