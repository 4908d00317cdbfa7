//! HTTP: connections, the limits on a request, and the headers of every response. Nothing is logged.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue, LOCATION, SET_COOKIE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{sleep, timeout};

use super::form::Form;
use super::gate::{Gate, Verdict};
use super::routes::{App, Reply};
use super::tls::Tls;

const LARGEST_HEAD: usize = 64 << 10;
const LARGEST_BODY: usize = 1 << 20;
/// For each of a handshake, a request's head and its body.
const PATIENCE: Duration = Duration::from_secs(30);

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    // Under `no-referrer` a browser sends our own forms with `Origin: null`.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

struct Server {
    gate: Gate,
    app: Arc<App>,
}

pub fn serve(
    listener: std::net::TcpListener,
    tls: Option<Tls>,
    gate: Gate,
    app: Arc<App>,
) -> Result<()> {
    let server = Arc::new(Server { gate, app });
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, which come back as idle connections time out.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            _ = stream.set_nodelay(true);
            let (server, tls) = (Arc::clone(&server), tls.clone());
            tokio::spawn(async move {
                let Some(tls) = tls else { return server.converse(stream).await };
                if let Ok(Ok(stream)) = timeout(PATIENCE, tls.acceptor.accept(stream)).await {
                    server.converse(stream).await;
                }
            });
        }
    })
}

impl Server {
    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let service = service_fn(|request| async {
            let mut response = self.answer(request).await;
            for (name, value) in HEADERS {
                response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
            }
            Ok::<_, Infallible>(response)
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_header_size(LARGEST_HEAD);
        // A broken connection is the client's affair.
        _ = http.serve_connection(TokioIo::new(stream), service).await;
    }

    async fn answer(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let (head, body) = request.into_parts();
        let page = match self.gate.judge(&head) {
            Verdict::Admit(page) => page.to_owned(),
            Verdict::Refuse(cause) => return text(StatusCode::FORBIDDEN, cause),
            Verdict::Welcome { location, cookie } => return redirect(&location, Some(&cookie)),
        };
        let form = match head.method {
            Method::GET | Method::HEAD => Form::parse(head.uri.query().unwrap_or("").as_bytes()),
            Method::POST => match read(body).await {
                Ok(bytes) => Form::parse(&bytes),
                Err((status, cause)) => return text(status, cause),
            },
            _ => return text(StatusCode::METHOD_NOT_ALLOWED, "This server takes GET and POST."),
        };
        let app = Arc::clone(&self.app);
        let work = move || match head.method {
            Method::POST => app.post(&page, form),
            _ => app.get(&page, form),
        };
        match tokio::task::spawn_blocking(work).await {
            Ok(Reply::Page(status, page)) => respond(status, "text/html; charset=utf-8", page.0),
            Ok(Reply::Asset(kind, contents)) => asset(kind, contents),
            Ok(Reply::Json(json)) => respond(StatusCode::OK, "application/json", json),
            Ok(Reply::SeeOther(location)) => redirect(&location, None),
            Err(_) => {
                text(StatusCode::INTERNAL_SERVER_ERROR, "An internal error: see the terminal.")
            }
        }
    }
}

async fn read(body: Incoming) -> Result<Bytes, (StatusCode, &'static str)> {
    let too_large = (StatusCode::PAYLOAD_TOO_LARGE, "A request may be at most 1 MiB.");
    if body.size_hint().lower() > LARGEST_BODY as u64 {
        return Err(too_large);
    }
    match timeout(PATIENCE, Limited::new(body, LARGEST_BODY).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large),
        _ => Err((StatusCode::BAD_REQUEST, "The request was cut short.")),
    }
}

fn respond(status: StatusCode, kind: &'static str, body: String) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

/// The browser may keep it, since each start has a folder of its own.
fn asset(kind: &'static str, contents: &str) -> Response<Full<Bytes>> {
    let mut response = respond(StatusCode::OK, kind, contents.to_owned());
    response
        .headers_mut()
        .insert(CACHE_CONTROL, HeaderValue::from_static("private, max-age=86400"));
    response
}

fn text(status: StatusCode, line: &str) -> Response<Full<Bytes>> {
    respond(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

fn redirect(location: &str, cookie: Option<&str>) -> Response<Full<Bytes>> {
    let mut response = text(StatusCode::SEE_OTHER, "");
    let headers = [(LOCATION, Some(location)), (SET_COOKIE, cookie)].into_iter();
    response.headers_mut().extend(headers.filter_map(|(name, it)| Some((name, it?.parse().ok()?))));
    response
}
