//! Certificates, on P-256 keys, which every TLS client accepts.

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};

use super::keys::Pair;
use crate::types::names::is_dns_subdomain;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const AUTHORITY_DAYS: u16 = 3650;
/// Certificates are backdated by this much, for clocks that run behind.
const BACKDATE: Duration = Duration::from_secs(60 * 60);
const MAX_NAME_BYTES: usize = 64;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// The authority outlives certificates that are valid for `days`.
    pub fn new(name: &str, days: u16) -> Result<Self, rcgen::Error> {
        let mut params = params(name, &[], AUTHORITY_DAYS.max(days.saturating_add(1)))?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        CertifiedIssuer::self_signed(params, KeyPair::generate()?).map(Self)
    }

    pub fn pair(&self) -> Pair {
        [self.0.key().serialize_pem().into(), self.0.pem().into()]
    }
}

/// For a server or a client.
pub fn certificate(
    hosts: &[String],
    days: u16,
    issuer: Option<&Authority>,
) -> Result<Pair, rcgen::Error> {
    let name =
        hosts.iter().find(|host| host.len() <= MAX_NAME_BYTES).map_or("server", String::as_str);
    let mut params = params(name, hosts, days)?;
    let key = KeyPair::generate()?;
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    params.use_authority_key_identifier_extension = true;
    let certificate = match issuer {
        Some(issuer) => params.signed_by(&key, &issuer.0)?,
        None => params.self_signed(&key)?,
    };
    Ok([key.serialize_pem().into(), certificate.pem().into()])
}

pub fn is_host(host: &str) -> bool {
    host.parse::<IpAddr>().is_ok() || is_dns_subdomain(host.strip_prefix("*.").unwrap_or(host))
}

fn params(name: &str, hosts: &[String], days: u16) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    let now = SystemTime::now();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = (now - BACKDATE).into();
    params.not_after = (now + DAY * days.into()).into();
    Ok(params)
}
