//! Reads all that a server offers, page by page, and asks it to say when that changes.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::request::Request;
use super::session::Session;
use crate::generator::{Generator, Step};
use crate::upstream::{Backoff, Error, Lists};
use crate::wire::json::Json;
use crate::wire::{Fields, Method, code, meta};

const PAGE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PAGES: usize = 2000;
const MAX_LIST_BYTES: usize = 64 << 20;
const ACKNOWLEDGEMENT_WAIT: Duration = Duration::from_millis(250);
/// A subscription that has lasted this long is renewed without delay.
const SETTLED: Duration = Duration::from_secs(5);

/// A subscription to changes of the lists, with the session that it runs on.
pub type Subscription = (Arc<Session>, AbortOnDropHandle<()>);

#[derive(Default)]
pub struct Pages {
    pub items: Vec<Json>,
    fresh_for: Option<Duration>,
}

pub async fn read(session: &Session, had_tools: bool) -> Result<Lists, Error> {
    let profile = &session.profile;
    let tools = match read_pages(session, Method::ListTools, "tools").await {
        // Some servers have tools without saying so, so all are asked.
        Err(_) if !profile.has("tools") && !session.link.is_lost() && !had_tools => Pages::default(),
        pages => pages?,
    };
    let other = async |is_offered: bool, method: Method, key: &str| match is_offered {
        true => read_pages(session, method, key).await.map(|pages| pages.items),
        false => Ok(Vec::new()),
    };
    Ok(Lists {
        prompts: other(profile.has("prompts"), Method::ListPrompts, "prompts").await,
        resources: other(profile.has("resources"), Method::ListResources, "resources").await,
        templates: other(profile.has("resources"), Method::ListTemplates, "resourceTemplates").await,
        skills: other(profile.extension(meta::SKILLS_EXTENSION).is_set(), Method::ListSkills, "skills").await,
        profile: profile.clone(),
        tools: tools.items,
        fresh_for: tools.fresh_for,
    })
}

/// The items under `key` on every page. A method that the server lacks gives none.
pub async fn read_pages(session: &Session, method: Method, key: &str) -> Result<Pages, Error> {
    let (mut pages, mut size) = (Pages::default(), 0);
    let (mut cursor, mut seen) = (None::<String>, HashSet::new());
    for page in 0..MAX_PAGES {
        let params = |params: &mut Fields<'_>| {
            cursor.iter().for_each(|cursor| _ = params.key("cursor").string(cursor))
        };
        let reply =
            match session.request(&Request::new(method, &params).within(PAGE_TIMEOUT)).await?.into_result() {
                Err(error) if error.code == code::METHOD_NOT_FOUND && page == 0 => return Ok(pages),
                reply => reply
                    .map_err(|error| Error::refused(method, &session.link.context.redactor.error(error)))?,
            };
        let (result, items) = (reply.result(), reply.result().get(key));
        // Go writes an empty list as null.
        if !items.is_array() && !items.is_null() {
            return Err(Error::invalid(format!("its {} result has no `{key}` array", method.as_str())));
        }
        size += result.raw().len();
        if size > MAX_LIST_BYTES {
            return Err(Error::invalid(format!("its list of {key} is larger than the limit of 64 MiB")));
        }
        // Copies, so that an item does not hold on to a network buffer.
        pages.items.extend(items.items().filter_map(|item| Json::parse(item.raw().to_vec().into()).ok()));
        pages.fresh_for = pages.fresh_for.or(result.get("ttlMs").as_number().map(Duration::from_millis));
        cursor =
            result.get("nextCursor").as_string().filter(|next| !next.is_empty() && seen.insert(next.clone()));
        if cursor.is_none() {
            return Ok(pages);
        }
        tokio::task::yield_now().await;
    }
    Err(Error::invalid(format!("its list of {key} has more than {MAX_PAGES} pages")))
}

/// Asks a modern server for notices of change. The link itself acts on them.
pub async fn subscribe(session: &Arc<Session>) -> Option<Subscription> {
    let announced = |list: &&str| session.profile.capabilities().get(list).get("listChanged").is_true();
    let lists: Vec<&str> = ["tools", "prompts", "resources"].into_iter().filter(announced).collect();
    if !session.is_modern() || lists.is_empty() {
        return None;
    }
    let (first, acknowledged) = oneshot::channel::<()>();
    let listener = session.clone();
    let task = tokio::spawn(async move {
        let (mut first, mut backoff) = (Some(first), Backoff::up_to(Duration::from_secs(60)));
        while !listener.link.is_lost() {
            let (session, lists, since) = (listener.clone(), lists.clone(), Instant::now());
            let mut notices = Generator::new(|signals| async move {
                let filter = |filter: &mut Fields<'_>| {
                    lists.iter().for_each(|list| _ = filter.key(&format!("{list}ListChanged")).raw("true"))
                };
                session.listen(&filter, &signals).await
            });
            let mut was_open = false;
            while let Step::Item(_) = notices.next().await {
                // A change may have fallen between two subscriptions.
                if !std::mem::replace(&mut was_open, true) && first.take().is_none() {
                    listener.link.context.stale.notify_one();
                }
            }
            first = None;
            if was_open {
                listener.link.context.stale.notify_one();
            }
            if since.elapsed() > SETTLED {
                backoff.reset();
            }
            sleep(backoff.fail()).await;
        }
    });
    drop(timeout(ACKNOWLEDGEMENT_WAIT, acknowledged).await);
    Some((session.clone(), AbortOnDropHandle::new(task)))
}
