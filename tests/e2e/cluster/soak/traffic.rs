//! Clients that check every reply, and excuse a failure only while a part that the call needs is down.

use std::cell::RefCell;

use super::*;
use crate::references::{digits, links};

pub const CALLERS: [&str; 6] = ["c0", "c1", "c2", "c3", "c4", "c5"];
pub const UPSTREAMS: [(&str, Wire); 3] =
    [("modern", ModernJson), ("legacy", LegacySse), ("child", LegacyStdio)];
pub const REDIS: &str = "redis";
/// A replica that stops takes its callers' upstream sessions with it. That may fail no call.
pub const HOMES: &str = "homes";

/// Each part that was down, from when, and until when.
#[derive(Default)]
pub struct Outages(RefCell<Vec<(&'static str, Instant, Option<Instant>)>>);

impl Outages {
    pub fn begin(&self, part: &'static str) -> usize {
        self.0.borrow_mut().push((part, Instant::now(), None));
        self.0.borrow().len() - 1
    }

    pub fn end(&self, outage: usize) {
        self.0.borrow_mut()[outage].2 = Some(Instant::now());
    }

    fn hit(&self, parts: &[&str], since: Instant) -> bool {
        self.0
            .borrow()
            .iter()
            .any(|(part, _, end)| parts.contains(part) && end.is_none_or(|end| end >= since))
    }
}

/// Returns how many calls were right, and how many failed with an excuse.
pub async fn run(url: &str, index: usize, outages: &Outages, stop: &Cell<bool>) -> (usize, usize) {
    let client = Client::new(url, Era::BOTH[index % 2]).key(CALLERS[index]).connect().await;
    let (mut random, mut tally) = (fastrand::Rng::with_seed(index as u64), (0, 0));
    let mut counted = [(0, Instant::now()); 3];
    while !stop.get() {
        let (upstream, started) = (random.usize(..3), Instant::now());
        let (name, tag) = (UPSTREAMS[upstream].0, format!("{index}-{}", tally.0 + tally.1));
        let call = async |tool: &str, mut arguments: Value| {
            arguments["tag"] = tag.as_str().into();
            let params = json!({"name": format!("{name}__{tool}"), "arguments": arguments});
            let (answer, _) = client.converse("tools/call", params).await;
            if answer.status == 200 && !answer.failed() { Ok(answer) } else { Err((answer, name)) }
        };
        let outcome = match random.usize(..4) {
            0 => call("ask", json!({"rounds": [[question::form(&tag)]]}))
                .await
                .map(|answer| assert_has(answer.text(), &format!("\"{tag}\""))),
            1 if upstream > 0 => call("count", json!({})).await.map(|answer| {
                let (count, (before, since)) = (answer.text().parse::<usize>().unwrap(), counted[upstream]);
                assert!(
                    count == before + 1 || outages.hit(&[name, HOMES], since),
                    "{name}: {count} after {before}"
                );
                counted[upstream] = (count, started);
            }),
            2 => {
                match call("big", json!({"size": 10_000})).await.map(|answer| (links(&answer).pop(), answer))
                {
                    Ok((Some(uri), _)) => match client.read(&uri).await {
                        answer if answer.failed() => Err((answer, REDIS)),
                        answer => {
                            assert_eq!(answer.string_at("/result/contents/0/text"), digits());
                            Ok(())
                        }
                    },
                    whole => whole.map(|(_, answer)| {
                        assert!(answer.text() == digits() && outages.hit(&[REDIS], started))
                    }),
                }
            }
            _ => call("echo", json!({"text": tag})).await.map(|answer| assert_eq!(answer.text(), tag)),
        };
        match outcome {
            Ok(()) => tally.0 += 1,
            Err((_, part)) if outages.hit(&[part], started) => tally.1 += 1,
            Err((answer, part)) => panic!("{tag} failed while {part} was up: {answer:?}"),
        }
        sleep(Duration::from_millis(20)).await;
    }
    tally
}
