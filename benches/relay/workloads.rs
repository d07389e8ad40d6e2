//! The tables of workloads that are measured against a baseline. A new one is a new row.

use crate::agent::Road;
use crate::entrance::Entrance;
use crate::fleet::Transport;
use crate::protocol::Era::{self, Legacy, Modern};

/// Starts the name of each workload that peers take part in.
pub const PEERS: &str = "peers ";
pub const SMALL: usize = 200;
const KIB: usize = 1024;
const MEDIUM: usize = 64 * KIB;
pub const MIB: usize = KIB * KIB;

pub fn all() -> Vec<Workload> {
    beside_nginx().into_iter().chain(against_itself()).collect()
}

/// A small call from a client of each era to an upstream of each era.
pub fn era_pairs(connections: usize) -> [Workload; 4] {
    [(Modern, Modern), (Modern, Legacy), (Legacy, Modern), (Legacy, Legacy)].map(|(client, upstream)| {
        let work = Work::Call(Call { upstream, ..Call::SMALL });
        Workload::new(&format!("small {client}-{upstream}"), client, connections, work)
    })
}

fn beside_nginx() -> Vec<Workload> {
    let small = Call::SMALL;
    let mut table = Vec::new();
    for connections in [1, 32] {
        table.extend(era_pairs(connections));
        table.push(Workload { entrance: Entrance::Tls, ..Workload::call("small tls", connections, small) });
        for (name, transport) in
            [("small to tls http1", Transport::Tls), ("small to tls http2", Transport::Http2)]
        {
            table.push(Workload { transport, ..Workload::call(name, connections, small) });
        }
    }
    let sse = Call { upstream: Legacy, sse: true, ..small };
    table.extend([
        Workload::call("small sse", 32, sse),
        Workload::call("result 64KiB json", 8, Call { result: MEDIUM, ..small }),
        Workload::call("result 64KiB sse", 8, Call { result: MEDIUM, ..sse }),
        Workload::call("result 1MiB json", 4, Call { result: MIB, ..small }),
        Workload::call("result 1MiB sse", 4, Call { result: MIB, ..sse }),
        Workload::call("argument 64KiB", 8, Call { argument: MEDIUM, ..small }),
    ]);
    for (name, work) in [("list", Work::List), ("connect+list", Work::ConnectAndList)] {
        table.extend(Era::BOTH.map(|era| Workload::new(&format!("{name} {era}"), era, 4, work)));
    }
    table
}

fn against_itself() -> Vec<Workload> {
    let (small, usual) = (Call::SMALL, Workload::small_call(32));
    let other_roads = [
        ("stdio modern", Work::Call(Call { via: Via::Stdio, ..small })),
        ("stdio legacy", Work::Call(Call { via: Via::Stdio, upstream: Legacy, ..small })),
        ("call_tool", Work::Call(Call { via: Via::CallTool, ..small })),
        ("function call", Work::Call(Call { via: Via::Function, ..small })),
        ("a2a tool", Work::Agent(Road::Tool)),
        ("a2a proxy", Work::Agent(Road::Proxy)),
        ("skill list", Work::SkillList),
    ];
    let mut table =
        Vec::from(other_roads.map(|(name, work)| Workload::new(name, Modern, 32, work).against(&usual)));
    let stdio = Workload::call("stdio modern", 1, Call { via: Via::Stdio, ..small });
    table.insert(0, stdio.against(&Workload::small_call(1)));
    let jwt = Workload::call("cached jwt, roles, two limits", 32, small);
    table.push(Workload { entrance: Entrance::Jwt, ..jwt }.against(&usual));

    let by_reference = [
        ("stored result 64KiB", Via::StoredResult, Call { result: MEDIUM, ..small }),
        ("stored argument 64KiB", Via::StoredArgument, Call { argument: MEDIUM, ..small }),
    ];
    table.extend(by_reference.map(|(name, via, whole)| {
        let stored = Workload::call(name, 8, Call { via, ..whole });
        Workload { setup: Setup::References, ..stored }.against(&Workload::call(name, 8, whole))
    }));

    let other_setups = [
        ("500 upstreams, 10,000 tools and keys", 32, small, Setup::Crowded, Setup::Single),
        ("two threads, one core", 32, small, Setup::TwoThreads, Setup::Usual),
        ("two threads, two cores", 32, small, Setup::TwoCores { threads: 2 }, Setup::TwoCores { threads: 1 }),
        ("traces", 32, small, Setup::Traces, Setup::Usual),
        ("hook on calls", 32, small, Setup::Hook(&["call"]), Setup::Usual),
        ("hook on calls and results", 32, small, Setup::Hook(&["call", "result"]), Setup::Usual),
        ("hook on results 1MiB", 4, Call { result: MIB, ..small }, Setup::Hook(&["result"]), Setup::Usual),
        ("hooks and approvals of other tools", 32, small, Setup::OtherGuards, Setup::Usual),
        ("redis limit", 1, small, Setup::Redis, Setup::Usual),
        ("redis limit", 32, small, Setup::Redis, Setup::Usual),
        ("redis forwarded", 32, Call { upstream: Legacy, ..small }, Setup::Forwarded, Setup::Redis),
    ];
    table.extend(other_setups.map(|(name, connections, call, setup, baseline)| {
        let with = |setup| Workload { setup, ..Workload::call(name, connections, call) };
        with(setup).against(&with(baseline))
    }));
    table
}

/// What every gateway is asked to do, by a client of each era.
pub fn with_peers() -> Vec<Workload> {
    let result = |result| Work::Call(Call { result, ..Call::SMALL });
    let rows = [
        ("small call", 32, result(SMALL)),
        ("64KiB result", 8, result(MEDIUM)),
        ("1MiB result", 4, result(MIB)),
        ("list", 4, Work::List),
        ("connect+list", 4, Work::ConnectAndList),
    ];
    let of_era = |era| {
        rows.map(|(title, connections, work)| Workload {
            title: title.to_owned(),
            ..Workload::new(&format!("{PEERS}{title} {era}"), era, connections, work)
        })
    };
    Era::BOTH.into_iter().flat_map(of_era).collect()
}

#[derive(Clone)]
pub struct Workload {
    pub name: String,
    /// A shorter name, for the chart.
    pub title: String,
    pub client: Era,
    pub connections: usize,
    pub work: Work,
    pub entrance: Entrance,
    pub transport: Transport,
    pub setup: Setup,
    /// Other work of the gateway's own. Without it, the baseline is nginx.
    pub baseline: Option<Box<Self>>,
}

impl Workload {
    pub fn new(title: &str, client: Era, connections: usize, work: Work) -> Self {
        let (name, title) = (format!("{title} c{connections:02}"), title.to_owned());
        Self {
            name,
            title,
            client,
            connections,
            work,
            entrance: Entrance::Key,
            transport: Transport::Plain,
            setup: Setup::Usual,
            baseline: None,
        }
    }

    pub fn call(title: &str, connections: usize, call: Call) -> Self {
        Self::new(title, Modern, connections, Work::Call(call))
    }

    pub fn small_call(connections: usize) -> Self {
        Self::call("small", connections, Call::SMALL)
    }

    fn against(self, baseline: &Self) -> Self {
        Self { baseline: Some(Box::new(baseline.clone())), ..self }
    }

    pub fn beside_nginx(&self) -> bool {
        self.baseline.is_none()
    }

    pub fn uses(&self, via: Via) -> bool {
        matches!(self.work, Work::Call(call) if call.via == via)
    }
}

/// How the gateway differs from the usual one.
#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    Usual,
    /// One upstream, tool and key.
    Single,
    /// 500 upstreams, 10,000 tools and 10,000 keys.
    Crowded,
    TwoThreads,
    TwoCores {
        threads: usize,
    },
    References,
    Traces,
    /// A hook that allows everything, in these phases.
    Hook(&'static [&'static str]),
    /// A hook and rules for approval, none of which applies to the call.
    OtherGuards,
    Redis,
    /// A second replica, which is not the caller's home.
    Forwarded,
}

#[derive(Clone, Copy)]
pub enum Work {
    Call(Call),
    /// A small message to an A2A agent.
    Agent(Road),
    List,
    /// A new TCP connection, the era's greeting, and the list.
    ConnectAndList,
    SkillList,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub upstream: Era,
    /// Bytes of JSON text in the argument, besides the envelope.
    pub argument: usize,
    /// The same for the result.
    pub result: usize,
    pub sse: bool,
    pub via: Via,
}

impl Call {
    pub const SMALL: Self =
        Self { upstream: Modern, argument: SMALL, result: SMALL, sse: false, via: Via::Http };
    pub const HUGE: Self = Self { result: 8_000_000, ..Self::SMALL };
}

#[derive(Clone, Copy, PartialEq)]
pub enum Via {
    Http,
    Stdio,
    CallTool,
    /// `/v1/tools`.
    Function,
    /// The result comes back as a preview and a URI.
    StoredResult,
    /// The argument is the URI of a stored result.
    StoredArgument,
}
