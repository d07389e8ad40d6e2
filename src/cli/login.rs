//! `toolcrib login`.

use std::convert::Infallible;
use std::io::{self, IsTerminal};
use std::net::Ipv4Addr;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use http::{Request, Response};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;
use url::Url;

use super::options::{ProjectConfig, QUIET};
use super::output::{note, say};
use super::{Outcome, runtime};
use crate::config::{Config, Endpoint, HttpEndpoint};
use crate::net::zone;
use crate::store::{Login, Logins, Store, state_dir};
use crate::upstream::credentials::SignIn;
use crate::view::unknown;

const PATIENCE: Duration = Duration::from_secs(600);
const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: ProjectConfig,
    /// The name of an upstream with a URL
    upstream: String,
    /// Ask for these scopes too
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    scopes: Vec<String>,
    /// Only print the address to sign in at
    #[arg(long)]
    no_browser: bool,
    /// Remove the stored login
    #[arg(long, conflicts_with_all = ["scopes", "no_browser"])]
    forget: bool,
}

/// The query that a browser came with, and where to put the text of its page.
type Visit = (String, oneshot::Sender<String>);

pub fn run(args: Args) -> Outcome {
    let (config, name) = (args.file.load(QUIET)?, &args.upstream);
    let endpoint = endpoint(&config, name)?;
    runtime::block_on(async {
        let Store { logins, redis, .. } = Store::open(&config).map_err(|error| {
            format!("cannot keep logins in {} (server.state_dir): {error}", state_dir(&config).display())
        })?;
        if let Some(redis) = redis {
            redis.check().await.map_err(|down| format!("cannot keep logins: {down}"))?;
        }
        if args.forget {
            return forget(&config, name, &logins).await;
        }
        let login = sign_in(&args, endpoint, logins).await;
        let login = login.map_err(|error| format!("cannot sign in to {name}: {error}"))?;
        runtime::audit(config.audit.as_ref(), "account_connected", name, Value::Null);
        say!("Signed in to {name} at {}. A running gateway needs no restart.", login.issuer);
        if config.auth.is_some() {
            note!("{}", who_uses(name, endpoint));
        }
        if login.tokens.refresh.is_none() && login.tokens.expires.is_some() {
            note!(
                "warning: the server gave no refresh token, so sign in again when this login expires. It may give one \
                 for `offline_access` in oauth.scopes, or for `prompt = \"consent\"` or `access_type = \"offline\"` in \
                 oauth.authorize_params"
            );
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn endpoint<'a>(config: &'a Config, name: &str) -> Result<&'a HttpEndpoint, String> {
    match config.upstreams.get(name).map(|upstream| &upstream.endpoint) {
        Some(Endpoint::Http(endpoint)) => Ok(endpoint),
        Some(_) => Err(format!("{name} is a command, which takes its credentials from `env`")),
        None => Err(unknown("upstream", name, config.upstreams.keys().map(String::as_str)).message),
    }
}

/// For a gateway that has other callers than its operator.
fn who_uses(name: &str, endpoint: &HttpEndpoint) -> String {
    let credentials = &endpoint.credentials;
    if credentials.oauth.as_ref().is_some_and(|oauth| oauth.shared) {
        format!("Every caller whose roles allow {name} now acts as this account (oauth.shared).")
    } else if credentials.callers_bring_tokens() {
        "The login lists the tools. Each caller's calls go out with that caller's own token.".to_owned()
    } else {
        format!(
            "The login lists the tools and serves your own commands. No caller of the gateway acts as this \
             account: each connects their own at /connections/{name}."
        )
    }
}

async fn forget(config: &Config, name: &str, logins: &Logins) -> Outcome {
    match async { logins.lock(name).await?.clear().await }.await {
        Ok(()) => {
            runtime::audit(config.audit.as_ref(), "account_disconnected", name, Value::Null);
            say!("Removed the login to {name}.")
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => say!("There is no login to {name}."),
        Err(error) => return Err(format!("cannot remove the login to {name}: {error}")),
    }
    Ok(ExitCode::SUCCESS)
}

async fn sign_in(args: &Args, endpoint: &HttpEndpoint, logins: Logins) -> Result<Login, String> {
    let configured = endpoint.credentials.oauth.as_ref().and_then(|oauth| oauth.redirect_url.clone());
    let (listener, redirects) =
        listen(configured).await.map_err(|error| format!("cannot listen at oauth.redirect_url: {error}"))?;
    let attempt = SignIn::begin(&args.upstream, endpoint, logins, &redirects, &args.scopes).await?;
    note!(
        "Sign in at this address. If the browser is on another machine, paste here the address that it ends at."
    );
    say!("{}", attempt.url());
    if !args.no_browser && io::stderr().is_terminal() {
        // The address is on the screen if this fails.
        let mut opener = Command::new(OPENER);
        drop(opener.arg(attempt.url().as_str()).stdin(Stdio::null()).stderr(Stdio::null()).spawn());
    }
    let answer = timeout(PATIENCE, complete(&attempt, listener)).await;
    answer.map_err(|_| "nobody signed in within ten minutes")?
}

/// Gives the spellings of its address too. Browsers try `127.0.0.1` for `localhost`, so one socket serves both.
async fn listen(configured: Option<String>) -> io::Result<(TcpListener, Vec<String>)> {
    let url = configured.as_deref().map(Url::parse).transpose().map_err(io::Error::other)?;
    let address = url.as_ref().and_then(zone::literal).unwrap_or(Ipv4Addr::LOCALHOST.into());
    let wanted = url.as_ref().and_then(Url::port_or_known_default).unwrap_or(0);
    let listener = TcpListener::bind((address, wanted)).await?;
    let port = listener.local_addr()?.port();
    let spellings = match configured {
        Some(text) if wanted == 0 => vec![text.replacen(":0", &format!(":{port}"), 1)],
        Some(text) => vec![text],
        None => ["127.0.0.1", "localhost"].map(|host| format!("http://{host}:{port}/callback")).into(),
    };
    Ok((listener, spellings))
}

/// Waits for the answer, from a browser or pasted. Whatever else reaches the port is turned away.
async fn complete(attempt: &SignIn, listener: TcpListener) -> Result<Login, String> {
    let (visitors, mut visits) = mpsc::channel::<Visit>(8);
    let (mut pasted, mut connections) = (BufReader::new(tokio::io::stdin()).lines(), JoinSet::new());
    loop {
        tokio::select! {
            Ok((stream, _)) = listener.accept() => drop(connections.spawn(serve(stream, visitors.clone()))),
            Ok(Some(line)) = pasted.next_line() => {
                match Url::parse(line.trim()).ok().as_ref().and_then(Url::query) {
                    Some(query) if attempt.is_answered_by(query) => return attempt.finish(query).await,
                    _ => note!("That is not the address that this sign-in ends at."),
                }
            }
            Some((query, page)) = visits.recv() => if attempt.is_answered_by(&query) {
                let login = attempt.finish(&query).await;
                let text = login.as_ref().map_or("Signing in failed: see the terminal.", |_| "Signed in to toolcrib.");
                drop((page.send(format!("{text} You can close this page.")), visits));
                drop(timeout(Duration::from_secs(1), connections.join_all()).await);
                return login;
            },
        }
    }
}

async fn serve(stream: TcpStream, visitors: mpsc::Sender<Visit>) {
    let service = service_fn(|request: Request<_>| {
        let (visitors, (page, text)) = (visitors.clone(), oneshot::channel());
        async move {
            drop(visitors.send((request.uri().query().unwrap_or_default().to_owned(), page)).await);
            let text =
                text.await.unwrap_or_else(|_| "This is not the sign-in that toolcrib waits for.".into());
            Ok::<_, Infallible>(Response::new(text))
        }
    });
    drop(http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await);
}
