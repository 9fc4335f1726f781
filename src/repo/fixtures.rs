//! Files and values for unit tests.

use super::source::SourceFile;
use crate::cipher::encrypt_to;
use crate::envelope::{Claims, Kem, KeyRef, Provider, PublicKey, PublicKeys, WrappedKey};
use crate::files::input::Input;
use crate::types::secret::{Plaintext, SecretKey};
use crate::util::text::Encoding;

/// A new public key of the key `file:ID`.
pub fn public_key(id: &str) -> PublicKeys {
    let wrapped = WrappedKey::new(KeyRef::new(Provider::File, id).unwrap(), vec![0]).unwrap();
    PublicKey::new(Kem::X25519, &SecretKey::generate().unwrap(), wrapped).into()
}

/// A new value under the key `file:a`.
pub fn sealed(namespaces: &str, secret: Option<&str>) -> String {
    let claims = Claims::new(namespaces.parse().unwrap(), "").unwrap().bound_to(secret).unwrap();
    encrypt_to(&public_key("a"), &claims, &Plaintext::new("1")).unwrap().to_string()
}

/// The KamusSecret `db`, with `value` under the key `a` in line 5.
pub fn kamus_secret(namespace: &str, value: &str) -> String {
    format!(
        "apiVersion: soluto.com/v1alpha2\nkind: KamusSecret\nmetadata: {{name: db, namespace: '{namespace}'}}\n\
         stringData:\n  a: {value}\n"
    )
}

pub fn source(name: &str, text: &str) -> SourceFile {
    SourceFile::new(Input::File(name.into()), (text.to_owned().into(), Encoding::of(b"")), false)
}
