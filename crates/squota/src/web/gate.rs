//! Who gets in.
//!
//! A browser sends a host's cookies to all of its ports, so also to other users' servers on the
//! same loopback. Our pages therefore lie in a folder with a random name, and the cookie is for
//! that folder alone. Only the holder of the secret is told the name.

use std::net::IpAddr;

use anyhow::{Context, Result};
use hyper::header::{COOKIE, HOST, ORIGIN};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{HeaderMap, Method};
use subtle::ConstantTimeEq;

use super::form::Form;
use super::tls::Tls;

pub struct Gate {
    /// As in the printed address.
    host: String,
    tls: Option<Tls>,
    secret: String,
    /// Not the secret, so that neither it nor the folder's name is enough alone.
    cookie: String,
    folder: String,
}

#[derive(Debug, PartialEq)]
pub enum Verdict<'r> {
    /// To this page of the folder.
    Admit(&'r str),
    /// The address had the secret.
    Welcome {
        location: String,
        cookie: String,
    },
    Refuse(&'static str),
}

const NO_SECRET: &str = "Open the whole address that squota web printed, with its secret.";

fn random<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).ok().context("the system gives no random numbers")?;
    Ok(bytes.map(|byte| format!("{byte:02x}")).concat())
}

fn is_same(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

impl Gate {
    pub fn new(host: &str, tls: Option<Tls>) -> Result<Self> {
        let (secret, cookie) = (random::<24>()?, format!("squota={}", random::<24>()?));
        Ok(Self { host: host.to_owned(), tls, secret, cookie, folder: random::<12>()? })
    }

    fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    pub fn address(&self, port: u16) -> String {
        format!("{}://{}:{port}/?secret={}", self.scheme(), self.host, self.secret)
    }

    pub fn judge<'r>(&self, request: &'r Parts) -> Verdict<'r> {
        let header = |name| request.headers.get(name).map(|it| it.to_str().unwrap_or_default());
        let Some(host) = header(HOST).filter(|host| self.is_ours(host)) else {
            return Verdict::Refuse("This server does not go by that host name.");
        };
        let only_reads = matches!(request.method, Method::GET | Method::HEAD);
        let own = format!("{}://{host}", self.scheme());
        if !header(ORIGIN).map_or(only_reads, |origin| origin.eq_ignore_ascii_case(&own)) {
            return Verdict::Refuse("This request did not come from a page of this server.");
        }
        let query = Form::parse(request.uri.query().unwrap_or_default().as_bytes());
        if only_reads && is_same(query.get("secret"), &self.secret) {
            let location = format!("/{}/", self.folder);
            let secure = if self.tls.is_some() { "; Secure" } else { "" };
            // `Strict` would withhold it when the address is a link in a terminal on a web page.
            let cookie =
                format!("{}; Path={location}; HttpOnly; SameSite=Lax{secure}", self.cookie);
            return Verdict::Welcome { location, cookie };
        }
        match request.uri.path().strip_prefix('/').and_then(|path| path.split_once('/')) {
            Some((folder, page))
                if is_same(folder, &self.folder) & self.has_cookie(&request.headers) =>
            {
                Verdict::Admit(page)
            }
            _ => Verdict::Refuse(NO_SECRET),
        }
    }

    /// On any port, since `ssh -L` may change that.
    fn is_ours(&self, authority: &str) -> bool {
        let parsed = authority.parse::<Authority>().ok().filter(|_| !authority.contains('@'));
        let Some(host) = parsed.as_ref().map(Authority::host) else { return false };
        let bare = host.trim_matches(['[', ']']);
        [&self.host, "localhost"].iter().any(|ours| host.eq_ignore_ascii_case(ours))
            || bare.parse().is_ok_and(|address: IpAddr| address.is_loopback())
            || self.tls.as_ref().is_some_and(|tls| tls.covers(bare))
    }

    /// Another server on this host can add cookies of any name and content.
    fn has_cookie(&self, headers: &HeaderMap) -> bool {
        let lines = headers.get_all(COOKIE).iter().map(|it| String::from_utf8_lossy(it.as_bytes()));
        lines.into_iter().any(|line| line.split(';').any(|it| is_same(it.trim(), &self.cookie)))
    }
}
