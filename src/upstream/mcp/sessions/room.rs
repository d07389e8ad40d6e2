//! The cap on an upstream's sessions: who gives way to a newcomer, and when nobody does.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::pool::Pool;
use super::slot::{Key, Slot};
use crate::upstream::{Error, Loss, Owner};

/// A session that was used this recently may hold state that its client counts on.
const IN_USE_FOR: Duration = Duration::from_secs(300);
/// How long a newcomer waits for a child that is on its way out to exit.
const EXIT_WAIT: Duration = Duration::from_secs(5);
const BRIEF_WAIT: Duration = Duration::from_millis(100);

impl Pool {
    /// Takes a place under the cap, ending another session if one can be spared.
    pub(super) async fn make_room(&self, newcomer: &Owner) -> Result<OwnedSemaphorePermit, Error> {
        let context = &self.context;
        let is_link = self.is_stateless.load(Relaxed) && context.is_personal() && !context.passes_credentials;
        let spare = is_link.then(|| self.room_for_links.clone().try_acquire_owned().ok()).flatten();
        if let Some(permit) = spare.or_else(|| self.room.clone().try_acquire_owned().ok()) {
            return Ok(permit);
        }
        let open = self.slots.iter().filter(|slot| slot.current().is_some());
        let idle_time = |key: &Key, slot: &Arc<Slot>| {
            let usage = slot.idle()?;
            let is_left = key.0.caller() == newcomer.caller() && usage.is_left;
            Some(usage.last_used.elapsed() + if is_left { IN_USE_FOR } else { Duration::ZERO })
        };
        let open: Vec<_> = open.map(|slot| (slot.key().clone(), idle_time(slot.key(), &slot))).collect();
        let spared = most_spare(&open, newcomer);
        if let Some(((owner, ..), slot)) =
            spared.and_then(|key| self.slots.remove_if(key, |_, slot| slot.idle().is_some()))
        {
            slot.ends(Loss::Evicted);
            let (upstream, caller) = (&*self.context.name, owner.caller().map(|caller| &**caller));
            tracing::warn!(upstream, caller, "a session was ended to make room (max_sessions)");
        }
        let cap = self.context.config.max_sessions;
        let is_one_leaving = spared.is_some() || open.len() < cap;
        let waiting =
            timeout(if is_one_leaving { EXIT_WAIT } else { BRIEF_WAIT }, self.room.clone().acquire_owned());
        waiting.await.ok().and_then(Result::ok).ok_or_else(|| {
            self.context.environment.too_many_sessions.inc();
            Error::unavailable(format!(
                "is busy: all {cap} of its sessions were used in the last five minutes (the operator can raise \
                 max_sessions, or set isolation = \"shared\" if the server keeps no state)"
            ))
        })
    }
}

/// The session that has been out of use longest, the newcomer's own first. Failing that, one of the caller who has
/// most, so that no caller can take every place by opening sessions. Each comes with how long it has been idle.
fn most_spare<'a>(open: &'a [(Key, Option<Duration>)], newcomer: &Owner) -> Option<&'a Key> {
    let mut places = HashMap::<_, usize>::default();
    open.iter().for_each(|(key, _)| *places.entry(key.0.caller()).or_default() += 1);
    let places_of = |owner: &Owner| places.get(&owner.caller()).copied().unwrap_or(0);
    let idle = open.iter().filter_map(|(key, idle)| Some((key, (*idle)?)));
    let unused = idle.clone().filter(|(_, idle)| *idle >= IN_USE_FOR);
    let surplus = idle.filter(|(key, _)| places_of(&key.0) > places_of(newcomer) + 1);
    let oldest = unused.max_by_key(|(key, idle)| (key.0.caller() == newcomer.caller(), *idle));
    oldest.or_else(|| surplus.max_by_key(|(key, idle)| (places_of(&key.0), *idle))).map(|(key, _)| key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unused_session_goes_before_a_surplus_one_and_a_busy_one_never() {
        let owner = |caller: &str, session| Owner::Caller {
            caller: caller.into(),
            session,
            workspace: Default::default(),
        };
        let choose = |open: &[(&str, Option<u64>)], newcomer| {
            let session = |(at, (caller, minutes)): (u128, &(&str, Option<u64>))| {
                ((owner(caller, Some(at)), None, None), minutes.map(Duration::from_mins))
            };
            let open: Vec<_> = (0..).zip(open).map(session).collect();
            most_spare(&open, &owner(newcomer, None))
                .and_then(|key| open.iter().position(|(own, _)| own == key))
        };
        let open = [("a", Some(1)), ("a", Some(2)), ("b", Some(6)), ("c", Some(9))];
        assert_eq!([choose(&open, "d"), choose(&open, "b")], [Some(3), Some(2)]);
        assert_eq!([choose(&open[..2], "d"), choose(&open[..2], "a")], [Some(1), None]);
        assert_eq!(choose(&[("a", None), ("a", None), ("b", Some(4))], "d"), None);
    }
}
