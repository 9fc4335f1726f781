//! Two things that Go accepts and rustls by default doesn't: an X.509 v1 client certificate, and a
//! server's own certificate as the authority.

use std::sync::Arc;

use kube::Config;
use kube::client::ConfigExt;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use secrecy::ExposeSecret;
use zeroize::Zeroizing;

use super::ConnectError;
use crate::files::input::Input;
use crate::types::limits;
use crate::util::text::{decode_base64, root_cause};

pub fn client_config(config: &Config) -> Result<ClientConfig, ConnectError> {
    let mut rest = config.clone();
    let user = &mut rest.auth_info;
    let chain = pem(
        "client-certificate",
        user.client_certificate_data.take().as_deref(),
        user.client_certificate.take(),
    )?;
    let key = user.client_key_data.take();
    let key =
        pem("client-key", key.as_ref().map(ExposeSecret::expose_secret), user.client_key.take())?;
    // Go skips an authority that it cannot parse.
    if let Some(roots) = &mut rest.root_cert {
        roots.retain(|der| RootCertStore::empty().add(der.as_slice().into()).is_ok());
    }

    let mut tls = rest.rustls_client_config().map_err(|error| {
        ConnectError(format!(
            "its certificates cannot be used ({}). Check the kubeconfig's, or its plugin's",
            root_cause(&error)
        ))
    })?;
    if let Some(chain) = chain {
        let identity = identity(&chain, key.as_deref().map_or(&[], Vec::as_slice)).ok_or_else(|| {
            ConnectError("the kubeconfig's client-certificate and client-key must be PEM, and an RSA key have 2048 bits or more. Log in again".into())
        })?;
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    }
    // In a pod, kube's own verifier follows the file of authorities as that is renewed.
    if let Some(roots) =
        rest.root_cert.filter(|_| config.root_cert_file.is_none() && !config.accept_invalid_certs)
    {
        let verifier = Verifier::new(roots.into_iter().map(CertificateDer::from).collect());
        let verifier = verifier.ok_or_else(|| {
            ConnectError(
                "the kubeconfig's certificate-authority cannot be parsed. Get it again".into(),
            )
        })?;
        tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    Ok(tls)
}

fn pem(
    field: &str,
    base64: Option<&str>,
    path: Option<String>,
) -> Result<Option<Zeroizing<Vec<u8>>>, ConnectError> {
    let not_base64 = || format!("the kubeconfig's {field}-data is not base64. Get it again");
    let read = |path: String| {
        Input::File(path.into())
            .bytes(limits::INPUT_FILE_BYTES)
            .map_err(|error| format!("{error}. Correct the kubeconfig's {field}"))
    };
    let decoded = base64.map(|text| decode_base64(text.as_bytes()).ok_or_else(not_base64));
    decoded.or_else(|| path.map(read)).transpose().map_err(ConnectError)
}

/// It doesn't parse the certificate, which takes v3. The server checks that the key is its own.
fn identity(chain: &[u8], key: &[u8]) -> Option<CertifiedKey> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().ok()?;
    let key = default_provider()
        .key_provider
        .load_private_key(PrivateKeyDer::from_pem_slice(key).ok()?)
        .ok()?;
    (!chain.is_empty()).then(|| CertifiedKey::new(chain, key))
}

/// The usual checks, but a certificate that is itself among the authorities needs no issuer.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    authorities: Vec<CertificateDer<'static>>,
}

impl Verifier {
    fn new(authorities: Vec<CertificateDer<'static>>) -> Option<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.iter().cloned());
        let usual =
            WebPkiServerVerifier::builder_with_provider(roots.into(), default_provider().into());
        Some(Self { usual: usual.build().ok()?, authorities })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.authorities.iter().any(|authority| authority.as_ref() == leaf.as_ref()) {
            return self.usual.verify_server_cert(leaf, intermediates, name, ocsp, now);
        }
        verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
        let (_, parsed) =
            x509_parser::parse_x509_certificate(leaf).map_err(|_| CertificateError::BadEncoding)?;
        let uses = parsed.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
        let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
        if now < parsed.validity().not_before.timestamp() {
            Err(CertificateError::NotValidYet.into())
        } else if now > parsed.validity().not_after.timestamp() {
            Err(CertificateError::Expired.into())
        } else if uses.is_some_and(|uses| !uses.value.server_auth && !uses.value.any) {
            Err(CertificateError::InvalidPurpose.into())
        } else {
            Ok(ServerCertVerified::assertion())
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{
        BasicConstraints, CertificateParams, ExtendedKeyUsagePurpose, IsCa, KeyPair, date_time_ymd,
    };

    use super::*;

    type Change = fn(&mut CertificateParams);

    fn certificate(change: Change) -> CertificateDer<'static> {
        let mut params = CertificateParams::new(["api".into()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        change(&mut params);
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().der().clone()
    }

    fn trusts(authority: &CertificateDer<'static>, leaf: &CertificateDer<'_>) -> bool {
        let verifier = Verifier::new(vec![authority.clone()]).unwrap();
        verifier
            .verify_server_cert(leaf, &[], &"api".try_into().unwrap(), &[], UnixTime::now())
            .is_ok()
    }

    #[test]
    fn a_certificate_that_is_its_own_authority_passes_every_other_check() {
        #[rustfmt::skip]
        let rules: [(_, Change, _); 6] = [
            ("an authority's", |_| (), true),
            ("a server's", |it| it.is_ca = IsCa::ExplicitNoCa, true),
            ("for another name", |it| it.subject_alt_names.clear(), false),
            ("expired", |it| it.not_after = date_time_ymd(2001, 1, 1), false),
            ("not valid yet", |it| it.not_before = date_time_ymd(3001, 1, 1), false),
            ("only for clients", |it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth], false),
        ];
        for (case, change, expected) in rules {
            let own = certificate(change);
            assert_eq!(trusts(&own, &own), expected, "{case}");
            assert!(!trusts(&own, &certificate(change)), "another with its subject: {case}");
        }
    }
}
