//! One request to a hook, and its answer.

use tokio::time::timeout;

use crate::config::Phase;
use crate::gateway::request::{Request, Target};
use crate::gateway::state::Hook;
use crate::net::Error;
use crate::turns;
use crate::wire::json::{Json, Val};
use crate::wire::{Message, Rope};

const MAX_REASON: usize = 500;

/// What a hook is shown.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub request: &'a Request,
    pub target: &'a Target,
    pub arguments: Val<'a>,
    /// Missing before the call has run.
    pub result: Val<'a>,
}

pub(super) enum Verdict {
    Allow,
    Deny(Option<String>),
    /// With an object: the arguments or the result.
    Replace(Json),
}

impl Subject<'_> {
    pub fn phase(&self) -> Phase {
        if self.result.exists() { Phase::Result } else { Phase::Call }
    }

    pub async fn put_to(&self, hook: &Hook) -> Result<Verdict, Error> {
        let limit = self.request.core.current().policy.config.server.max_message_size;
        let asking = async { hook.service.post(self.body()).await?.collect(limit).await };
        let patience = hook.settings.timeout;
        let answer = timeout(patience, asking).await.map_err(|_| Error::timed_out(patience))??;
        let answer = turns::scan(answer).await.map_err(|_| Error::invalid("it is not JSON"))?;
        read(answer.root(), self.phase()).map_err(Error::invalid)
    }

    fn body(&self) -> Rope {
        let (caller, phase) = (&self.request.caller, self.phase());
        Rope::object(|out| {
            out.key("phase").string(phase.into());
            out.key("caller").string(&caller.id);
            out.key("roles").array(&caller.grant.roles, |out, role| _ = out.string(role));
            out.key("tool").string(self.target.tool_name());
            out.key("upstream").string(self.target.handle.upstream_name());
            out.key("arguments").value(self.arguments);
            out.optional("result", self.result);
            out.key("trace_id").json(&self.request.trace().own.trace);
        })
    }
}

fn read(answer: Val<'_>, phase: Phase) -> Result<Verdict, String> {
    Message::check_keys(answer, &["action", "arguments", "result"]).map_err(|_| "it repeats a key")?;
    match answer.get("action").as_str().as_deref() {
        Some("allow") => Ok(Verdict::Allow),
        Some("deny") => {
            let reason = answer.get("reason").as_text().filter(|reason| !reason.trim().is_empty());
            Ok(Verdict::Deny(reason.map(|reason| format!("{:.MAX_REASON$}", reason.trim()))))
        }
        Some("replace") => {
            let key = if phase == Phase::Call { "arguments" } else { "result" };
            let (replacement, kind) = (answer.get(key), answer.get("result").get("resultType"));
            if !replacement.is_object() {
                return Err(format!("`replace` needs an object as `{key}`"));
            }
            if phase == Phase::Result && kind.exists() && !kind.is("complete") {
                return Err("its `resultType` is not \"complete\"".to_owned());
            }
            let content = replacement.get("content");
            if phase == Phase::Result && content.is_set() && !content.is_array() {
                return Err("its `result.content` is not a list".to_owned());
            }
            Json::parse(replacement.bytes()).map(Verdict::Replace).map_err(|error| error.to_string())
        }
        _ => Err(r#"its `action` is not "allow", "deny" or "replace""#.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_plain_action_with_all_that_it_needs_is_an_answer() {
        let members = [
            r#""action":"allow""#,
            r#""action":"replace""#,
            r#""Action":"allow""#,
            r#""action":true"#,
            r#""arguments":{}"#,
            r#""arguments":[]"#,
            r#""result":{}"#,
            r#""other":1"#,
        ];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let chosen: Vec<usize> = (0..random.usize(..4)).map(|_| random.usize(..members.len())).collect();
            let text = format!("{{{}}}", chosen.iter().map(|at| members[*at]).collect::<Vec<_>>().join(","));
            let count = |among: &[usize]| chosen.iter().filter(|at| among.contains(at)).count();
            let is_plain = count(&[0, 1, 2, 3]) == 1 && count(&[4, 5]) < 2 && count(&[6]) < 2;
            let verdict = read(Json::parse(text.clone().into()).unwrap().root(), Phase::Call);
            assert_eq!(matches!(verdict, Ok(Verdict::Allow)), is_plain && count(&[0]) == 1, "{text}");
            assert_eq!(matches!(verdict, Ok(Verdict::Replace(_))), is_plain && count(&[1, 4]) == 2, "{text}");
        }
    }
}
