//! Size limits that a sealed manifest would hit only when it is applied.

use crate::envelope::Envelope;

/// Kubernetes' limit on an object's annotations, where `kubectl apply` keeps a copy of the object.
const ANNOTATION_BYTES: usize = 256 * 1024;
/// etcd's default limit on a request.
const OBJECT_BYTES: usize = 1536 * 1024;

#[derive(Debug, thiserror::Error)]
#[error("{0}, or seal to fewer recipients")]
pub struct TooLarge(String);

/// Returns a warning, if one is due. It fails if only its recipients keep it from being stored,
/// since the size of the secrets gives no hint of that.
pub fn check_size(name: &str, manifest: &serde_json::Value) -> Result<Option<String>, TooLarge> {
    // kubectl adds the annotation's name, and a little more.
    let bytes = manifest.to_string().len() + 256;
    if bytes <= ANNOTATION_BYTES {
        return Ok(None);
    }
    let fields = ["data", "stringData"].iter().filter_map(|field| manifest[field].as_object());
    let values = fields.flatten().filter_map(|(_, value)| value.as_str()?.parse().ok());
    let recipients =
        |value| if let Envelope::Multi(value) = value { value.recipients_length() } else { 0 };
    judge(name, bytes, values.map(recipients).sum())
}

fn judge(name: &str, bytes: usize, of_recipients: usize) -> Result<Option<String>, TooLarge> {
    let share = match of_recipients / 1024 {
        0 => String::new(),
        kib => format!(". Each value carries all its recipients, which take {kib} KiB here"),
    };
    if bytes <= OBJECT_BYTES {
        return Ok(Some(format!(
            "{name} is too big for client-side `kubectl apply`{share}. Use `kubectl apply --server-side`"
        )));
    }
    let problem =
        format!("{name} is over 1.5 MiB, which most clusters refuse to store{share}. Split it");
    if bytes.saturating_sub(of_recipients) > OBJECT_BYTES {
        Ok(Some(problem))
    } else {
        Err(TooLarge(problem))
    }
}
