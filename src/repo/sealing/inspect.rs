//! Values that are not what whoever seals them thinks: once sealed, nobody would see it.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::envelope::Envelope;
use crate::repo::source::placeholder::{NonSecret, holds_reference};
use crate::types::secret::Plaintext;
use crate::util::command::{CommandError, Console};
use crate::util::text::abbreviate;

pub const DECRYPT_SOPS_FIRST: &str = "Use `kamus import FILE`, or `sops -d FILE | kamus seal`";

#[derive(Default)]
struct Findings {
    errors: Vec<String>,
    warnings: Vec<String>,
}

/// Refuses what cannot be meant, and warns of what may not be. `name` is the Secret's.
pub fn inspect(
    name: &str,
    values: &BTreeMap<String, Plaintext>,
    console: &dyn Console,
) -> Result<(), CommandError> {
    let mut findings = Findings::default();
    findings.placeholders(values);
    findings.certificate(values, Timestamp::now());
    findings.warnings.iter().for_each(|warning| console.warn(&format!("{name}: {warning}")));
    CommandError::unless_empty(
        findings.errors.iter().map(|error| format!("{name}: {error}")).collect(),
    )
}

/// What a file's bytes say of how it was saved. It completes "the value …".
pub fn saving_mistake(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..0x80, 0, 1..0x80, 0, ..] => {
            Some("seems to be UTF-16 text, which most programs cannot read. Save it as UTF-8")
        }
        [0xef, 0xbb, 0xbf, ..] => Some("starts with a byte order mark, which is encrypted with it"),
        _ => {
            let has =
                |marker: &[u8]| bytes.split(|&it| it == b'\n').any(|it| it.starts_with(marker));
            (has(b"<<<<<<< ") && has(b">>>>>>> ")).then_some("has Git's conflict markers")
        }
    }
}

/// A value of several lines, such as PEM, is meant to end in a newline.
pub fn has_stray_newline(value: &Plaintext) -> bool {
    matches!(value.expose(), [line @ .., b'\n'] if !line.contains(&b'\n'))
}

impl Findings {
    fn placeholders(&mut self, values: &BTreeMap<String, Plaintext>) {
        let keys = |test: &dyn Fn(&[u8]) -> bool| {
            let found = values.iter().filter(|(_, value)| test(value.expose()));
            let found: Vec<_> = found.map(|(key, _)| key.clone()).collect();
            (!found.is_empty()).then(|| abbreviate(&found))
        };
        // Every ciphertext has one of these, and most secrets have none.
        let may_be_ciphertext = |value: &[u8]| value.iter().any(|byte| b"[:{;\n\0".contains(byte));
        let is = |kind| {
            move |value: &[u8]| may_be_ciphertext(value) && NonSecret::of(value) == Some(kind)
        };
        if let Some(keys) = keys(&is(NonSecret::SopsValue)) {
            self.errors.push(format!("SOPS has encrypted {keys}. {DECRYPT_SOPS_FIRST}"));
        }
        let is_ours = |value: &[u8]| {
            std::str::from_utf8(value).is_ok_and(|it| it.parse::<Envelope>().is_ok())
        };
        let warnings = [
            (
                keys(&is(NonSecret::Ciphertext)),
                "looks like another tool's ciphertext, and is sealed as it is",
            ),
            (
                keys(&is_ours),
                "is a kamus1. ciphertext already, and is sealed again. To move it, use `kamus reencrypt`",
            ),
            (
                keys(&holds_reference),
                "looks like a reference. It is sealed as typed, and nothing will fill it in",
            ),
        ];
        for (keys, warning) in warnings {
            self.warnings.extend(keys.map(|keys| format!("the value of {keys} {warning}")));
        }
    }

    fn certificate(&mut self, values: &BTreeMap<String, Plaintext>, now: Timestamp) {
        let [certificate, key] =
            ["tls.crt", "tls.key"].map(|key| values.get(key).map(|it| it.expose()));
        let as_certificate = |pem: Option<&[u8]>| CertificateDer::from_pem_slice(pem?).ok();
        let as_key = |pem: Option<&[u8]>| PrivateKeyDer::from_pem_slice(pem?).ok();
        let Some(der) = as_certificate(certificate) else {
            if as_key(certificate).is_some()
                || (as_certificate(key).is_some() && as_key(key).is_none())
            {
                self.errors.push("tls.crt and tls.key are swapped".into());
            }
            return;
        };
        let Ok((_, leaf)) = x509_parser::parse_x509_certificate(&der) else { return };
        if leaf.validity().not_after.timestamp() < now.as_second() {
            self.warnings.push(format!(
                "tls.crt expired on {}",
                leaf.validity().not_after.to_datetime().date()
            ));
        }
        let signer = as_key(key)
            .and_then(|key| rustls::crypto::aws_lc_rs::sign::any_supported_type(&key).ok());
        let public = signer.as_ref().and_then(|signer| signer.public_key());
        if public.is_some_and(|public| *public != *leaf.public_key().raw) {
            self.errors.push("tls.key is not the key of the first certificate in tls.crt".into());
        } else if as_key(key).is_none() && as_certificate(key).is_some() {
            self.errors.push("tls.key holds a certificate, and no private key".into());
        }
    }
}
