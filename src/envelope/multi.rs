//! Suite 3: one body under a random content key, which each of several recipients can open.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use super::aead::{MessageKey, TAG_BYTES, hkdf};
use super::header::{PREAMBLE_BYTES, Suite, set_total_length};
use super::public_key::PublicKeyError;
use super::recipient::Recipient;
use super::wire::{self, Reader};
use super::{Claims, FormatError, NotAuthentic, PublicKeys, padding};
use crate::types::limits;
use crate::types::secret::{NoRandomness, Plaintext, SecretKey};

const MAX_BODY_BYTES: usize = padding::padded_length(limits::PLAINTEXT_BYTES) + TAG_BYTES;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Multi {
    content: Content,
    /// In the order of their checksums.
    recipients: Vec<Recipient>,
    list_tag: [u8; 32],
}

/// The part of a value that stays when its recipients change.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Content {
    claims: Claims,
    commitment: [u8; 32],
    body: Vec<u8>,
}

/// A body and its content key, ready to be given recipients. The key never leaves this file, so it
/// cannot encrypt a second body.
pub struct Unlocked {
    content: Content,
    key: SecretKey,
}

/// A content key that matched its value's commitment.
pub struct CommittedKey(SecretKey);

impl Unlocked {
    pub fn new(claims: Claims, value: &Plaintext) -> Result<Self, NoRandomness> {
        let key = SecretKey::generate()?;
        let field = claims_field(&claims);
        let body = body_key(&key, &field).seal(&padding::pad(value), &field);
        Ok(Self { content: Content { claims, commitment: commit(&key, &field), body }, key })
    }

    pub fn seal_to(self, keys: &PublicKeys) -> Result<Multi, PublicKeyError> {
        let Self { content, key } = self;
        let binding = content.binding();
        let recipients = keys.iter().map(|to| Recipient::seal(to, &binding, &key));
        let mut recipients = recipients.collect::<Result<Vec<_>, _>>()?;
        recipients.sort_by_key(|recipient| recipient.identity.checksum);
        let list_tag = list_mac(&key, &content, &recipients).finalize().into_bytes().into();
        Ok(Multi { content, recipients, list_tag })
    }
}

impl Multi {
    pub fn claims(&self) -> &Claims {
        &self.content.claims
    }

    pub fn recipients(&self) -> &[Recipient] {
        &self.recipients
    }

    /// Two values with the same fingerprint cannot open to different plaintexts.
    pub fn fingerprint(&self) -> String {
        let hash = Sha256::new_with_prefix("kamus1.3.fingerprint");
        hex::encode(
            hash.chain_update(self.content.binding()).chain_update(&self.content.body).finalize(),
        )
    }

    /// Equivalent to comparing each value's [`Self::fingerprint`].
    pub fn has_content_of(&self, other: &Self) -> bool {
        self.content == other.content
    }

    /// `seed` is the recipient's private half, unwrapped.
    pub fn content_key(
        &self,
        recipient: &Recipient,
        seed: &SecretKey,
    ) -> Result<CommittedKey, NotAuthentic> {
        let key = recipient.open(seed, &self.content.binding())?;
        // AES-GCM alone would let a hostile sealer give two clusters different plaintexts.
        let is_committed = commit(&key, &claims_field(self.claims())) == self.content.commitment;
        is_committed.then_some(CommittedKey(key)).ok_or(NotAuthentic)
    }

    pub fn open(&self, CommittedKey(key): &CommittedKey) -> Result<Plaintext, NotAuthentic> {
        let list = list_mac(key, &self.content, &self.recipients);
        list.verify_slice(&self.list_tag).map_err(|_| NotAuthentic)?;
        let field = claims_field(self.claims());
        padding::unpad(&body_key(key, &field).open(&self.content.body, &field)?).ok_or(NotAuthentic)
    }

    /// For a change of recipients. It opens the value first, so damage is never passed on.
    pub fn unlock(&self, key: CommittedKey) -> Result<Unlocked, NotAuthentic> {
        self.open(&key)?;
        Ok(Unlocked { content: self.content.clone(), key: key.0 })
    }

    /// How many characters of the value's text the recipients take.
    pub fn recipients_length(&self) -> usize {
        self.recipients.iter().map(|recipient| recipient.encode().len()).sum::<usize>() * 4 / 3
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let preamble: [u8; PREAMBLE_BYTES] = [Suite::Multi as u8, 0, 0, 0, 0, 0];
        let listed = listed(&self.content, &self.recipients);
        let mut out = [&preamble[..], &listed, &self.list_tag, &self.content.body].concat();
        set_total_length(&mut out, 0);
        out
    }

    /// `reader` starts after the preamble.
    pub(super) fn decode(mut reader: Reader<'_>) -> Result<Self, FormatError> {
        let claims = Claims::decode(reader.field().ok_or(FormatError::Header)?)?;
        let [count] = reader.array().ok_or(FormatError::Header)?;
        if !(1..=PublicKeys::MAX).contains(&count.into()) {
            return Err(FormatError::Recipients);
        }
        let recipients = (0..count).map(|_| Recipient::decode(&mut reader));
        let recipients = recipients.collect::<Result<Vec<_>, _>>()?;
        if !recipients.is_sorted_by(|a, b| a.identity.checksum < b.identity.checksum) {
            return Err(FormatError::Recipients);
        }
        let commitment = reader.array().ok_or(FormatError::Header)?;
        let list_tag = reader.array().ok_or(FormatError::Header)?;
        let body = reader.0;
        if !padding::is_body_length(body.len()) || body.len() > MAX_BODY_BYTES {
            return Err(FormatError::Header);
        }
        Ok(Self {
            content: Content { claims, commitment, body: body.into() },
            recipients,
            list_tag,
        })
    }
}

impl Content {
    /// What ties a recipient to this value.
    fn binding(&self) -> Vec<u8> {
        [&claims_field(&self.claims)[..], &self.commitment].concat()
    }
}

/// `C` in `docs/format.md`.
fn claims_field(claims: &Claims) -> Vec<u8> {
    let mut field = Vec::new();
    wire::put(&mut field, &claims.encode());
    field
}

/// The bytes between the preamble and the list tag.
fn listed(content: &Content, recipients: &[Recipient]) -> Vec<u8> {
    let mut out = claims_field(&content.claims);
    out.push(recipients.len() as u8);
    recipients.iter().for_each(|recipient| out.append(&mut recipient.encode()));
    out.extend(content.commitment);
    out
}

fn commit(key: &SecretKey, claims_field: &[u8]) -> [u8; 32] {
    *hkdf(key.expose(), &[], &[b"kamus1.3.commitment", claims_field].concat())
}

fn body_key(key: &SecretKey, claims_field: &[u8]) -> MessageKey {
    MessageKey::derive(key, &[], &[b"kamus1.3.body", claims_field].concat())
}

#[expect(clippy::expect_used, reason = "HMAC takes a key of any length")]
fn list_mac(key: &SecretKey, content: &Content, recipients: &[Recipient]) -> Hmac<Sha256> {
    let key = hkdf::<32>(key.expose(), &[], b"kamus1.3.list");
    Hmac::new_from_slice(&*key).expect("any length").chain_update(listed(content, recipients))
}

/// Values as only a hostile sealer, who knows the content key, can make them.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::envelope::{Envelope, Kem, KeyRef, Provider, PublicKey, WrappedKey};
    use crate::types::scope::Scope;

    fn key_pair(kem: Kem) -> (SecretKey, PublicKey) {
        let seed = SecretKey::generate().unwrap();
        let wrapped = WrappedKey::new(KeyRef::new(Provider::File, "0").unwrap(), vec![0]).unwrap();
        let public = PublicKey::new(kem, &seed, wrapped);
        (seed, public)
    }

    fn unlocked(value: &str) -> Unlocked {
        Unlocked::new((&Scope::new("shop", "").unwrap()).into(), &Plaintext::new(value)).unwrap()
    }

    fn reparse(value: Multi) -> Result<Envelope, FormatError> {
        Envelope::Multi(value).to_string().parse()
    }

    #[test]
    fn a_recipient_with_another_content_key_is_refused_before_the_body() {
        for kem in [Kem::X25519, Kem::XWing] {
            let (seed, public) = key_pair(kem);
            let value = unlocked("ours").seal_to(&public.clone().into()).unwrap();
            assert!(value.content_key(&value.recipients[0], &seed).is_ok());
            let other = Recipient::seal(&public, &value.content.binding(), &unlocked("theirs").key);
            assert!(value.content_key(&other.unwrap(), &seed).is_err());
        }
    }

    #[test]
    fn a_list_that_lost_a_recipient_opens_for_nobody() {
        let [(seed, ours), (_, recovery)] = [Kem::X25519; 2].map(key_pair);
        let keys = PublicKeys::new([ours.clone(), recovery]).unwrap();
        let mut value = unlocked("v").seal_to(&keys).unwrap();
        value.recipients.retain(|recipient| recipient.identity.is_of(&ours));
        let key = value.content_key(&value.recipients[0], &seed).unwrap();
        assert_eq!(value.open(&key), Err(NotAuthentic));
        assert!(value.unlock(key).is_err());
    }

    #[test]
    fn a_bad_list_of_recipients_is_refused_with_no_key() {
        let sealed = |_| unlocked("v").seal_to(&key_pair(Kem::X25519).1.into()).unwrap();
        let mut all: Vec<_> = (0..17).map(sealed).flat_map(|value| value.recipients).collect();
        all.sort_by_key(|recipient| recipient.identity.checksum);
        let with = |recipients: &[Recipient]| {
            reparse(Multi { recipients: recipients.into(), ..sealed(0) })
        };
        assert!(with(&all[..16]).is_ok());
        let (twice, reversed) =
            ([0, 0].map(|at| all[at].clone()), [1, 0].map(|at| all[at].clone()));
        for recipients in [&[][..], &all, &twice, &reversed] {
            assert_eq!(with(recipients), Err(FormatError::Recipients));
        }
    }

    #[test]
    fn a_body_is_bounded() {
        let sealed = |bytes| unlocked(&"x".repeat(bytes)).seal_to(&key_pair(Kem::X25519).1.into());
        assert!(reparse(sealed(limits::PLAINTEXT_BYTES).unwrap()).is_ok());
        assert_eq!(
            reparse(sealed(limits::PLAINTEXT_BYTES + 32).unwrap()),
            Err(FormatError::Header)
        );
    }
}
