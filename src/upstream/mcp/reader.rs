//! Reads a server's lists on one session, each in a task of its own, so that no list holds up another.
//!
//! A reading waits only briefly for a list. One that takes longer goes on in its task, and is reported late.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::lists::{self, Pages};
use super::request::Request;
use super::session::Session;
use crate::upstream::{Error, ErrorKind, Lists, Origin};
use crate::wire::{Method, Profile, meta};

/// Each list's method, and the key of its items.
pub const LISTS: [(Method, &str); 5] = [
    (Method::ListTools, "tools"),
    (Method::ListPrompts, "prompts"),
    (Method::ListResources, "resources"),
    (Method::ListTemplates, "resourceTemplates"),
    (Method::ListSkills, "skills"),
];
const TOOLS: usize = 0;

/// How long the tools are asked for alone, and each other list. A server may do one thing at a time, and then a list
/// that hangs would block those behind it.
const HEAD_START: [Duration; 2] = [Duration::from_secs(1), Duration::from_millis(200)];
/// How long a reading waits for all the lists other than the tools.
const WAIT: Duration = Duration::from_millis(1200);
/// A child that owes a list and answers nothing else for this long is blocked by that list.
const BLOCKED_AFTER: Duration = Duration::from_secs(8);

type Answer = Result<Pages, Error>;

pub struct Reader {
    pub session: Arc<Session>,
    wanted: [Arc<Notify>; LISTS.len()],
    inbox: tokio::sync::Mutex<Inbox>,
    _tasks: Vec<AbortOnDropHandle<()>>,
}

struct Inbox {
    answers: mpsc::Receiver<(usize, Answer)>,
    /// The answers that have not been reported yet.
    news: [Option<Answer>; LISTS.len()],
    /// The lists that have been asked for and have not answered.
    owed: [bool; LISTS.len()],
    /// Whether the upstream's last listing had tools.
    had_tools: bool,
}

pub fn is_offered(profile: &Profile, list: (Method, &str)) -> bool {
    match list {
        (Method::ListSkills, _) => profile.extension(meta::SKILLS_EXTENSION).is_set(),
        (Method::ListTemplates, _) => profile.has("resources"),
        (_, key) => profile.has(key),
    }
}

impl Reader {
    pub async fn start(original: &Arc<Session>) -> Self {
        let session = original.for_reader();
        let (sender, answers) = mpsc::channel(LISTS.len());
        let wanted: [Arc<Notify>; LISTS.len()] = Default::default();
        let spawn = |(list, (method, key)): (usize, (Method, &'static str))| {
            let (session, wanted, sender) = (session.clone(), wanted[list].clone(), sender.clone());
            let original = Arc::downgrade(original);
            AbortOnDropHandle::new(tokio::spawn(async move {
                loop {
                    wanted.notified().await;
                    // A child that owes a list is not idle.
                    let in_use = original.upgrade();
                    let answer = lists::read_pages(&session, method, key).await;
                    drop(in_use);
                    drop(sender.send((list, answer)).await);
                }
            }))
        };
        let mut tasks: Vec<_> = LISTS.into_iter().enumerate().map(spawn).collect();
        tasks.extend(lists::subscribe(&session).await);
        let inbox = Inbox { answers, news: Default::default(), owed: Default::default(), had_tools: false };
        Self { session, wanted, inbox: inbox.into(), _tasks: tasks }
    }

    /// Asks for every list. It stops at the tools if they fail with an error that `ends_reading`.
    pub async fn read(&self, had_tools: bool, ends_reading: impl Fn(&Error) -> bool) -> Lists {
        let (inbox, link) = (&mut *self.inbox.lock().await, &self.session.link);
        inbox.had_tools = had_tools;
        inbox.take_answers();
        // Some servers have tools without saying so, so all are asked.
        self.ask(inbox, TOOLS, HEAD_START[0]).await;
        if inbox.tools_error().is_some_and(|error| link.is_lost() || ends_reading(error)) {
            return self.report(inbox);
        }
        let (deadline, mut awaited) = (Instant::now() + WAIT, Vec::new());
        for (list, (method, _)) in LISTS.into_iter().enumerate().skip(TOOLS + 1) {
            if !self.is_offered(list) {
                inbox.news[list] = Some(Ok(Pages::default()));
            } else if let Some(reason) = self.session.skipped.reason(method) {
                inbox.news[list] = Some(Err(reason));
            } else if !link.is_lost() && self.ask(inbox, list, HEAD_START[1]).await {
                awaited.push(list);
                let has_exited = |answer: &Answer| {
                    answer.as_ref().is_err_and(|error| error.kind == ErrorKind::Interrupted)
                };
                self.session.skipped.note_asked(
                    method,
                    link.context.is_child()
                        && (link.is_lost() || inbox.news[list].as_ref().is_some_and(has_exited)),
                );
            }
        }
        drop(timeout_at(deadline, inbox.until(|inbox| awaited.iter().all(|list| !inbox.owed[*list]))).await);
        inbox.until(|inbox| !inbox.owed[TOOLS] || self.has_other_news(inbox)).await;
        self.report(inbox)
    }

    /// Whether a list has blocked a child that does one thing at a time. The list is then skipped from now on. A child
    /// that has had calls is left to the check for hung children, since it may only be busy.
    pub async fn is_blocked(&self) -> bool {
        let (session, link) = (&self.session, &self.session.link);
        let unanswered = async || {
            let inbox = &mut *self.inbox.lock().await;
            inbox.take_answers();
            let owed = (TOOLS + 1..LISTS.len()).filter(|list| inbox.owed[*list] && !inbox.owed[TOOLS]);
            owed.map(|list| LISTS[list].0).collect::<Vec<_>>()
        };
        if !link.context.is_child() || link.calls.have_begun() || unanswered().await.is_empty() {
            return false;
        }
        // A child that ignores a list may ignore a ping too, but it has answered this.
        let check = Request::new(Method::ListTools, &|_| {}).within(BLOCKED_AFTER);
        let is_silent =
            session.connection.request(&check).await.is_err_and(|error| error.kind == ErrorKind::TimedOut);
        let unanswered = unanswered().await;
        let is_blocked = is_silent && !link.calls.have_begun() && !unanswered.is_empty();
        if is_blocked {
            session.skipped.note_blocked(&unanswered);
        }
        is_blocked
    }

    /// Waits for a list that a reading did not wait for. It is safe to cancel.
    pub async fn late(&self) -> Lists {
        let inbox = &mut *self.inbox.lock().await;
        inbox.until(|inbox| inbox.news.iter().any(Option::is_some)).await;
        self.report(inbox)
    }

    /// Returns false, and does not wait, if the list still owes its answer to an earlier reading.
    async fn ask(&self, inbox: &mut Inbox, list: usize, patience: Duration) -> bool {
        self.wanted[list].notify_one();
        let is_new = !std::mem::replace(&mut inbox.owed[list], true);
        if is_new {
            drop(timeout(patience, inbox.until(|inbox| !inbox.owed[list])).await);
        }
        is_new
    }

    fn is_offered(&self, list: usize) -> bool {
        is_offered(&self.session.profile, LISTS[list])
    }

    fn has_other_news(&self, inbox: &Inbox) -> bool {
        (TOOLS + 1..LISTS.len()).any(|list| self.is_offered(list) && matches!(inbox.news[list], Some(Ok(_))))
    }

    fn report(&self, inbox: &mut Inbox) -> Lists {
        let is_toolless = !self.is_offered(TOOLS) && !inbox.had_tools && !self.session.link.is_lost();
        if is_toolless && (inbox.owed[TOOLS] || inbox.tools_error().is_some()) {
            inbox.news[TOOLS] = Some(Ok(Pages::default()));
        }
        let fresh_for = inbox.news[TOOLS].as_ref().and_then(|answer| answer.as_ref().ok()?.fresh_for);
        let news =
            std::mem::take(&mut inbox.news).map(|news| news.map(|answer| answer.map(|pages| pages.items)));
        let has_resources = self.session.profile.has("resources");
        let origin = if has_resources && self.session.is_used() { Origin::Used } else { Origin::Untouched };
        Lists { fresh_for, ..Lists::new(self.session.profile.clone(), origin, news) }
    }
}

impl Inbox {
    fn put(&mut self, (list, answer): (usize, Answer)) {
        (self.news[list], self.owed[list]) = (Some(answer), false);
    }

    fn take_answers(&mut self) {
        while let Ok(answer) = self.answers.try_recv() {
            self.put(answer);
        }
    }

    async fn until(&mut self, is_enough: impl Fn(&Self) -> bool) {
        while !is_enough(self) {
            let Some(answer) = self.answers.recv().await else { return std::future::pending().await };
            self.put(answer);
        }
    }

    fn tools_error(&self) -> Option<&Error> {
        self.news[TOOLS].as_ref()?.as_ref().err()
    }
}
