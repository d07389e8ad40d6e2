//! Lists, calls and probes one agent.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::card::Card;
use super::client::{AgentClient, Caller, is_no_endpoint, own_message, within};
use super::forward::Forward;
use super::ids::Ids;
use super::tools;
use crate::config;
use crate::upstream::route::Route;
use crate::upstream::{
    Backend, Call, Context, Error, ErrorKind, Failover, Headers, Lists, Pending, Reading, Reply,
};
use crate::wire::a2a::Operation;
use crate::wire::json::Json;
use crate::wire::{Message, Method, Profile, RpcError, code};

const NO_TASK: &str = "00000000-0000-4000-8000-000000000000";
const CARD_TIMEOUT: Duration = Duration::from_secs(30);
/// For how long calls are given the error of a failed first read of the card.
const CARD_RETRY: Duration = Duration::from_secs(1);

pub struct Agent {
    context: Arc<Context>,
    settings: config::Agent,
    /// The last good one.
    card: ArcSwapOption<Card>,
    /// Held while a call reads the first card, so that many calls cause one read.
    last_failure: Mutex<Option<(Instant, Error)>>,
}

impl Agent {
    pub(in crate::upstream) fn new(context: Arc<Context>, settings: config::Agent) -> Self {
        Self { context, settings, card: ArcSwapOption::empty(), last_failure: Mutex::default() }
    }

    pub fn card(&self) -> Option<Arc<Card>> {
        self.card.load_full()
    }

    /// All callers share the card, so it is read with the gateway's own credentials.
    async fn read_card(&self, limit: Duration) -> Result<Arc<Card>, Error> {
        let route = Route::new(self.context.clone(), 0, self.context.client(0, None)?);
        let card = within(limit, Card::fetch(&route, self.card().as_deref())).await.map(Arc::new);
        card.inspect(|card| self.card.store(Some(card.clone())))
            .inspect_err(|error| self.context.nodes[0].breaker.note(error))
    }

    /// For a call that comes before any listing, as it can after a reload.
    async fn first_card(&self) -> Result<Arc<Card>, Error> {
        let mut last_failure = self.last_failure.lock().await;
        match (self.card(), last_failure.as_ref().filter(|(when, _)| when.elapsed() < CARD_RETRY)) {
            (Some(card), _) => Ok(card),
            (None, Some((_, error))) => Err(error.clone()),
            (None, None) => {
                let card = self.read_card(CARD_TIMEOUT).await.map_err(Error::before_sending);
                card.inspect_err(|error| *last_failure = Some((Instant::now(), error.clone())))
            }
        }
    }

    /// Fails if calls cannot work though the card is served, since nothing answers at its endpoint.
    pub async fn check_endpoint(&self) -> Result<(), Error> {
        let Some(card) = self.card() else { return Ok(()) };
        self.knock(0, card, CARD_TIMEOUT).await.or_else(|error| match error.kind {
            _ if is_no_endpoint(&error) => Err(error),
            // Callers bring credentials of their own.
            _ if error.is_about_credentials() => {
                if self.context.is_personal() {
                    Ok(())
                } else {
                    Err(error)
                }
            }
            ErrorKind::Status(status) if !matches!(status.as_u16(), 300..=399 | 421 | 502..=504) => Ok(()),
            // A live agent may well crash on such a request, or answer it badly.
            ErrorKind::Interrupted | ErrorKind::Invalid if !error.is_lasting => Ok(()),
            _ => Err(error),
        })
    }

    /// Asks for a task that does not exist.
    async fn knock(&self, node: usize, card: Arc<Card>, limit: Duration) -> Result<(), Error> {
        let client = AgentClient::new(&self.context, node, self.context.client(node, None)?, card, None);
        within(limit, client.about(Operation::Get, NO_TASK)).await.map(drop)
    }

    async fn answer(&self, client: AgentClient, call: &Call<'_>, traced: &Headers) -> Result<Message, Error> {
        let client = client.with_headers(traced.iter().cloned().collect());
        let caller = self.context.caller(call.principal);
        let ids = Ids::new(&self.context.environment.sealer, &caller, &self.context.name);
        let reply = match call.native.and_then(|native| native.downcast_ref::<Forward>()) {
            _ if call.method != Method::CallTool => {
                own_message(RpcError::new(code::METHOD_NOT_FOUND, "Method not found.").response(b"0"))?
            }
            Some(forward) => forward.run(&client, ids, call).await?,
            None => client.redact(own_message(tools::call(&client, ids, call, self.settings.wait).await?)?),
        };
        call.held.settle(reply.json().text().len());
        Ok(reply)
    }
}

impl Backend for Agent {
    fn list<'a>(&'a self, _: &'a mut Failover<'_>, _: Reading) -> Pending<'a, Lists> {
        Box::pin(async {
            let card = self.read_card(CARD_TIMEOUT).await?;
            let tools = tools::definitions(&card).map(|tool| Json::parse(tool.to_string().into()));
            let profile = Arc::new(Profile::of_tools(card.root().get("name")));
            Ok(Lists::of_tools(profile, tools.into_iter().flatten().collect()))
        })
    }

    fn call<'a>(&'a self, failover: &'a mut Failover<'_>, call: &'a Call<'a>) -> Pending<'a, Reply> {
        Box::pin(async {
            let (node, http) = self.context.connect(failover, call.principal)?;
            let card = match self.card() {
                Some(card) => Ok(card),
                None => Box::pin(self.first_card()).await,
            };
            // Reading the card may have been the first to find a login.
            let card = self.context.admit(call.principal, Some(&http)).and(card)?;
            // A message that is on its way may outlast its call, so it has a hold of its own.
            let held = Arc::new(self.context.environment.budget.hold(call.principal.id));
            let caller = Caller { id: call.principal.id.clone(), held };
            let client = AgentClient::new(&self.context, node, http, card, Some(caller));
            let node = &self.context.nodes[node];
            let span = call.span(node.url.as_ref(), None);
            let outcome = self.answer(client, call, span.as_ref().map_or(&[], |span| &span.headers)).await;
            span.into_iter().for_each(|span| (span.end)(&outcome));
            let message = outcome.inspect_err(|error| node.breaker.note(error))?;
            Ok(Reply { message, node: None, session: None })
        })
    }

    /// The card alone is no sign of life, since another server may hold it.
    fn probe(&self, node: usize, limit: Duration) -> Pending<'_, ()> {
        Box::pin(async move {
            if let Some(card) = self.card() {
                self.knock(node, card, limit).await.or_else(|error| match error.kind {
                    ErrorKind::Unavailable | ErrorKind::TimedOut if error.is_fault => Err(error),
                    ErrorKind::Status(status) if matches!(status.as_u16(), 502..=504) => Err(error),
                    // A live agent may well crash on such a request.
                    _ => Ok(()),
                })?;
            }
            self.read_card(limit).await.map(drop)
        })
    }

    fn transport_name(&self) -> &'static str {
        "A2A"
    }
}
