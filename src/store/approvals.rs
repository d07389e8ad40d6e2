//! Calls that wait for a person, and the decisions on them, where every replica finds them.
//!
//! Each has a small record under the digest of the call, which a retry reads, and a second one with the arguments,
//! which only the page reads. Lists name them and keep their number within bounds: one of all that concern
//! approvers, and one for each caller of those that need only a confirmation. All records are encrypted.

use std::io;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::{Kv, Sealer, short_digest, unix_time};

/// Names the format of every record, and starts its key.
const USAGE: &str = "approvals-1";
const SHARED: Room = Room { for_caller: 20, in_all: 1000, bytes: 128 << 20 };
const PRIVATE: Room = Room { for_caller: 100, in_all: usize::MAX, bytes: 16 << 20 };
/// A confirmation that is younger may still have its form open.
const YIELDS_AFTER: Duration = Duration::from_mins(10);

/// This process's changes of a list take turns, or all but one of a burst would fail and start again.
static TURNS: [Mutex<()>; 17] = [const { Mutex::const_new(()) }; 17];

#[derive(Clone, Copy)]
pub struct Approvals {
    pub kv: &'static Kv,
    pub sealer: &'static Sealer,
}

/// What one list may hold.
struct Room {
    for_caller: usize,
    in_all: usize,
    bytes: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Approval {
    /// Names it in links. The same call gets another when it is asked about again.
    pub id: String,
    /// Of the caller, the tool, the arguments and whose agreement they need.
    pub digest: String,
    pub caller: Person,
    pub tool: String,
    pub upstream: String,
    /// The start of the arguments, by which a list tells calls apart.
    pub preview: String,
    /// Both are the time since 1970.
    pub asked: Duration,
    pub expires: Duration,
    /// Set until the caller's own person has agreed. It is the key of the elicitation, which no model is shown.
    pub confirmation: Option<String>,
    /// For each approval that is still missing, the roles that may give it.
    pub missing: Vec<Vec<String>>,
    pub approvers: Vec<Consent>,
    pub denial: Option<Denial>,
    pub is_denial_told: bool,
    /// How the last request for the same call ended, if it was denied.
    pub earlier_denial: Option<Denial>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Consent {
    pub person: Person,
    /// The digest of the key that they signed in with, if they used one.
    pub key: Option<[u8; 32]>,
    /// The entries of `missing` that they met.
    pub met: Vec<Vec<String>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Person {
    pub id: String,
    pub name: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Denial {
    pub by: Person,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Unconfirmed,
    Unapproved,
    Granted,
    Denied,
}

/// Why no more can wait.
pub enum Full {
    /// With how many of its own wait.
    ForCaller(usize),
    ForAll,
}

#[derive(Clone, Serialize, Deserialize)]
struct Listed {
    id: String,
    digest: String,
    /// The digest of its caller.
    owner: String,
    bytes: usize,
    expires: Duration,
    /// From when it gives way to its caller's next request, if the list is full.
    yields: Duration,
}

impl Approval {
    pub fn standing(&self) -> Standing {
        match self {
            Self { denial: Some(_), .. } => Standing::Denied,
            Self { confirmation: Some(_), .. } => Standing::Unconfirmed,
            _ if self.missing.is_empty() => Standing::Granted,
            _ => Standing::Unapproved,
        }
    }

    /// Absent if it concerns approvers, and so is in the shared list.
    fn owner_of_list(&self) -> Option<&str> {
        (self.missing.is_empty() && self.approvers.is_empty()).then_some(&self.caller.id)
    }

    pub fn time_left(&self) -> Duration {
        self.expires.saturating_sub(unix_time())
    }
}

impl Approvals {
    pub async fn of_call(self, digest: &str) -> io::Result<Option<Approval>> {
        let (_, approval) = self.read::<Approval>(&call_key(digest)).await?;
        Ok(approval.filter(|approval| !approval.time_left().is_zero()))
    }

    /// Among those that concern approvers, and `viewer`'s own confirmations.
    pub async fn by_id(self, id: &str, viewer: &str) -> io::Result<Option<Approval>> {
        match self.listed(viewer).await?.iter().find(|listed| listed.id == id) {
            Some(listed) => self.of_listed(listed).await,
            None => Ok(None),
        }
    }

    /// All that [`by_id`](Self::by_id) could give.
    pub async fn all(self, viewer: &str) -> io::Result<Vec<Approval>> {
        let mut all = Vec::new();
        for listed in self.listed(viewer).await? {
            all.extend(self.of_listed(&listed).await?);
        }
        Ok(all)
    }

    pub async fn arguments(self, id: &str) -> io::Result<Option<String>> {
        Ok(self.read(&arguments_key(id)).await?.1)
    }

    /// Returns false if the same call has one already. It must run to its end, or it leaves a record that no list names.
    pub async fn add(self, approval: &Approval, arguments: &str) -> io::Result<Result<bool, Full>> {
        let (key, ttl) = (call_key(&approval.digest), Some(approval.time_left()));
        let (stored, known) = self.read::<Approval>(&key).await?;
        if known.is_some_and(|known| !known.time_left().is_zero())
            || !self
                .kv
                .compare_and_set(&key, stored.as_deref(), Some(&self.seal(&key, approval)?), ttl)
                .await?
        {
            return Ok(Ok(false));
        }
        let listed = self.enlist(approval, arguments).await;
        if !matches!(listed, Ok(Ok(()))) {
            self.delete(&approval.digest, &approval.id).await?;
        }
        Ok(listed?.map(|()| true))
    }

    /// Lets it give way to its caller's next request.
    pub async fn release(self, approval: &Approval) -> io::Result<()> {
        let release = |list: &mut Vec<Listed>| {
            list.iter_mut()
                .filter(|listed| listed.id == approval.id)
                .for_each(|it| it.yields = Duration::ZERO);
        };
        self.change_list(approval, release).await
    }

    /// Gives it as `change` has left it. Absent if it has gone, or if `change` returns false.
    pub async fn change(
        self,
        known: &Approval,
        change: impl Fn(&mut Approval) -> bool,
    ) -> io::Result<Option<Approval>> {
        let key = call_key(&known.digest);
        loop {
            let (stored, approval) = self.read::<Approval>(&key).await?;
            let approval = approval.filter(|it| it.id == known.id && !it.time_left().is_zero());
            let Some(approval) = approval.and_then(|mut it| change(&mut it).then_some(it)) else {
                return Ok(None);
            };
            let (sealed, ttl) = (self.seal(&key, &approval)?, Some(approval.time_left()));
            if self.kv.compare_and_set(&key, stored.as_deref(), Some(&sealed), ttl).await? {
                return Ok(Some(approval));
            }
        }
    }

    /// Removes it, and gives it as it last stood. Of several who take it, only one gets it.
    pub async fn take(self, known: &Approval) -> io::Result<Option<Approval>> {
        let known = known.clone();
        let work = tokio::spawn(async move {
            let taken = self.delete(&known.digest, &known.id).await?;
            // An entry that is left behind expires, and must not cost the taker what it has taken.
            if taken.is_some() {
                drop(self.change_list(&known, |list| list.retain(|listed| listed.id != known.id)).await);
            }
            Ok(taken.filter(|approval| !approval.time_left().is_zero()))
        });
        work.await?
    }

    /// Whether this is the first time that `token` is claimed within `lifetime`.
    pub async fn claim(self, token: &[u8], lifetime: Duration) -> io::Result<bool> {
        let key = format!("{USAGE}:claim:{}", short_digest(token));
        self.kv.compare_and_set(&key, None, Some(b"1"), Some(lifetime)).await
    }

    async fn enlist(self, approval: &Approval, arguments: &str) -> io::Result<Result<(), Full>> {
        let is_private = approval.owner_of_list().is_some();
        let new = Listed {
            id: approval.id.clone(),
            digest: approval.digest.clone(),
            owner: short_digest(&approval.caller.id),
            bytes: arguments.len(),
            expires: approval.expires,
            yields: if is_private { approval.asked + YIELDS_AFTER } else { approval.expires },
        };
        let room = if is_private { PRIVATE } else { SHARED };
        match self.change_list(approval, |list| room.admit(list, new.clone())).await? {
            Ok(dropped) => {
                for listed in dropped {
                    self.delete(&listed.digest, &listed.id).await?;
                }
            }
            Err(full) => return Ok(Err(full)),
        }
        let key = arguments_key(&approval.id);
        self.kv.set(&key, &self.seal(&key, &arguments)?, Some(approval.time_left())).await.map(Ok)
    }

    /// Leaves its entry in the list.
    async fn delete(self, digest: &str, id: &str) -> io::Result<Option<Approval>> {
        let key = call_key(digest);
        loop {
            let (stored, approval) = self.read::<Approval>(&key).await?;
            let Some(approval) = approval.filter(|approval| approval.id == id) else { return Ok(None) };
            if self.kv.compare_and_set(&key, stored.as_deref(), None, None).await? {
                drop(self.kv.remove(&arguments_key(id)).await);
                return Ok(Some(approval));
            }
        }
    }

    async fn listed(self, viewer: &str) -> io::Result<Vec<Listed>> {
        let mut all = Vec::new();
        for owner in [Some(viewer), None] {
            all.extend(self.read::<Vec<Listed>>(&list_key(owner)).await?.1.unwrap_or_default());
        }
        Ok(all)
    }

    async fn of_listed(self, listed: &Listed) -> io::Result<Option<Approval>> {
        Ok(self.of_call(&listed.digest).await?.filter(|approval| approval.id == listed.id))
    }

    /// Changes the list that `approval` belongs in.
    async fn change_list<T>(
        self,
        approval: &Approval,
        change: impl Fn(&mut Vec<Listed>) -> T,
    ) -> io::Result<T> {
        let key = list_key(approval.owner_of_list());
        let _turn = TURNS[key.bytes().map(usize::from).sum::<usize>() % TURNS.len()].lock().await;
        loop {
            let ((stored, list), now) = (self.read::<Vec<Listed>>(&key).await?, unix_time());
            let mut list = list.unwrap_or_default();
            list.retain(|listed| listed.expires > now);
            let outcome = change(&mut list);
            let ttl = list.iter().map(|listed| listed.expires.saturating_sub(now)).max();
            let sealed = ttl.map(|_| self.seal(&key, &list)).transpose()?;
            if self.kv.compare_and_set(&key, stored.as_deref(), sealed.as_deref(), ttl).await? {
                return Ok(outcome);
            }
        }
    }

    /// A record as it is stored, and its content. One that does not open counts as absent.
    async fn read<T: DeserializeOwned>(self, key: &str) -> io::Result<(Option<Vec<u8>>, Option<T>)> {
        let stored = self.kv.get(key).await?;
        let opened = stored.as_ref().and_then(|sealed| self.sealer.decrypt(USAGE, key, sealed));
        Ok((stored, opened.and_then(|opened| serde_json::from_slice(&opened.content).ok())))
    }

    fn seal(self, key: &str, content: &impl Serialize) -> io::Result<Vec<u8>> {
        self.sealer.encrypt(USAGE, key, serde_json::to_vec(content)?)
    }
}

impl Room {
    /// Gives the entries that had to make room. A refusal leaves the list as it was.
    fn admit(&self, list: &mut Vec<Listed>, new: Listed) -> Result<Vec<Listed>, Full> {
        let (mut kept, mut dropped, now) = (list.clone(), Vec::new(), unix_time());
        loop {
            let bytes = new.bytes + kept.iter().map(|listed| listed.bytes).sum::<usize>();
            let own = kept.iter().filter(|listed| listed.owner == new.owner).count();
            let full = match own {
                _ if own >= self.for_caller => Full::ForCaller(own),
                _ if kept.len() < self.in_all && bytes <= self.bytes => break,
                _ => Full::ForAll,
            };
            let yields = |listed: &Listed| listed.owner == new.owner && listed.yields <= now;
            dropped.push(kept.remove(kept.iter().position(yields).ok_or(full)?));
        }
        kept.push(new);
        *list = kept;
        Ok(dropped)
    }
}

fn list_key(owner: Option<&str>) -> String {
    format!("{USAGE}:list:{}", owner.map_or_else(|| "shared".to_owned(), short_digest))
}

fn call_key(digest: &str) -> String {
    format!("{USAGE}:call:{digest}")
}

fn arguments_key(id: &str) -> String {
    format!("{USAGE}:arguments:{id}")
}
