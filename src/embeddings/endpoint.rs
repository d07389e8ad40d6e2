//! The backend that asks an OpenAI-style `/v1/embeddings` endpoint.

use futures_util::future::BoxFuture;
use http::StatusCode;
use serde::Deserialize;
use serde_json::json;
use tokio::task::spawn_blocking;

use super::{Backend, Priority};
use crate::config::EmbeddingsEndpoint;
use crate::net::{Error, ErrorKind, JsonService};

const MAX_REPLY: usize = 16 << 20;

pub(super) struct Endpoint {
    service: JsonService,
    model: String,
    identity: String,
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    index: Option<usize>,
    embedding: Vec<f32>,
}

impl Endpoint {
    /// Connects to nothing.
    pub fn open(settings: &EmbeddingsEndpoint) -> Result<Self, String> {
        Ok(Self {
            service: JsonService::new(&settings.url, &settings.headers, settings.ca_file.as_deref())?,
            model: settings.model.clone(),
            identity: format!("{} {}", settings.url, settings.model),
        })
    }

    async fn post(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>, Error> {
        let body = json!({ "model": self.model, "input": texts }).to_string();
        let mut response = self.service.post(body.into()).await.map_err(|mut error| {
            if matches!(error.kind, ErrorKind::Status(StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND)) {
                error.detail.push_str("; check its `url` and `model`");
            }
            error
        })?;
        let body = response.collect(MAX_REPLY).await.map_err(|error| match error.kind {
            ErrorKind::TooLarge => Error::invalid(format!("it is larger than {} MiB", MAX_REPLY >> 20)),
            _ => error,
        })?;
        spawn_blocking(move || parse(&body, texts.len())).await.map_err(Error::invalid)?
    }
}

impl Backend for Endpoint {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn embed(&self, texts: Vec<String>, _: Priority) -> BoxFuture<'_, Result<Vec<Vec<f32>>, Error>> {
        Box::pin(self.post(texts))
    }
}

/// The `count` vectors of a reply, in the order of their indexes.
fn parse(body: &[u8], count: usize) -> Result<Vec<Vec<f32>>, Error> {
    let reply: Reply = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))
        .map_err(|_| Error::invalid("it is not JSON with a list of numbers in each `data[].embedding`"))?;
    let indexed = |(place, item): (usize, Embedding)| (item.index.unwrap_or(place), item.embedding);
    let mut vectors: Vec<_> = reply.data.into_iter().enumerate().map(indexed).collect();
    vectors.sort_by_key(|(index, _)| *index);
    if !vectors.iter().map(|(index, _)| *index).eq(0..count) {
        return Err(Error::invalid("it does not have one vector for each text"));
    }
    Ok(vectors.into_iter().map(|(_, vector)| vector).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_read_only_if_it_has_each_index_once() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let indexes: Vec<u8> = (0..random.u8(2..5)).map(|_| random.u8(..4)).collect();
            let data = Vec::from_iter(indexes.iter().map(|at| json!({ "index": at, "embedding": [at] })));
            let is_whole = indexes.len() == 3 && (0..3).all(|index| indexes.contains(&index));
            let vectors = parse(json!({ "data": data }).to_string().as_bytes(), 3).ok();
            assert_eq!(vectors, is_whole.then(|| vec![vec![0.0], vec![1.0], vec![2.0]]));
        }
    }

    #[test]
    fn vectors_without_an_index_keep_their_order() {
        let reply = "\u{feff}{\"data\": [{\"embedding\": [2]}, {\"embedding\": [1]}]}";
        assert_eq!(parse(reply.as_bytes(), 2).unwrap(), [[2.0], [1.0]]);
    }
}
