//! What every backend of the key-value store must do.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;
use toolcrib::store::{Kv, Store};

use super::{Redis, TempDir};

const BRIEF: Duration = Duration::from_millis(200);
const LONG: Option<Duration> = Some(Duration::from_secs(3600));

#[tokio::test(start_paused = true)]
async fn in_memory() {
    let kv = Kv::in_memory();
    check_all([kv.clone(), kv]).await;
}

#[tokio::test]
async fn on_disk() {
    let dir = TempDir::new().unwrap();
    check_all([(); 2].map(|()| Kv::on_disk(dir.path().join("records")))).await;
    assert_eq!(dir.path().read_dir().unwrap().count(), 1);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn in_redis() {
    let redis = Redis::start().await;
    let config = redis.config("") + "upstreams.up.command = 'true'";
    let config = toolcrib::config::from_toml(&config, redis.dir.path()).unwrap();
    check_all([(); 2].map(|()| Store::open(&config).unwrap().kv)).await;
}

/// The two handles share one store, as two processes would.
async fn check_all(pair: [Kv; 2]) {
    any_key_keeps_any_bytes(&pair).await;
    a_record_lasts_as_long_as_its_last_write_says(&pair).await;
    compare_and_set_changes_only_the_expected_record(&pair).await;
    racing_updates_lose_nothing(&pair).await;
    a_record_is_taken_once(&pair).await;
    a_lock_has_one_holder(&pair).await;
}

async fn any_key_keeps_any_bytes([a, b]: &[Kv; 2]) {
    let records: [(&str, &[u8]); 5] =
        [("a:b", b""), ("a%3Ab", b"-"), ("../é", b"=\0\xff"), ("..", b"anything"), (".writing.lock", b"1")];
    for (key, value) in records {
        assert_eq!(b.get(key).await.unwrap(), None, "{key}");
        a.set(key, value, None).await.unwrap();
    }
    for (key, value) in records {
        assert_eq!(b.get(key).await.unwrap().unwrap(), value, "{key}");
        b.remove(key).await.unwrap();
        a.remove(key).await.unwrap();
        assert_eq!(a.get(key).await.unwrap(), None, "{key}");
    }
}

async fn a_record_lasts_as_long_as_its_last_write_says([a, b]: &[Kv; 2]) {
    let lives = [
        ("cut", LONG, Some(BRIEF)),
        ("extended", Some(BRIEF), Some(Duration::MAX)),
        ("kept", Some(BRIEF), None),
    ];
    for (key, first, second) in lives {
        a.set(key, b"1", first).await.unwrap();
        a.set(key, b"2", second).await.unwrap();
    }
    sleep(BRIEF * 2).await;
    assert_eq!(b.get("extended").await.unwrap().unwrap(), b"2");
    assert_eq!(b.get("kept").await.unwrap().unwrap(), b"2");
    assert_eq!(b.take("cut").await.unwrap(), None);
    assert!(!b.compare_and_set("cut", Some(b"2"), Some(b"3"), None).await.unwrap());
    assert!(b.compare_and_set("cut", None, Some(b"3"), Some(BRIEF)).await.unwrap());
    sleep(BRIEF * 2).await;
    assert_eq!(a.get("cut").await.unwrap(), None);
}

async fn compare_and_set_changes_only_the_expected_record([a, b]: &[Kv; 2]) {
    let states: [Option<&[u8]>; 4] = [None, Some(b""), Some(b"-"), Some(b"anything")];
    for (now, next) in states.into_iter().zip(states.into_iter().cycle().skip(1)) {
        for other in states.into_iter().filter(|other| *other != now) {
            assert!(!a.compare_and_set("state", other, next, LONG).await.unwrap(), "{now:?} {other:?}");
        }
        assert_eq!(b.get("state").await.unwrap().as_deref(), now);
        assert!(b.compare_and_set("state", now, next, LONG).await.unwrap(), "{now:?}");
    }
    assert_eq!(a.get("state").await.unwrap(), None);
}

async fn racing_updates_lose_nothing(pair: &[Kv; 2]) {
    let add_one = async |kv: &Kv| loop {
        let old = kv.get("count").await.unwrap();
        let new = [old.as_ref().map_or(0, |old| old[0]) + 1];
        if kv.compare_and_set("count", old.as_deref(), Some(&new), None).await.unwrap() {
            break;
        }
    };
    join_all(pair.iter().cycle().take(10).map(add_one)).await;
    assert_eq!(pair[0].get("count").await.unwrap().unwrap(), [10]);
}

async fn a_record_is_taken_once(pair: &[Kv; 2]) {
    pair[0].set("code", b"secret", LONG).await.unwrap();
    let taken = join_all(pair.iter().cycle().take(10).map(|kv| kv.take("code"))).await;
    assert_eq!(Vec::from_iter(taken.into_iter().filter_map(Result::unwrap)), [b"secret"]);
}

async fn a_lock_has_one_holder([a, b]: &[Kv; 2]) {
    let held = a.lock("lock", Duration::ZERO).await.unwrap();
    assert_eq!(b.lock("lock", BRIEF).await.err().unwrap().kind(), std::io::ErrorKind::TimedOut);
    drop(held);
    assert!(b.lock("lock", Duration::from_secs(2)).await.is_ok());
}
