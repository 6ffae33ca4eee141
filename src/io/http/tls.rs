//! Trusts a server whose own certificate is in `SSL_CERT_FILE`, as OpenSSL does.
//!
//! `openssl req -x509` marks its certificate as an authority's, and webpki takes none of those from
//! a server.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

#[derive(Debug)]
struct Verifier {
    usual: rustls_platform_verifier::Verifier,
    listed: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
}

/// None where `SSL_CERT_FILE` gives nothing, and the client's own settings do.
pub(super) fn trusting_listed_certificates() -> Option<ClientConfig> {
    let file = std::fs::read(std::env::var_os("SSL_CERT_FILE")?).ok()?;
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = Verifier {
        usual: rustls_platform_verifier::Verifier::new(provider.clone()).ok()?,
        listed: CertificateDer::pem_slice_iter(&file).flatten().collect(),
        provider: provider.clone(),
    };
    let mut settings = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .ok()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    settings.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Some(settings)
}

/// Why a connection failed, with the next step if a certificate is the reason.
pub(super) fn with_advice(cause: String) -> String {
    if cause.contains("CaUsedAsEndEntity") || cause.contains("UnknownIssuer") {
        "its certificate is not trusted. Set SSL_CERT_FILE to a file that holds it, or its issuer's"
            .into()
    } else if cause.contains("not valid for name") {
        format!("{cause}. Use a name in the certificate's subjectAltName, or add this one there")
    } else {
        cause
    }
}

fn is_only_an_authority(error: &Error) -> bool {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else {
        return false;
    };
    matches!(
        other.0.downcast_ref(),
        Some(webpki::Error::CaUsedAsEndEntity)
    )
}

impl Verifier {
    fn verify_listed(
        &self,
        certificate: &CertificateDer<'_>,
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        let mut itself = RootCertStore::empty();
        itself.add(certificate.clone())?;
        let algorithms = self.provider.signature_verification_algorithms.all;
        // webpki looks at the dates first, so this one error says that they are good.
        match verify_server_cert_signed_by_trust_anchor(&parsed, &itself, &[], now, algorithms) {
            Err(error) if !is_only_an_authority(&error) => Err(error),
            _ => verify_server_name(&parsed, name),
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let usual = self
            .usual
            .verify_server_cert(certificate, intermediates, name, ocsp, now);
        if usual.is_ok() || !self.listed.contains(certificate) {
            return usual;
        }
        self.verify_listed(certificate, name, now)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
