//! Which server certificates to accept.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

#[derive(Clone)]
pub enum Trust {
    Anyone,
    Roots { file: PathBuf, checks_name: bool },
    System,
}

impl Trust {
    /// Reads the certificates anew, so that a replaced file takes effect at the next connection.
    pub fn config(&self) -> Result<ClientConfig, String> {
        let provider = CryptoProvider::get_default().ok_or("no TLS provider is installed")?;
        let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| error.to_string())?;
        let algorithms = provider.signature_verification_algorithms;
        let verifier: Arc<dyn ServerCertVerifier> = match self {
            Self::Anyone => Arc::new(Verifier { roots: None, algorithms }),
            Self::Roots { file, checks_name } => {
                let roots = Roots::read(file, *checks_name).map_err(|cause| format!("{}: {cause}", file.display()))?;
                Arc::new(Verifier { roots: Some(roots), algorithms })
            }
            Self::System => {
                let system = rustls_platform_verifier::Verifier::new(provider.clone());
                Arc::new(system.map_err(|error| error.to_string())?)
            }
        };
        Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
    }
}

#[derive(Debug)]
struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    store: RootCertStore,
    checks_name: bool,
}

impl Roots {
    fn read(file: &Path, checks_name: bool) -> Result<Self, Box<dyn Error>> {
        let certificates: Vec<_> = CertificateDer::pem_file_iter(file)?.collect::<Result<_, _>>()?;
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.clone());
        if store.is_empty() {
            return Err("the file holds no PEM certificate".into());
        }
        Ok(Self { certificates, store, checks_name })
    }
}

#[derive(Debug)]
struct Verifier {
    roots: Option<Roots>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        let is_a_root = roots.certificates.iter().any(|root| root[..] == certificate[..]);
        match verify_server_cert_signed_by_trust_anchor(&parsed, &roots.store, intermediates, now, self.algorithms.all)
        {
            // A self-signed certificate is often marked as an authority, which libpq lets pass.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_))) if is_a_root => {}
            verdict => verdict?,
        }
        if roots.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
