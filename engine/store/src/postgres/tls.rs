//! TLS, with the meanings that libpq gives to `sslmode` and `sslrootcert`.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

/// `roots` is the path of a file of certificates, or `system`. `certificate` and `key` are the client's own.
pub(super) fn connector(
    verifies: bool,
    roots: Option<&Path>,
    certificate: Option<&Path>,
    key: Option<&Path>,
) -> Result<MakeRustlsConnect, String> {
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but the other provider takes minutes to build"
    )]
    let provider = Arc::new(ring::default_provider());
    let anyone = Arc::new(AnyServer(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    let builder = match roots.or(verifies.then_some(Path::new("system"))) {
        None => builder.dangerous().with_custom_certificate_verifier(anyone),
        Some(roots) => builder.with_root_certificates(trusted(roots)?),
    };
    let Some(certificate) = certificate else {
        return Ok(MakeRustlsConnect::new(builder.with_no_client_auth()));
    };
    let key = key.ok_or("`sslcert` needs `sslkey`")?;
    let key = PrivateKeyDer::from_pem_file(key)
        .map_err(|error| format!("cannot read the key in {}: {error}", key.display()))?;
    let config = builder.with_client_auth_cert(certificates_in(certificate)?, key);
    config
        .map(MakeRustlsConnect::new)
        .map_err(|error| error.to_string())
}

fn certificates_in(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| format!("cannot read the certificates in {}: {error}", path.display()))
}

fn trusted(roots: &Path) -> Result<RootCertStore, String> {
    let certificates = match roots.to_str() {
        Some("system") => rustls_native_certs::load_native_certs().certs,
        _ => certificates_in(roots)?,
    };
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates);
    if store.is_empty() {
        Err(format!(
            "there is no certificate in `sslrootcert={}`",
            roots.display()
        ))
    } else {
        Ok(store)
    }
}

/// Accepts any certificate: the connection is encrypted, but the server is not authenticated.
#[derive(Debug)]
struct AnyServer(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
