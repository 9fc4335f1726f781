//! The day on which a sealed certificate expires.

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::types::day::Day;
use crate::types::secret::Plaintext;

/// `None` unless `value` is PEM with a certificate. In a chain, the first certificate counts.
pub fn expiry(value: &Plaintext) -> Option<Day> {
    let der = CertificateDer::from_pem_slice(value.expose()).ok()?;
    let (_, certificate) = x509_parser::parse_x509_certificate(&der).ok()?;
    Day::of_unix_time(certificate.validity().not_after.timestamp())
}
