//! Calls that wait for a person, and the decisions on them, where every replica finds them.
//!
//! Each has a small record under the digest of the call, which a retry reads, and a second one with the arguments,
//! which only the page reads. One list names them all and so keeps their number within bounds. All are encrypted.

use std::io;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Kv, Sealer, short_digest, unix_time};

/// Names the format of every record, and is the key of the list.
const USAGE: &str = "approvals-1";
pub const MAX_PER_CALLER: usize = 20;
const MAX_IN_ALL: usize = 1000;
const MAX_BYTES: usize = 128 << 20;

#[derive(Clone, Copy)]
pub struct Approvals<'a> {
    pub kv: &'a Kv,
    pub sealer: &'a Sealer,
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
    /// Both are the time since 1970.
    pub asked: Duration,
    pub expires: Duration,
    /// Set until the caller's own person has agreed. It is the key of the elicitation, which no model is shown.
    pub confirmation: Option<String>,
    /// For each approval that is still missing, the roles that may give it.
    pub missing: Vec<Vec<String>>,
    pub approvers: Vec<Person>,
    pub denial: Option<Denial>,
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
    ForCaller,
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
    /// Whether it concerns nobody but its caller, and so may give way to their next one.
    is_private: bool,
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

    pub fn time_left(&self) -> Duration {
        self.expires.saturating_sub(unix_time())
    }
}

impl Approvals<'_> {
    pub async fn of_call(self, digest: &str) -> io::Result<Option<Approval>> {
        let (_, approval) = self.read::<Approval>(&call_key(digest)).await?;
        Ok(approval.filter(|approval| !approval.time_left().is_zero()))
    }

    pub async fn by_id(self, id: &str) -> io::Result<Option<Approval>> {
        let Some(listed) = self.list().await?.into_iter().find(|listed| listed.id == id) else {
            return Ok(None);
        };
        Ok(self.of_call(&listed.digest).await?.filter(|approval| approval.id == id))
    }

    /// The oldest comes first.
    pub async fn all(self) -> io::Result<Vec<Approval>> {
        let mut all = Vec::new();
        for listed in self.list().await? {
            all.extend(self.of_call(&listed.digest).await?.filter(|approval| approval.id == listed.id));
        }
        Ok(all)
    }

    pub async fn arguments(self, id: &str) -> io::Result<Option<String>> {
        Ok(self.read(&arguments_key(id)).await?.1)
    }

    /// Returns false, and leaves nothing behind, if the same call has one already.
    pub async fn add(self, approval: &Approval, arguments: &str) -> io::Result<Result<bool, Full>> {
        let new = Listed {
            id: approval.id.clone(),
            digest: approval.digest.clone(),
            owner: short_digest(&approval.caller.id),
            bytes: arguments.len(),
            expires: approval.expires,
            is_private: approval.missing.is_empty() && approval.approvers.is_empty(),
        };
        match self.change_list(|list| enlist(list, new.clone())).await? {
            Ok(Some(dropped)) => _ = self.remove(&dropped.digest, &dropped.id).await?,
            Ok(None) => {}
            Err(full) => return Ok(Err(full)),
        }
        let (key, ttl) = (arguments_key(&approval.id), Some(approval.time_left()));
        self.kv.set(&key, &self.seal(&key, &arguments)?, ttl).await?;
        let key = call_key(&approval.digest);
        let (stored, known) = self.read::<Approval>(&key).await?;
        let is_added = known.is_none_or(|known| known.time_left().is_zero())
            && self
                .kv
                .compare_and_set(&key, stored.as_deref(), Some(&self.seal(&key, approval)?), ttl)
                .await?;
        if !is_added {
            self.forget(&approval.id).await?;
        }
        Ok(Ok(is_added))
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
        self.remove(&known.digest, &known.id).await
    }

    /// Whether this is the first time that `token` is claimed within `lifetime`.
    pub async fn claim(self, token: &[u8], lifetime: Duration) -> io::Result<bool> {
        let key = format!("{USAGE}:claim:{}", short_digest(token));
        self.kv.compare_and_set(&key, None, Some(b"1"), Some(lifetime)).await
    }

    async fn remove(self, digest: &str, id: &str) -> io::Result<Option<Approval>> {
        let key = call_key(digest);
        let taken = loop {
            let (stored, approval) = self.read::<Approval>(&key).await?;
            let approval = approval.filter(|approval| approval.id == id);
            if approval.is_none() || self.kv.compare_and_set(&key, stored.as_deref(), None, None).await? {
                break approval;
            }
        };
        // What is left behind expires, and must not cost the taker what it has taken.
        drop(self.forget(id).await);
        Ok(taken.filter(|approval| !approval.time_left().is_zero()))
    }

    async fn forget(self, id: &str) -> io::Result<()> {
        self.kv.remove(&arguments_key(id)).await?;
        self.change_list(|list| list.retain(|listed| listed.id != id)).await
    }

    async fn list(self) -> io::Result<Vec<Listed>> {
        Ok(self.read(USAGE).await?.1.unwrap_or_default())
    }

    async fn change_list<T>(self, change: impl Fn(&mut Vec<Listed>) -> T) -> io::Result<T> {
        loop {
            let ((stored, list), now) = (self.read::<Vec<Listed>>(USAGE).await?, unix_time());
            let mut list = list.unwrap_or_default();
            list.retain(|listed| listed.expires > now);
            let outcome = change(&mut list);
            let ttl = list.iter().map(|listed| listed.expires - now).max();
            let sealed = ttl.map(|_| self.seal(USAGE, &list)).transpose()?;
            if self.kv.compare_and_set(USAGE, stored.as_deref(), sealed.as_deref(), ttl).await? {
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

/// Gives the entry that had to make room, if one had to.
fn enlist(list: &mut Vec<Listed>, new: Listed) -> Result<Option<Listed>, Full> {
    let is_own = |listed: &Listed| listed.owner == new.owner;
    let mut giving_way = None;
    if list.iter().filter(|listed| is_own(listed)).count() >= MAX_PER_CALLER {
        giving_way = Some(list.iter().position(|it| is_own(it) && it.is_private).ok_or(Full::ForCaller)?);
    }
    let bytes: usize = list.iter().map(|listed| listed.bytes).sum();
    if (list.len() >= MAX_IN_ALL && giving_way.is_none()) || bytes + new.bytes > MAX_BYTES {
        return Err(Full::ForAll);
    }
    let dropped = giving_way.map(|at| list.remove(at));
    list.push(new);
    Ok(dropped)
}

fn call_key(digest: &str) -> String {
    format!("{USAGE}:call:{digest}")
}

fn arguments_key(id: &str) -> String {
    format!("{USAGE}:arguments:{id}")
}
