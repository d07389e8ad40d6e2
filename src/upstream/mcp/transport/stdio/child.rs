//! Starts a child, carries its input and output, and stops it with all that it has started.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncRead;
use tokio::net::unix::pipe::Sender;
use tokio::process::Child;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::input::{self, Gauge};
use super::queue::Queue;
use super::{command, reaper};
use crate::config::StdioEndpoint;
use crate::pipe;
use crate::upstream::mcp::link::Link;
use crate::upstream::mcp::transport::intake::Intake;
use crate::upstream::sandbox::{self, Confinement};
use crate::upstream::secrets::Secrets;
use crate::upstream::{Error, ErrorKind, Loss};
use crate::wire::Line;

const MAX_LOG_LINE: usize = 16 << 10;
/// Enough of a child's last output to hold the message above a stack trace.
const LAST_LINES: usize = 20;
/// How long a child has to exit after its input closes, and then after SIGTERM.
const GRACE: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];
/// How long the last output of a child that has exited may take to arrive.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

/// Starts the child. `permit` is held until its whole process group has gone.
pub fn start(
    link: &Arc<Link>,
    messages: Arc<Queue>,
    endpoint: &StdioEndpoint,
    permit: Option<Arc<OwnedSemaphorePermit>>,
) -> Result<(), Error> {
    let failure = |error| command::failure(&link.context, endpoint, &error);
    let (its_end, stdin, gauge) = input::open().map_err(failure)?;
    let (child, confinement) =
        command::spawn(&link.context, &link.owner, endpoint, its_end).map_err(failure)?;
    let supervisor = supervise(link.clone(), child, confinement, stdin, gauge, messages);
    link.context.spawn(async move {
        supervisor.await;
        drop(permit);
    });
    Ok(())
}

async fn supervise(
    link: Arc<Link>,
    mut child: Child,
    mut confinement: Confinement,
    stdin: Sender,
    gauge: Gauge,
    messages: Arc<Queue>,
) {
    let (context, closed) = (&link.context, &link.closed);
    let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let (Some(group), Some(stdout), Some(stderr)) = (group, child.stdout.take(), child.stderr.take()) else {
        return link.end(Error::unavailable("could not be started"));
    };
    reaper::watch(group);

    let last_words = Arc::new(Mutex::new(VecDeque::new()));
    let (name, said) = (context.name.clone(), last_words.clone());
    let secrets = Secrets::of(&context.config.endpoint);
    let over = CancellationToken::new();
    let (mut errors, ended) = (pipe::Reader::new(stderr, MAX_LOG_LINE), over.clone());
    let (is_confined, sandbox_hint) = (confinement.is_confined(), Arc::new(OnceLock::new()));
    let noted_hint = sandbox_hint.clone();
    let logging = tokio::spawn(async move {
        while let Some(Some(line)) = ended.run_until_cancelled(errors.next()).await {
            let Line::Whole(line) = line else { continue };
            let text = secrets.hide(&String::from_utf8_lossy(line.trim_ascii()));
            tracing::info!(upstream = &*name, stderr = &*text, "child says");
            if is_confined && sandbox::is_denial(&text) && noted_hint.set(sandbox::HINT).is_ok() {
                tracing::warn!(upstream = &*name, "child was denied something{}", sandbox::HINT);
            }
            let mut said = said.lock();
            if said.len() == LAST_LINES {
                said.pop_front();
            }
            said.push_back(text);
        }
    });
    let mut reading = tokio::spawn(read_messages(stdout, link.clone(), over.clone()));
    let mut writing = tokio::spawn(pipe::write(stdin, messages.clone().messages()));

    {
        let mut ended = pin!(async {
            tokio::select! {
                () = closed.cancelled() => {}
                () = confinement.outdated() => {
                    tracing::info!(upstream = &*context.name, "child stopped, since it could reach a file that is now protected");
                    link.retire();
                    context.stale.notify_one();
                }
                _ = child.wait() => {}
                _ = &mut reading => {}
                _ = &mut writing => {}
            }
        });
        let has_ended = tokio::select! { () = &mut ended => true, () = gauge.until_read(&messages) => false };
        if !has_ended || gauge.has_been_read(&messages) {
            link.started.cancel();
        }
        drop(gauge);
        if !has_ended {
            ended.await;
        }
    }
    let expected = closed.is_cancelled();
    if !expected {
        link.record.ends(Loss::Exited);
    }
    link.lose();
    messages.close();
    writing.abort();
    let status = stop(&mut child, group).await;
    reaper::forget(group);
    let mut last_output = join_all([reading, logging].into_iter().filter(|task| !task.is_finished()));
    if timeout(LAST_OUTPUT, &mut last_output).await.is_err() {
        over.cancel();
        last_output.await;
    }

    let hint =
        sandbox_hint.get().copied().unwrap_or_else(|| command::environment_hint(&context.config.endpoint));
    let was_probed = link.offered.probes && link.started.is_cancelled() && link.revision.get().is_none();
    if !expected && was_probed {
        // Many servers of the older revisions do this, and it is no fault of theirs or the operator's.
        tracing::info!(
            upstream = &*context.name,
            "child exited when it was probed ({status}), so it gets an older handshake"
        );
    } else if !expected {
        tracing::warn!(
            upstream = &*context.name,
            last_stderr = last_words.lock().make_contiguous().join(" | "),
            "child exited ({status}){hint}"
        );
        // Whoever waits for its handshake deals with a child that exits before that is over.
        if link.revision.get().is_some() {
            context.stale.notify_one();
        }
    }
    link.end(Error::new(
        ErrorKind::Interrupted,
        match expected {
            true => "did not answer, and was stopped".to_owned(),
            false => format!("exited ({status}); its stderr is in the gateway's log{hint}"),
        },
    ));
}

/// Ends the child by ever firmer means, and then whatever it left in its group.
async fn stop(child: &mut Child, group: Pid) -> String {
    for (grace, signal) in GRACE.into_iter().zip([Signal::TERM, Signal::KILL]) {
        if timeout(grace, child.wait()).await.is_err() {
            let _ = kill_process_group(group, signal);
        }
    }
    let status = child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
    if kill_process_group(group, Signal::TERM).is_ok() {
        tokio::time::sleep(LAST_OUTPUT).await;
        let _ = kill_process_group(group, Signal::KILL);
    }
    status
}

/// A message that is being scanned when the wait is `over` is still delivered.
async fn read_messages(output: impl AsyncRead + Unpin, link: Arc<Link>, over: CancellationToken) {
    let (mut intake, mut first_output) = (Intake::new(&link), Some(&link.has_spoken));
    let mut reader = pipe::Reader::new(output, intake.limit);
    loop {
        while let Some(line) = reader.pop() {
            intake.deliver(line).await;
        }
        let more = async {
            if !intake.make_room(reader.lines.buffered()).await {
                reader.lines.discard();
            }
            reader.fill().await
        };
        let Some(Some(())) = over.run_until_cancelled(more).await else { return };
        first_output.take().inspect(|first| first.cancel());
    }
}
