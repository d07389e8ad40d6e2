//! Elicitations that the gateway makes for itself, before a call has reached its upstream.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;

use super::notices::{Recipient, withdrawal};
use super::questions::is_modern;
use super::rounds::OWN_QUESTION;
use crate::gateway::request::{Out, Output, Request};
use crate::gateway::sessions::Session;
use crate::gateway::state::Handle;
use crate::upstream::Question;
use crate::wire::json::{Json, Val};
use crate::wire::{Message, Method, Rope};

pub enum Elicited {
    Answer(Json),
    /// The client must get this result, and will repeat its request with the answer.
    Later(Output),
    /// The client cannot take the question, or has not answered it.
    Nothing,
}

/// A question that a legacy client has. It is forgotten when this is dropped.
struct Open<'a> {
    session: &'a Session,
    id: String,
}

/// Asks the client's user. `key` tells this question's answer from any other in a repeated request.
pub async fn elicit(
    request: &Request,
    handle: &Handle,
    out: &Out,
    key: &str,
    params: Json,
    patience: Duration,
) -> Elicited {
    if request.capabilities().check(Method::Elicit, params.root()).is_err() {
        return Elicited::Nothing;
    }
    if is_modern(request) {
        return match own_answers(request).find(|(given, _)| given == key) {
            Some((_, answer)) => Json::parse(answer.bytes()).map_or(Elicited::Nothing, Elicited::Answer),
            None => Elicited::Later(ask_in_result(key, params.root())),
        };
    }
    let session = request.session.as_deref().filter(|session| request.streams || session.inbox.has_reader());
    let Some(session) = session else { return Elicited::Nothing };
    let (answer, answered) = oneshot::channel();
    let question = Question { key: key.to_owned(), method: Method::Elicit, params, answer };
    let (id, message) = Recipient::of_call(request, handle).ask(session, question);
    let open = Open { session, id };
    let send = async |message: Rope| {
        if request.streams { out.emit(message).await } else { session.inbox.push(&open.id, message) }
    };
    send(message).await;
    match timeout(patience, answered).await {
        Ok(Ok(Ok(answer))) => Json::parse(answer).map_or(Elicited::Nothing, Elicited::Answer),
        Ok(_) => Elicited::Nothing,
        Err(_) => {
            send(withdrawal(&open.id)).await;
            Elicited::Nothing
        }
    }
}

/// The result that puts an elicitation to a modern client.
pub fn ask_in_result(key: &str, params: Val<'_>) -> Output {
    let requests = Rope::object(|requests| {
        requests.any_key(&format!("{OWN_QUESTION}{key}")).fields(|question| {
            question.key("method").string(Method::Elicit.as_str());
            question.key("params").fields(|out| out.copy(params, &["elicitationId"]));
        });
    });
    Output::InputRequired([("inputRequests", requests.into_pieces())].into_iter().collect())
}

/// What a repeated request says to the gateway's own questions, by their keys. The client may have made all of it up.
pub fn own_answers(request: &Request) -> impl Iterator<Item = (String, Val<'_>)> {
    let given = request.part(Message::input_responses).members();
    given.filter_map(|member| {
        Some((member.key().as_str()?.strip_prefix(OWN_QUESTION)?.to_owned(), member.value))
    })
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.session.state.lock().questions.remove(&self.id);
    }
}
