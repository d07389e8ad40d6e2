//! One connection, which repeats one piece of work and checks every reply.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde_json::Value;

use crate::agent::{self, Road};
use crate::answer::{Answer, tool_names};
use crate::client::{Client, Endpoint};
use crate::corpus::PROBE;
use crate::entrance::Entrance;
use crate::fleet::{Fleet, MIRROR};
use crate::protocol::Era;
use crate::skills::Skill;
use crate::text::Payload;
use crate::workloads::{Call, Via, Work, Workload};
use crate::{stdio, tokens};

const TEXT: &str = "/content/0/text";

#[derive(Clone)]
pub enum Target {
    Gateway(SocketAddr),
    Nginx(SocketAddr),
    /// The upstream itself.
    Direct,
    /// Another gateway. `tool` is its name for a tool, with `{upstream}` and `{tool}` in it.
    Peer {
        address: SocketAddr,
        path: String,
        tool: String,
    },
}

pub struct Lane {
    pub client: Client,
    work: Work,
    tool: String,
    /// A peer may write a reply in its own way, so long as it means the same.
    by_meaning: bool,
    /// The bytes of the tools that every list must hold.
    pub listed: Bytes,
    /// The URI of a stored result, as JSON.
    reference: Option<Bytes>,
    /// Comes back in the result, which shows that the upstream ran this very call.
    nonce: u64,
    /// With a crowd, each call is made by its next caller.
    pub crowd: Option<Crowd>,
}

impl Lane {
    pub async fn connect(target: &Target, fleet: &Fleet, workload: &Workload, number: usize) -> Result<Self> {
        let (era, work) = (workload.client, workload.work);
        // nginx cannot translate, so its upstream is of the client's era.
        let member = match (target, work) {
            (Target::Gateway(_), Work::Call(call)) => fleet.member(call.upstream, number),
            _ => fleet.member(era, number),
        };
        let skill = matches!(work, Work::SkillList).then(|| Skill::new(fleet, 0));
        let (address, path) = match (target, work, &skill) {
            (Target::Direct, ..) => (member.address, MIRROR.to_owned()),
            (Target::Nginx(address), ..) => (*address, format!("/{}", member.name)),
            (Target::Peer { address, path, .. }, ..) => (*address, path.clone()),
            (Target::Gateway(address), Work::Call(Call { via: Via::CallTool, .. }), _) => {
                (*address, "/mcp?search=true".to_owned())
            }
            (Target::Gateway(address), _, Some(skill)) => (*address, format!("/mcp?skills={}", skill.name)),
            (Target::Gateway(address), ..) => (*address, "/mcp".to_owned()),
        };
        let upstream = if workload.uses(Via::Stdio) { stdio::NAME } else { &member.name };
        let pattern = if let Target::Peer { tool, .. } = target { tool } else { "{upstream}__{tool}" };
        let mut lane = Self {
            client: Client::connect(Endpoint { address, path, era, entrance: workload.entrance }).await?,
            work,
            tool: pattern.replace("{upstream}", upstream).replace("{tool}", PROBE),
            by_meaning: matches!(target, Target::Peer { .. }),
            listed: Bytes::new(),
            reference: None,
            nonce: (number as u64) << 32,
            crowd: None,
        };
        match work {
            Work::Agent(Road::Proxy) => lane.client.turn_to_a2a(format!("/a2a/{}", agent::NAME)),
            Work::Call(call @ Call { via: Via::StoredArgument, .. }) => lane.store(call.argument).await?,
            Work::Agent(Road::Tool) | Work::Call(_) => {}
            Work::List | Work::ConnectAndList | Work::SkillList => {
                let answer = lane.client.list().await?;
                let result = answer.result()?;
                let names = tool_names(&result)?;
                skill.map_or_else(|| check_whole_list(fleet, &names), |skill| skill.check(&names))?;
                lane.listed = answer.raw_tools()?;
            }
        }
        Ok(lane)
    }

    pub async fn once(&mut self) -> Result<()> {
        match self.work {
            Work::Call(call) => return self.call(call).await.map(drop),
            Work::Agent(road) => {
                self.nonce += 1;
                return agent::ask(&mut self.client, road, self.nonce).await;
            }
            Work::ConnectAndList => {
                self.client = Client::connect(self.client.endpoint.clone()).await?;
                if self.client.endpoint.era == Era::Modern {
                    self.client.discover().await?;
                }
            }
            Work::List | Work::SkillList => {}
        }
        let answer = self.client.list().await?;
        self.check(&answer, "/tools", &self.listed).await.map(drop)
    }

    /// Has the gateway store a result, whose URI is the argument from then on.
    async fn store(&mut self, result: usize) -> Result<()> {
        let result = self.call(Call { result, via: Via::StoredResult, ..Call::SMALL }).await?;
        self.reference = Some(stored_uri(&result)?.to_string().into());
        Ok(())
    }

    async fn call(&mut self, Call { argument, result, sse, via, .. }: Call) -> Result<Value> {
        self.nonce += 1;
        if let Some(Crowd { count, calling }) = self.crowd {
            self.nonce = self.nonce.next_multiple_of((count / calling) as u64);
            self.client.act_as(Entrance::Caller(tokens::caller_of(self.nonce, count)))?;
        }
        let (nonce, stored) = (self.nonce, if self.reference.is_some() { r#""stored":true,"# } else { "" });
        let start =
            format!(r#"{{"nonce":{nonce},"sent":{argument},"want":{result},"sse":{sse},{stored}"text":"#);
        let text = self.reference.clone().unwrap_or_else(|| Payload::Argument.of(argument));
        let answer = match via {
            Via::CallTool => {
                let wrapper = format!(r#"{{"name":"{}","arguments":{start}"#, self.tool);
                self.client.call("call_tool", &[wrapper.as_bytes(), &text, b"}}"]).await?
            }
            Via::Function => self.client.call_function(&self.tool, &[start.as_bytes(), &text, b"}"]).await?,
            _ => self.client.call(&self.tool, &[start.as_bytes(), &text, b"}"]).await?,
        };
        let result = if via == Via::StoredResult {
            answer.result().and_then(|result| stored_uri(&result).map(drop).map(|()| result))?
        } else {
            self.check(&answer, TEXT, &Payload::Result.of(result)).await?
        };
        ensure!(result["structuredContent"]["nonce"] == nonce, "call {nonce} got another's result: {result}");
        Ok(result)
    }

    /// The result, given that it holds `expected` at `pointer`.
    async fn check(&self, answer: &Answer, pointer: &str, expected: &[u8]) -> Result<Value> {
        let exact = answer.result_around(pointer, expected).await;
        if exact.is_ok() || !self.by_meaning {
            return exact;
        }
        let result = answer.result()?;
        let found = result.pointer(pointer).cloned().unwrap_or_default();
        ensure!(in_order(found) == in_order(serde_json::from_slice(expected)?), "{pointer} changed");
        Ok(result)
    }
}

/// A list of tools means the same in any order.
fn in_order(mut value: Value) -> Value {
    if let Some(tools) = value.as_array_mut() {
        tools.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
    }
    value
}

fn stored_uri(result: &Value) -> Result<&Value> {
    let uri =
        result["content"].as_array().and_then(|blocks| blocks.iter().find_map(|block| block.get("uri")));
    uri.context("a large result was not stored")
}

/// A gateway may withhold a few real tools whose schemas are invalid, but no more.
pub fn check_whole_list(fleet: &Fleet, names: &[&str]) -> Result<()> {
    let offered = fleet.shape.upstreams * fleet.shape.tools_each;
    ensure!(names.len() * 100 >= offered * 98, "the list has {} of {offered} tools", names.len());
    Ok(())
}

/// Of `count` callers, `calling` take turns. They are spread evenly among the others.
#[derive(Clone, Copy)]
pub struct Crowd {
    pub count: usize,
    pub calling: usize,
}
