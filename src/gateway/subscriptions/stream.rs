//! An open listening stream: what wakes it, and what it then sends.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use tokio::sync::{Mutex, broadcast};
use tokio::time::{Instant, sleep, sleep_until};

use super::audience::{Audience, Stray};
use crate::access::Caller;
use crate::gateway::bridge::{Recipient, TaskIds};
use crate::gateway::incoming::Reader;
use crate::gateway::request::Out;
use crate::gateway::sessions::{Inbox, Session};
use crate::gateway::state::{ClientId, Core, Person, Scope};
use crate::upstream::Question;
use crate::view::Declaration;
use crate::wire::json::Val;
use crate::wire::{self, ClientCapabilities, Fields, Method, Rope, meta};

/// Each list that can change: its key in the filter of `subscriptions/listen`, and its notice.
pub const LISTS: [(&str, Method); 3] = [
    ("toolsListChanged", Method::ToolsChanged),
    ("promptsListChanged", Method::PromptsChanged),
    ("resourcesListChanged", Method::ResourcesChanged),
];

/// How soon a stream notices that its token's signing key was withdrawn.
const RENEW_EVERY: Duration = Duration::from_secs(10);
/// A client that is told of a change may read the list from another replica, which gets this long to have it too.
const CATCHING_UP: Duration = Duration::from_secs(1);

/// Held while a stream's view is built.
static PREPARING: Mutex<()> = Mutex::const_new(());

pub struct Stream<'a> {
    core: &'static Core,
    caller: Arc<Caller>,
    client: ClientId,
    declared: &'a Declaration,
    inbox: &'a Inbox,
    /// The id of a `subscriptions/listen` request, which each of its messages repeats.
    id: Val<'a>,
    pub session: Option<&'a Session>,
    /// Those of its request, where an upstream may need them to list for the caller's account.
    headers: Option<HeaderMap>,
    pub wanted: [bool; 3],
    digests: [u64; 3],
    swapped: tokio::sync::watch::Receiver<()>,
    strays: broadcast::Receiver<Arc<Stray>>,
    /// Set once any upstream takes accounts, with the news of the caller's.
    person: Option<(Arc<Person>, tokio::sync::watch::Receiver<()>)>,
}

impl<'a> Stream<'a> {
    pub fn new(
        core: &'static Core,
        audience: &Audience,
        Reader { caller, headers }: Reader<'_>,
        client: ClientId,
        declared: &'a Declaration,
        inbox: &'a Inbox,
        id: Val<'a>,
    ) -> Self {
        let strays = audience.join(&caller.id);
        let mut swapped = core.swapped.subscribe();
        // The snapshot may have been swapped since the view was resolved.
        swapped.mark_changed();
        Self {
            core,
            caller: caller.clone(),
            client,
            declared,
            inbox,
            id,
            session: None,
            headers: headers
                .filter(|_| core.current().policy.upstreams().any(|upstream| upstream.is_personal()))
                .cloned(),
            wanted: [true; 3],
            digests: [0; 3],
            swapped,
            strays,
            person: None,
        }
    }

    /// Changes of the lists count from how they are in this view.
    pub fn start_from(&mut self, scope: &Scope) {
        self.digests = digests(scope);
    }

    /// Ends when the gateway stops, or the caller's credential does.
    pub async fn run(&mut self, out: &Out) {
        let mut renewal = Instant::now();
        loop {
            let mut is_swapped = false;
            let news = tokio::select! {
                biased;
                () = closed(self.core, self.session) => return,
                _ = self.swapped.changed() => {
                    is_swapped = true;
                    None
                }
                () = account_changed(&mut self.person) => {
                    is_swapped = true;
                    None
                }
                () = sleep_until(renewal) => None,
                stray = self.strays.recv() => Some(stray.map(|stray| self.stray(&stray)).unwrap_or_default()),
                message = self.inbox.next() => Some(vec![message]),
            };
            let messages = match news {
                Some(messages) => messages,
                None => {
                    let Some(next) = self.renew().await else { return };
                    renewal = next;
                    if is_swapped {
                        Box::pin(self.prepare_view()).await;
                    }
                    let changes = self.changes();
                    if !changes.is_empty() && self.core.cluster.get().is_some() {
                        sleep(CATCHING_UP).await;
                    }
                    changes
                }
            };
            for message in messages {
                out.emit(message).await;
            }
        }
    }

    /// Takes the caller's present grant, and says when to ask again. `None` if it is no longer let in, or its
    /// home has moved.
    async fn renew(&mut self) -> Option<Instant> {
        if let Some(cluster) = self.core.cluster.get()
            && cluster.has_moved(&self.caller.id).await
        {
            return None;
        }
        (self.caller, _) = Box::pin(self.core.reauthorize(&self.caller)).await.ok()?;
        let left = self.caller.expires.map(|end| end.duration_since(SystemTime::now()).unwrap_or_default());
        Some(Instant::now() + left.unwrap_or(RENEW_EVERY).min(RENEW_EVERY))
    }

    /// Reads what the caller's own accounts list, and has the stream follow those from now on.
    pub async fn prepare_accounts(&mut self) {
        if self.core.current().overlays.is_none() {
            self.person = None;
        } else {
            let person = self.core.people.person(&self.caller.id);
            self.person.get_or_insert_with(|| (person.clone(), person.changed.subscribe()));
            self.core
                .prepare_for(
                    Reader { caller: &self.caller, headers: self.headers.as_ref() },
                    self.declared,
                    None,
                )
                .await;
        }
    }

    /// A swap wakes every stream, and each may need a view of its own. They are built one at a time, and not on
    /// the threads that serve calls.
    async fn prepare_view(&mut self) {
        self.prepare_accounts().await;
        let (core, caller, declared) = (self.core, self.caller.clone(), self.declared.clone());
        let _turn = PREPARING.lock().await;
        let prepare = move || drop(core.scope(&caller, &declared).map(|scope| digests(&scope)));
        drop(tokio::task::spawn_blocking(prepare).await);
    }

    /// A notice for each list of this view that has changed.
    pub fn changes(&mut self) -> Vec<Rope> {
        // What has put the caller's catalog out of date wakes this stream again.
        let Some(snapshot) = self.core.prepared_for(&self.caller, false) else { return Vec::new() };
        let now = Scope::new(snapshot, &self.caller, self.declared).map_or([0; 3], |scope| digests(&scope));
        // A session's streams share what it has heard, so that only one of them tells it.
        let before = match self.session {
            Some(session) => session.state.lock().digests.replace(now).unwrap_or(now),
            None => std::mem::replace(&mut self.digests, now),
        };
        let changed = (0..LISTS.len()).filter(|list| self.wanted[*list] && before[*list] != now[*list]);
        changed.map(|list| self.notification(LISTS[list].1, |_| {})).collect()
    }

    fn stray(&self, stray: &Stray) -> Vec<Rope> {
        let session_id = self.session.and_then(|session| session.id);
        let Ok(scope) = self.core.scope(&self.caller, self.declared) else { return Vec::new() };
        let directory = scope.directory();
        let server = directory
            .catalog
            .server(&stray.upstream)
            .filter(|server| scope.view.servers(directory).contains(server));
        let Some(server) = server.filter(|_| stray.session.is_none() || stray.session == session_id) else {
            return Vec::new();
        };
        let upstream = &directory.catalog.servers[server].upstream;
        let requester = self.core.workspaces.requester(&self.client, upstream);
        if requester.workspace != stray.workspace {
            return Vec::new();
        }
        if stray.notice.as_ref().is_some_and(|notice| notice.method() == Method::ResourcesChanged) {
            // The catalog announces what is not this caller's alone.
            let private = upstream.private_session(&self.caller.id, &requester).is_some();
            return Vec::from_iter(
                (private && self.wanted[2]).then(|| self.notification(Method::ResourcesChanged, |_| {})),
            );
        }

        let Some(session) = self.session else { return Vec::new() };
        let ids = TaskIds {
            sealer: &self.core.sealer,
            caller: &self.caller.id,
            upstream: &stray.upstream,
            node: stray.node,
        };
        let recipient = Recipient::of_session(session, ids);
        let can_answer = |question: &mut Question| {
            ClientCapabilities(session.capabilities.root())
                .check(question.method, question.params.root())
                .is_ok()
        };
        let mut messages: Vec<Rope> = stray
            .questions
            .lock()
            .extract_if(.., can_answer)
            .map(|question| recipient.ask(session, question).1)
            .collect();
        messages.extend(stray.notice.as_ref().and_then(|notice| recipient.notice(notice)));
        messages
    }

    pub fn notification(&self, method: Method, params: impl FnOnce(&mut Fields<'_>)) -> Rope {
        wire::notification(method.as_str(), |out| {
            params(out);
            tag(self.id, out);
        })
    }
}

pub fn tag(subscription: Val<'_>, out: &mut Fields<'_>) {
    if subscription.exists() {
        out.key("_meta").fields(|meta| _ = meta.key(meta::SUBSCRIPTION_ID).value(subscription));
    }
}

/// A session's stream outlasts its calls, whose questions it may have to carry.
pub async fn closed(core: &Core, session: Option<&Session>) {
    core.closing.cancelled().await;
    while session.is_some_and(Session::has_calls) {
        sleep(Duration::from_millis(20)).await;
    }
}

async fn account_changed(person: &mut Option<(Arc<Person>, tokio::sync::watch::Receiver<()>)>) {
    match person {
        Some((person, changed)) => {
            tokio::select! { _ = changed.changed() => {}, () = person.until_due() => {} }
        }
        None => std::future::pending().await,
    }
}

fn digests(scope: &Scope) -> [u64; 3] {
    scope.view.digests(scope.directory())
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        if self.session.is_some() {
            self.core.workspaces.note_left(&self.client, &self.core.current().policy);
        }
    }
}
