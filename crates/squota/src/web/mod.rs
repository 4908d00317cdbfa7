//! `squota web`: the reports and the editing of the commands, as pages.

mod cache;
mod form;
mod gate;
mod layout;
mod pages;
mod policy_file;
mod routes;
mod server;
mod tls;
mod visit;
mod widgets;

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::output::{Output, to_stderr};
use gate::Gate;
use routes::App;
use tls::Tls;

/// Show usage and manage rules in a browser
///
/// Prints an address with a secret, and serves it until it is interrupted. Whoever has the address
/// acts with your rights. From another machine, reach it through ssh -L.
#[derive(clap::Args)]
pub struct Options {
    /// Where to listen; anywhere but loopback needs --cert [default: a free port on loopback]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,

    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
}

pub fn run(options: Options, out: Output) -> Result<()> {
    let tls =
        options.cert.zip(options.key).map(|(cert, key)| Tls::load(&cert, &key)).transpose()?;
    let listen = options.listen.as_deref().unwrap_or("127.0.0.1:0");
    let listener = TcpListener::bind(socket(listen, tls.is_some())?);
    let listener = listener.with_context(|| format!("cannot listen on {listen}"))?;
    let (bound, this_host) = (listener.local_addr()?, nix::unistd::gethostname()?);
    let this_host = this_host.to_string_lossy();
    let host = match listen.rsplit_once(':') {
        Some((host, _)) if !bound.ip().is_unspecified() => host,
        _ => &this_host,
    };

    let gate = Gate::new(host, tls.clone())?;
    let address = gate.address(bound.port());
    out.report(&json!({ "address": address }), |_| format!("{address}\n"))?;
    to_stderr("Keep the address to yourself: it gives your rights. Ctrl-C stops the server.\n");
    if bound.ip().is_loopback() {
        let port = bound.port();
        to_stderr(&format!("From another machine, first run: ssh -L {port}:{bound} {this_host}\n"));
    }

    let app = Arc::new(App::default());
    let early = Arc::clone(&app);
    thread::spawn(move || early.warm_up());
    server::serve(listener, tls, gate, app)
}

fn socket(listen: &str, is_encrypted: bool) -> Result<SocketAddr> {
    let found = listen.to_socket_addrs().map(|mut all| all.next());
    let wrong = || format!("--listen takes HOST:PORT, such as 127.0.0.1:8080, not `{listen}`");
    let socket = found.with_context(wrong)?.with_context(wrong)?;
    ensure!(
        socket.ip().is_loopback() || is_encrypted,
        "{listen} is not loopback, so the secret would cross the network unencrypted; \
         give --cert and --key, or stay on loopback and use ssh -L"
    );
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use super::socket;

    #[test]
    fn only_loopback_goes_unencrypted() {
        for listen in ["127.0.0.1:0", "127.8.8.8:80", "[::1]:80"] {
            assert!(socket(listen, false).is_ok(), "{listen}");
        }
        for listen in ["0.0.0.0:80", "[::]:80", "192.0.2.1:80", "[::ffff:192.0.2.1]:80"] {
            assert!(socket(listen, false).is_err() && socket(listen, true).is_ok(), "{listen}");
        }
    }
}
