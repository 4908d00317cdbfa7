//! The certificate of `--cert` and `--key`.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::ServerConfig;
use rustls::client::verify_server_name;
use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use tokio_rustls::TlsAcceptor;

#[derive(Clone)]
pub struct Tls {
    pub acceptor: TlsAcceptor,
    certificate: CertificateDer<'static>,
}

impl Tls {
    pub fn load(cert: &Path, key: &Path) -> Result<Self> {
        let unreadable = || format!("cannot read a PEM certificate from {}", cert.display());
        let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect);
        let chain: Vec<_> = chain.with_context(unreadable)?;
        let certificate = chain.first().cloned().with_context(unreadable)?;
        let private = PrivateKeyDer::from_pem_file(key).with_context(|| {
            format!("cannot read an unencrypted PEM key from {}", key.display())
        })?;
        // It is deprecated for its lack of post-quantum key exchange. The provider that has that
        // is a large C library, which every site would have to compile.
        #[allow(deprecated)]
        let provider = Arc::new(ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, private)
            .with_context(|| format!("cannot use {} with {}", cert.display(), key.display()))?;
        Ok(Self { acceptor: Arc::new(config).into(), certificate })
    }

    /// Whether the certificate is valid for this host name or address.
    pub fn covers(&self, host: &str) -> bool {
        let parsed = ParsedCertificate::try_from(&self.certificate).ok();
        let name = ServerName::try_from(host).ok();
        parsed.zip(name).is_some_and(|(parsed, name)| verify_server_name(&parsed, &name).is_ok())
    }
}
