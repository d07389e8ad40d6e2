//! Each caller's open streams, for what its own upstream sessions send outside any call.

use std::sync::Arc;

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::broadcast;

use crate::upstream::{NodeId, Question, Signal, Unsolicited, Workspace};
use crate::wire::Message;

#[derive(Default)]
pub struct Audience(DashMap<Arc<str>, broadcast::Sender<Arc<Stray>>>);

pub struct Stray {
    pub upstream: Arc<str>,
    pub session: Option<u128>,
    pub workspace: Workspace,
    pub node: Option<NodeId>,
    pub notice: Option<Message>,
    /// The first stream that can answer takes them. If none does, dropping them declines them.
    pub questions: Mutex<Vec<Question>>,
}

impl Audience {
    pub fn offer(&self, Unsolicited { upstream, caller, session, workspace, node, signal }: Unsolicited) {
        let (notice, questions) = match signal {
            Signal::Notice(notice) => (Some(notice), Vec::new()),
            Signal::Questions(questions) => (None, questions),
        };
        if let Some(streams) = self.0.get(&caller) {
            drop(streams.send(Arc::new(Stray {
                upstream,
                session,
                workspace,
                node,
                notice,
                questions: questions.into(),
            })));
        }
    }

    pub fn join(&self, caller: &Arc<str>) -> broadcast::Receiver<Arc<Stray>> {
        self.0.entry(caller.clone()).or_insert_with(|| broadcast::Sender::new(64)).subscribe()
    }

    pub fn sweep(&self) {
        self.0.retain(|_, streams| streams.receiver_count() > 0);
    }
}
