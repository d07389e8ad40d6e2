//! An OpenAI-style endpoint whose model has one dimension for each of a few topics.

use std::sync::Arc;

use parking_lot::Mutex;

use super::server::{Reply, Request, Server};
use crate::support::*;

/// A request that holds this word gets HTTP 400, or [`Behaviour::refusal`].
pub const REFUSED: &str = "unspeakable";

const TOPICS: [&[&str]; 4] = [
    &["homepage", "browser", "navigate"],
    &["disk", "file"],
    &["letter", "mail"],
    &["rain", "weather", "forecast"],
];

pub struct Endpoint {
    pub server: Server,
    pub behaviour: Arc<Mutex<Behaviour>>,
}

#[derive(Default)]
pub struct Behaviour {
    /// The reply to everything.
    pub fault: Option<Reply>,
    /// Zeros before each vector, which make it another model's.
    pub padding: usize,
    pub max_texts: Option<usize>,
    /// The reply to a request that holds [`REFUSED`].
    pub refusal: Option<Reply>,
    /// Takes [`REFUSED`] like any other word.
    pub is_lenient: bool,
}

impl Endpoint {
    pub async fn start() -> Self {
        let behaviour = Arc::new(Mutex::new(Behaviour::default()));
        let own = behaviour.clone();
        Self { server: Server::start(move |request| own.lock().answer(request)).await, behaviour }
    }

    /// `more` are further keys of `search.embeddings`. Unless they set a timeout, no query times out.
    pub fn config(&self, more: &str) -> String {
        let timeout = if more.contains("timeout") { "" } else { ", timeout = '1m'" };
        format!("search.embeddings = {{ url = '{}/v1', model = 'topics'{timeout}{more} }}\n", self.server.url)
    }

    pub fn fail(&self, fault: Option<Reply>) {
        self.behaviour.lock().fault = fault;
    }

    /// Every text that it was sent.
    pub fn texts(&self) -> Vec<String> {
        self.server.requests().iter().flat_map(texts).collect()
    }
}

impl Behaviour {
    fn answer(&self, request: &Request) -> Reply {
        let texts = texts(request);
        let is_refused =
            texts.iter().any(|text| text.is_empty() || !self.is_lenient && text.contains(REFUSED));
        match &self.fault {
            Some(fault) => fault.clone(),
            None if is_refused => self.refusal.clone().unwrap_or(Reply::Status(400)),
            None if self.max_texts.is_some_and(|most| texts.len() > most) => Reply::Status(413),
            None => {
                // Backwards, since only `index` says which text a vector is for.
                let data = texts.iter().enumerate().rev();
                let data = data.map(|(index, text)| json!({"index": index, "embedding": self.embed(text)}));
                Reply::Body(json!({"data": Vec::from_iter(data)}).to_string().into())
            }
        }
    }

    fn embed(&self, text: &str) -> Vec<f32> {
        let text = text.to_lowercase();
        let topics = TOPICS.map(|words| f32::from(words.iter().any(|word| text.contains(word))));
        [&vec![0.0; self.padding][..], &topics, &[0.1]].concat()
    }
}

fn texts(request: &Request) -> Vec<String> {
    serde_json::from_value(request.json["input"].clone()).unwrap()
}
