//! The loopback server that an agent is pointed at: a proxy for its model calls, and its mocked
//! tools.
//!
//! Each agent process gets an unguessable address, which is how a call is attributed to its trial.

mod intercept;
mod mcp;
mod memory;
mod proxy;
mod relay;
pub(crate) mod session;
mod tools;
mod watch;
pub(crate) mod wiring;

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::{Request, StatusCode};
use serde_json::{Value, json};

use self::proxy::Proxy;
use self::session::Session;
use crate::base::limits::REPLY_BYTES;
use crate::domain::price::Prices;
use crate::domain::spec::agent::Upstream;
use crate::domain::trial::Fault;

type Response = hyper::Response<UnsyncBoxBody<Bytes, io::Error>>;

pub(crate) struct Server {
    port: u16,
    has_mocks: bool,
    answered_here: Vec<String>,
    proxies: Vec<Proxy>,
    /// Each open address, and the trial that it serves now.
    sessions: Mutex<HashMap<String, Option<Arc<Session>>>>,
}

/// Connections that may wait to be accepted.
const BACKLOG: u32 = 4096;

/// One agent process's way in. It closes when dropped.
pub(crate) struct Address {
    server: Arc<Server>,
    token: String,
}

pub(crate) fn random_token() -> io::Result<String> {
    let half = || getrandom::u64().map_err(|error| io::Error::other(error.to_string()));
    Ok(format!("{:016x}{:016x}", half()?, half()?))
}

impl Server {
    /// `answered_here` are the mocked tools whose calls the proxies are to answer.
    pub(crate) fn start(
        upstreams: &[Upstream],
        has_mocks: bool,
        answered_here: &[String],
        prices: &Arc<Prices>,
    ) -> io::Result<Arc<Self>> {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = socket.listen(BACKLOG)?;
        let proxies = upstreams
            .iter()
            .map(|upstream| Proxy::new(upstream, prices, answered_here))
            .collect::<Result<_, _>>()
            .map_err(io::Error::other)?;
        let server = Arc::new(Self {
            port: listener.local_addr()?.port(),
            proxies,
            has_mocks,
            answered_here: answered_here.to_vec(),
            sessions: Mutex::default(),
        });
        let shared = server.clone();
        tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(tokio::spawn(shared.clone().serve(stream))),
                    // Out of file descriptors, most likely. Connections that end will free some.
                    Err(_) => tokio::time::sleep(std::time::Duration::from_millis(50)).await,
                }
            }
        });
        Ok(server)
    }

    fn sessions(&self) -> MutexGuard<'_, HashMap<String, Option<Arc<Session>>>> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn open(self: &Arc<Self>) -> io::Result<Address> {
        let token = random_token()?;
        self.sessions().insert(token.clone(), None);
        Ok(Address {
            server: self.clone(),
            token,
        })
    }

    async fn serve(self: Arc<Self>, stream: tokio::net::TcpStream) {
        // Streamed tokens are small writes, which must not wait for each other.
        let _ = stream.set_nodelay(true);
        let service = hyper::service::service_fn(|request| async {
            Ok::<_, Infallible>(self.route(request).await)
        });
        let _ = hyper::server::conn::http1::Builder::new()
            .serve_connection(hyper_util::rt::TokioIo::new(stream), service)
            .await;
    }

    async fn route(&self, request: Request<Incoming>) -> Response {
        let (head, body) = request.into_parts();
        let mut parts = head.uri.path().splitn(4, '/').skip(1);
        let [token, service, rest] = std::array::from_fn(|_| parts.next().unwrap_or_default());
        let Some(session) = self.sessions().get(token).cloned() else {
            return refusal(
                StatusCode::NOT_FOUND,
                "this address belongs to no running trial",
            );
        };
        let Ok(body) = Limited::new(body, REPLY_BYTES)
            .collect()
            .await
            .map(|body| body.to_bytes())
        else {
            return refusal(
                StatusCode::PAYLOAD_TOO_LARGE,
                "the request is too large, or was cut off",
            );
        };
        match (
            service,
            self.proxies
                .iter()
                .find(|proxy| proxy.upstream.provider == service),
            session,
        ) {
            (_, Some(proxy), session) => proxy.forward(&head, rest, body, session).await,
            ("mcp", _, session) => mcp::serve(&head, &body, session.as_deref()).await,
            ("tools", _, Some(session)) => tools::plain(&head, rest, &body, &session).await,
            _ => refusal(StatusCode::NOT_FOUND, "nothing is served here"),
        }
    }
}

impl Address {
    /// Makes this address the trial's, or nobody's.
    pub(crate) fn bind(&self, session: Option<&Arc<Session>>) {
        self.server
            .sessions()
            .insert(self.token.clone(), session.cloned());
    }

    pub(crate) fn url(&self, service: &str) -> String {
        format!(
            "http://127.0.0.1:{}/{}/{service}",
            self.server.port, self.token
        )
    }

    /// What tells a process, and the vendors' SDKs in it, where to go.
    pub(crate) fn environment(&self) -> Vec<(String, String)> {
        let mut proxies = Vec::new();
        // The shims keep these as they are, whatever the agent loads from its `.env`.
        let mut pinned = json!({});
        for upstream in self
            .server
            .proxies
            .iter()
            .rev()
            .map(|proxy| &proxy.upstream)
        {
            for &name in upstream.variables {
                proxies.push((name.to_owned(), self.url(upstream.provider)));
                pinned[name] = json!(upstream.is_assumed.then_some(&upstream.url));
            }
        }
        proxies.push(("AGENT_EVAL_PINNED".into(), pinned.to_string()));
        proxies.push((
            "AGENT_EVAL_MOCKED".into(),
            json!(self.server.answered_here).to_string(),
        ));
        let mocks = [
            ("AGENT_EVAL_TOOLS_URL".to_owned(), self.url("tools")),
            ("AGENT_EVAL_MCP_URL".to_owned(), self.url("mcp")),
        ];
        // A company's web proxy cannot reach this machine's loopback.
        let exempt = ["no_proxy", "NO_PROXY"]
            .iter()
            .find_map(|name| std::env::var(name).ok())
            .map_or_else(|| "127.0.0.1".into(), |hosts| format!("{hosts},127.0.0.1"));
        proxies
            .into_iter()
            .chain(mocks.into_iter().filter(|_| self.server.has_mocks))
            .chain(["no_proxy", "NO_PROXY"].map(|name| (name.to_owned(), exempt.clone())))
            .collect()
    }
}

impl Drop for Address {
    fn drop(&mut self) {
        self.server.sessions().remove(&self.token);
    }
}

fn with_body(status: StatusCode, body: Bytes) -> Response {
    let body = Full::from(body).map_err(|never| match never {});
    let mut response = hyper::Response::new(body.boxed_unsync());
    *response.status_mut() = status;
    response
}

fn respond(status: StatusCode, body: Option<&Value>) -> Response {
    let mut response = with_body(
        status,
        body.map(Value::to_string).unwrap_or_default().into(),
    );
    response.headers_mut().insert(
        hyper::header::CONTENT_TYPE,
        hyper::header::HeaderValue::from_static("application/json"),
    );
    response
}

/// In the shape that the vendors' SDKs show to their users.
fn refusal(status: StatusCode, message: &str) -> Response {
    let body = json!({
        "type": "error",
        "error": {"type": "agent_eval_error", "message": format!("agent-eval: {message}")},
    });
    respond(status, Some(&body))
}

/// SDKs do not try again after this status.
fn stopped(fault: &Fault) -> Response {
    refusal(
        StatusCode::FORBIDDEN,
        &format!("this trial was stopped: {}", fault.message),
    )
}
