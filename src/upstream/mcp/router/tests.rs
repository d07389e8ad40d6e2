//! Which call gets a question or a log message that does not say whose it is.

use tokio::sync::oneshot;
use tokio::time::advance;

use super::*;
use crate::upstream::Question;
use crate::wire::json::Json;

const ALMOST: Duration = Duration::from_secs(29);
const THE_REST: Duration = Duration::from_secs(1);

fn router() -> Router {
    Router::new(Budget::start(1 << 20, 1 << 20))
}

/// Starts a call of one of a caller's clients.
fn start(router: &mut Router, id: u64, caller: &str, client: u128, elicits: bool) {
    let call =
        CallInfo { caller: caller.into(), client: Some(client), elicits, samples: false, has_roots: false };
    router.open(id, Mailbox::of_call(call, None)).unwrap();
}

fn question() -> Signal {
    let (answer, _) = oneshot::channel();
    Signal::Questions(vec![Question {
        key: "q".into(),
        method: Method::Elicit,
        params: Json::default(),
        answer,
    }])
}

fn log() -> Signal {
    let text = r#"{"jsonrpc":"2.0","method":"notifications/message","params":{}}"#;
    Signal::Notice(Message::parse(text.into()).unwrap())
}

/// The call that gets `signal`, among calls that are running.
fn receiver(router: &mut Router, signal: Signal, origin: Option<u64>) -> Option<u64> {
    assert!(router.route(signal, origin).is_none(), "it was handed back");
    (1..10).find(|&id| router.take(id).is_some())
}

#[test]
fn a_question_is_handed_back_when_no_call_is_running() {
    let mut router = router();
    router.open(1, Mailbox::watching("file:///a")).unwrap();
    assert!(router.route(question(), None).is_some());
}

#[test]
fn a_question_goes_to_the_newest_call_that_has_none_open() {
    let mut router = router();
    (1..=2).for_each(|id| start(&mut router, id, "alice", 1, true));
    assert_eq!([(); 2].map(|()| receiver(&mut router, question(), None)), [Some(2), Some(1)]);
    router.answered("q");
    assert_eq!(receiver(&mut router, question(), None), Some(2));
}

#[test]
fn with_two_callers_only_a_question_on_a_calls_own_stream_is_passed_on() {
    let mut router = router();
    start(&mut router, 1, "alice", 1, true);
    start(&mut router, 2, "bob", 2, false);
    assert_eq!(receiver(&mut router, question(), None), None);
    assert_eq!(receiver(&mut router, question(), Some(1)), Some(1));
}

#[test]
fn with_two_clients_of_one_caller_a_question_is_passed_on_if_only_one_can_answer() {
    let mut router = router();
    start(&mut router, 1, "alice", 1, true);
    start(&mut router, 2, "alice", 2, false);
    assert_eq!(receiver(&mut router, question(), None), Some(1));
    router.answered("q");
    start(&mut router, 3, "alice", 3, true);
    assert_eq!(receiver(&mut router, question(), None), None);
}

#[tokio::test(start_paused = true)]
async fn another_callers_cancelled_call_blocks_questions_for_30_seconds() {
    let mut router = router();
    start(&mut router, 1, "bob", 1, true);
    router.close(1, true);
    start(&mut router, 2, "alice", 2, true);
    advance(ALMOST).await;
    assert_eq!(receiver(&mut router, question(), None), None);
    advance(THE_REST).await;
    assert_eq!(receiver(&mut router, question(), None), Some(2));
}

#[test]
fn a_finished_call_of_another_caller_or_a_cancelled_one_of_the_same_blocks_no_question() {
    let mut router = router();
    for (id, caller, cancelled) in [(1, "bob", false), (2, "alice", true)] {
        start(&mut router, id, caller, 1, true);
        router.close(id, cancelled);
    }
    start(&mut router, 3, "alice", 1, true);
    assert_eq!(receiver(&mut router, question(), None), Some(3));
}

#[tokio::test(start_paused = true)]
async fn log_messages_are_dropped_until_30_seconds_after_the_caller_has_changed() {
    let mut router = router();
    start(&mut router, 1, "bob", 1, true);
    assert_eq!(receiver(&mut router, log(), None), Some(1));
    router.close(1, false);
    start(&mut router, 2, "alice", 2, true);
    advance(2 * ALMOST).await;
    assert_eq!(receiver(&mut router, log(), None), None, "bob's call was the last to end");
    router.close(2, false);
    start(&mut router, 3, "alice", 2, true);
    advance(ALMOST).await;
    assert_eq!(receiver(&mut router, log(), None), None);
    advance(THE_REST).await;
    assert_eq!(receiver(&mut router, log(), None), Some(3));
}
