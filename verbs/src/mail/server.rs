//! The `[mail]` table, and handing a mail to the server that it names.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use factline_engine::{Failure, FailureKind, Secrets};
use lettre::message::Mailbox;
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, CertificateStore, Tls, TlsParameters};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use serde::Deserialize;

const IMPLICIT_TLS_PORT: u16 = 465;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub struct MailSettings {
    server: String,
    port: u16,
    security: Security,
    /// Relative to the home.
    ca_file: Option<PathBuf>,
    /// A user and a password, each of which may hold `${secret.KEY}`.
    credentials: Option<(String, String)>,
    pub(super) from: Mailbox,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Security {
    StartTls,
    Implicit,
    None,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    server: String,
    port: Option<NonZeroU16>,
    from: String,
    tls: Option<Security>,
    ca_file: Option<PathBuf>,
    user: Option<String>,
    password: Option<String>,
}

impl TryFrom<Written> for MailSettings {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let Written { server, port, from, tls, ca_file, user, password } = written;
        if url::Host::parse(&server).is_err() && server.parse::<std::net::IpAddr>().is_err() {
            return Err("`server` is a name or an address alone, such as \"smtp.example.com\"; `port` is apart".into());
        }
        if user.is_some() != password.is_some() {
            return Err("give both `user` and `password`, or neither".into());
        }
        let port = port.map(NonZeroU16::get);
        let security =
            tls.unwrap_or(if port == Some(IMPLICIT_TLS_PORT) { Security::Implicit } else { Security::StartTls });
        let port = port.unwrap_or(match security {
            Security::StartTls => 587,
            Security::Implicit => IMPLICIT_TLS_PORT,
            Security::None => 25,
        });
        let from = super::mailbox(&from).map_err(|_| "`from` is one address, such as \"Jobs <jobs@example.com>\"")?;
        Ok(Self { server, port, security, ca_file, credentials: user.zip(password), from })
    }
}

impl MailSettings {
    pub(super) async fn send(&self, message: Message, home: &Path, secrets: &Secrets) -> Result<(), Failure> {
        let tls = match self.security {
            // Never opportunistic: whoever is in between could strip the offer and read the password.
            Security::StartTls => Tls::Required(self.tls_parameters(home)?),
            Security::Implicit => Tls::Wrapper(self.tls_parameters(home)?),
            Security::None => Tls::None,
        };
        let mut transport =
            AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&self.server).port(self.port).tls(tls);
        if let Some((user, password)) = &self.credentials {
            transport = transport.credentials(Credentials::new(secrets.expand(user)?, secrets.expand(password)?));
        }
        transport.build::<Tokio1Executor>().send(message).await.map(drop).map_err(|error| {
            let (server, port) = (&self.server, self.port);
            if error.is_permanent() {
                FailureKind::Denied.because(format!("{server}:{port} refused the mail: {error}"))
            } else {
                FailureKind::Network.because(format!("cannot send through {server}:{port}: {error}"))
            }
        })
    }

    fn tls_parameters(&self, home: &Path) -> Result<TlsParameters, Failure> {
        let mut parameters = TlsParameters::builder(self.server.clone());
        if let Some(path) = &self.ca_file {
            let unusable =
                |cause| FailureKind::File.because(format!("mail.ca_file: cannot use {}: {cause}", path.display()));
            let pem = std::fs::read(home.join(path)).map_err(|error| unusable(error.to_string()))?;
            let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
            let authority = Certificate::from_pem(pem).map_err(|error| unusable(error.to_string()))?;
            parameters = parameters.certificate_store(CertificateStore::None).add_root_certificate(authority);
        }
        parameters.build().map_err(|error| FailureKind::Network.because(format!("cannot set up TLS: {error}")))
    }
}
